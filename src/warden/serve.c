#include "warden/serve.h"

#include "base/auto.h"
#include "host/child.h"
#include "launch/bequest.h"
#include "launch/grant.h"
#include "launch/origin.h"
#include "policy/settings.h"
#include "protocol/status.h"
#include "relay/relay.h"
#include "store/store.h"
#include "warden/amend.h"
#include "warden/calls.h"
#include "warden/headroom.h"
#include "warden/pod.h"
#include "warden/ports.h"
#include "warden/run.h"
#include "warden/sentry.h"
#include "warden/warden.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>

/* How long the listener rests when no descriptor is to be had. */
#define ACCEPT_RETRY_DELAY (100 * NS_PER_MS)
#define WORKING_INTERVAL NS_PER_SECOND

struct connection {
	struct list link;
	int socket;
	bool is_first;
	bool is_destroying;
	struct run *run; /* owned */
	struct call_watcher watcher;
	uint32_t paused; /* the container to resume when the connection closes; or 0 */
	unsigned reserved_slot; /* grants that no container has taken over yet; or 0 */
};

/* One request being answered. */
struct exchange {
	struct connection *connection;
	struct message request, reply;
	struct reader body; /* what is left of the request's */
	const char *id;
	struct error error;
};

static struct list connections = LIST_INIT(connections);
static struct watch listening;
static struct timer listening_again;
static unsigned last_slot;
/* The one that asked for the last checkpoint, until guests are resumed. */
static const struct connection *sealer;
/* What `update` has changed of the first container's limits, for its snapshots. */
static struct limits_spec updated = { LIMIT_NOT_GIVEN, LIMIT_NOT_GIVEN, LIMIT_NOT_GIVEN,
				      LIMIT_NOT_GIVEN };
static int network_namespace = -1; /* as relay_connect() takes it */

static int64_t forward_deadline(const struct exchange *exchange)
{
	enum message_type type = exchange->request.header.type;

	/* A stand-in needs no answer, and its death must be noticed even if the sentry is stuck. */
	if (exchange->connection->run)
		return 0;
	/* Only the caller can tell whether these make progress, so the deadline is the caller's. */
	if (type == MESSAGE_CHANGES || type == MESSAGE_CHECKPOINT || type == MESSAGE_ADOPT)
		return NO_DEADLINE;
	/* These have the caller's too. Once it has passed, this fiber stays to undo a late success.
	 */
	if (type == MESSAGE_CREATE || type == MESSAGE_EXEC || type == MESSAGE_CALL ||
	    type == MESSAGE_PAUSE)
		return NO_DEADLINE;
	return clock_now() + message_patience(type);
}

/* Passes the rest of the request on, behind whatever `message` holds already. */
static int forward_as(struct exchange *exchange, struct message *message, uint32_t run)
{
	message->header.type = exchange->request.header.type;
	message->header.run = run;
	message->passed = exchange->request.passed;
	exchange->request.passed.count = 0;
	buffer_add(&message->body, exchange->body.next, exchange->body.left);
	return sentry_call(message, &exchange->reply, forward_deadline(exchange), &exchange->error);
}

static int forward(struct exchange *exchange, struct run *run)
{
	AUTO(message_release) struct message message = { 0 };

	message.header.value = exchange->request.header.value;
	return forward_as(exchange, &message, run->number);
}

/* `call` is the name of an exec that has one, or NULL. */
static int launch_run(struct exchange *exchange, struct run *container, const struct run_spec *spec,
		      const char *call)
{
	struct connection *connection = exchange->connection;
	AUTO(message_release) struct message message = { 0 };
	struct strv environment = { 0 };
	struct run *run = run_new(exchange->id, container, spec, connection->socket);
	int result = run ? relay_provide_broker(&spec->allow, NULL, &exchange->error)
				     ?: relay_add_environment(&environment)
			 : -ENOMEM;

	codec_strings(&(struct codec){ .out = &message.body }, &environment);
	strv_fini(&environment);
	if (result == 0 && !container)
		result = pod_balance(&exchange->error);
	if (result == 0 && call)
		result = call_reserve(run, call, &exchange->error);
	if (result == 0) {
		message.header.value = (int32_t)run->container;
		result = forward_as(exchange, &message, run->number);
	}
	if (run && call) {
		int confirmed = call_confirm(run, result == 0 ? &exchange->reply : NULL);

		result = result ?: confirmed;
	}
	if (result == 0)
		connection->run = run;
	else if (run)
		run_free(run);
	return result;
}

static int take_spec(struct exchange *exchange, struct codec *codec, struct run_spec *spec)
{
	codec->in = &exchange->body;
	run_spec_code(codec, spec);
	return exchange->body.failed || exchange->connection->run ? -EBADMSG : 0;
}

static int take_network(struct message *request, enum run_network network)
{
	if (network == RUN_NETWORK_NONE)
		network_namespace = RELAY_NO_NETWORK;
	if (network != RUN_NETWORK_NAMESPACE)
		return 0;
	if (!request->passed.count)
		return -EBADMSG;
	network_namespace = request->passed.fds[--request->passed.count];
	return 0;
}

static int handle_create(struct exchange *exchange, struct run *namesake)
{
	struct connection *connection = exchange->connection;
	AUTO(codec_fini) struct codec codec = { 0 };
	struct run_spec spec = { 0 };
	int result = take_spec(exchange, &codec, &spec);

	if (result < 0 || namesake)
		return result ?: -EEXIST;

	uint32_t lacking = spec.numbers.relies_on & ~request_features(warden_request());
	if (lacking & FEATURE_AUDIT)
		return error_set(
			&exchange->error, -EINVAL,
			"--audit: a pod has one log, and its first container was given none");
	if (lacking)
		return error_set(
			&exchange->error, -EINVAL,
			"--%s: a pod has those of its first container, which was given none",
			lacking & FEATURE_PROXY ? "proxy"
			: lacking & FEATURE_ASK ? "ask"
						: "socket");
	if (connection->is_first)
		result = take_network(&exchange->request, spec.numbers.network);
	else if (connection->reserved_slot && spec.numbers.slot == connection->reserved_slot)
		result = relay_admit(&spec.allow, &exchange->error);
	else
		result = -EBADMSG;
	/* Restored sockets need the netstack before the container starts. */
	if (connection->is_first && warden_request()->extras.snapshot)
		result = result ?: relay_connect(network_namespace, &exchange->error);
	result = result ?: launch_run(exchange, NULL, &spec, NULL);
	if (result == 0)
		connection->reserved_slot = 0;
	return result;
}

/* An exec is made and then started as a container is, so that no exit overtakes the reply. */
static int handle_exec(struct exchange *exchange, struct run *container)
{
	AUTO(codec_fini) struct codec codec = { 0 };
	AUTO(headroom_put) UNUSED struct headroom *headroom = headroom_get(container);
	struct run_spec spec = { 0 };

	return take_spec(exchange, &codec, &spec) ?: launch_run(exchange, container, &spec, NULL);
}

/* A held call has no stand-in, so it starts at once and leaves its connection. */
static int start_held(struct exchange *exchange)
{
	struct run *run = exchange->connection->run;
	int result = relay_connect(network_namespace, &exchange->error);

	if (result < 0 || run->ended)
		return result;
	exchange->connection->run = NULL;
	run->connection = -1;
	run_begin(run);
	sentry_tell(MESSAGE_START, run->number, 0);
	return 0;
}

static int handle_call(struct exchange *exchange, struct run *container)
{
	AUTO(codec_fini) struct codec codec = { 0 };
	AUTO(headroom_put) UNUSED struct headroom *headroom = headroom_get(container);
	struct run_spec spec = { 0 };
	struct call_spec call;
	int result = take_spec(exchange, &codec, &spec);
	struct reader rest = exchange->body;

	if (result < 0 || !reader_copy(&rest, &call, sizeof(call)))
		return -EBADMSG;
	result = launch_run(exchange, container, &spec, call.name);
	return result < 0 || !call.is_held ? result : start_held(exchange);
}

static int handle_watch(struct exchange *exchange, UNUSED struct run *container)
{
	struct connection *connection = exchange->connection;
	struct channel_fds *passed = &exchange->request.passed;

	connection->watcher.socket = connection->socket;
	return call_watch(exchange->id, reader_string(&exchange->body), &connection->watcher,
			  passed->count ? fd_take(&passed->fds[0]) : -1, &exchange->reply.body,
			  &exchange->error);
}

static int handle_start(struct exchange *exchange, struct run *run)
{
	if (run->started)
		return error_set(&exchange->error, -EALREADY,
				 "cannot start an already running container");

	int result = relay_connect(network_namespace, &exchange->error);
	if (result == 0 && run->number == RUN_FIRST && warden_request()->extras.snapshot) {
		result = calls_recover_all(RUN_FIRST, &exchange->error);
		run = run_find(RUN_FIRST);
	}
	if (result < 0 || !run)
		return result ?: -ESRCH;
	warden_note_start();
	run_begin(run);
	if (run->number == RUN_FIRST)
		ports_announce(run);
	return forward(exchange, run);
}

/* SIGKILL must work even if the sentry does not. */
static int handle_signal(struct exchange *exchange, struct run *run)
{
	if (exchange->request.header.value != SIGKILL)
		return forward(exchange, run);
	run_kill(run);
	return 0;
}

static int handle_update(struct exchange *exchange, struct run *container)
{
	struct reader body = exchange->body;
	struct limits_spec limits;

	if (!reader_copy(&body, &limits, sizeof(limits)))
		return -EBADMSG;
	limit_update(&container->numbers.memory_limit, limits.memory);
	if (container->number == RUN_FIRST) {
		limit_update(&updated.memory, limits.memory);
		limit_update(&updated.pids, limits.pids);
		limit_update(&updated.cpu_quota, limits.cpu_quota);
		limit_update(&updated.cpu_period, limits.cpu_period);
	}
	run_watch_memory(container);

	struct error unsaved = { 0 };
	int saved = amend_limits(container, &limits, &body, &unsaved);
	int result = forward(exchange, container) ?: pod_balance(&exchange->error);

	if (result == 0)
		exchange->error = unsaved;
	return result ?: saved;
}

static int handle_amend(struct exchange *exchange, struct run *container)
{
	return amend(container, &exchange->body, &exchange->request.passed, &exchange->reply.body,
		     &exchange->error);
}

static int handle_publish(struct exchange *exchange, struct run *container)
{
	if (exchange->request.passed.count == 1)
		return relay_introduce(fd_take(&exchange->request.passed.fds[0]),
				       (uint16_t)exchange->request.header.value);
	return ports_publish(container, &exchange->body, &exchange->reply.body, &exchange->error);
}

static int handle_pause(struct exchange *exchange, struct run *container)
{
	if (exchange->request.header.value == PAUSE_WHILE_CONNECTED)
		exchange->connection->paused = container->number;
	return forward(exchange, container);
}

static int handle_resume(struct exchange *exchange, struct run *container)
{
	exchange->connection->paused = 0;
	sealer = NULL;
	return forward(exchange, container);
}

static int handle_checkpoint(struct exchange *exchange, struct run *container)
{
	sealer = exchange->connection;
	return forward(exchange, container);
}

static int open_sealed(void)
{
	AUTO(close) int work = open(warden_request()->extras.work_folder ?: "", O_PATH | O_CLOEXEC);

	return work < 0 ? -1 : openat(work, STORE_SEALED, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* Once the table is in place, a write to a blob that it replaces would be lost. So the sentry must
 * take it up before any guest runs, and that cannot be left to a caller, who may be killed. */
static int handle_adopt(struct exchange *exchange, struct run *container)
{
	AUTO(close) int sealed = open_sealed();

	if (sealer != exchange->connection)
		return error_set(&exchange->error, -ESTALE, "it has been resumed meanwhile");
	if (sealed < 0 || renameat(sealed, STORE_TABLE_DRAFT, sealed, STORE_TABLE) < 0)
		return error_errno(&exchange->error, "cannot put the sealed table in place");

	int result = fsync(sealed) < 0
			     ? error_errno(&exchange->error, "cannot sync the sealed table")
			     : forward(exchange, container);
	if (result < 0)
		sentry_kill();
	return result;
}

static int handle_origin(struct exchange *exchange, struct run *container)
{
	if (container->number != RUN_FIRST)
		return error_set(&exchange->error, -ENOTSUP,
				 "a container that joined a pod cannot be checkpointed");
	origin_pack(&exchange->reply.body, warden_request());
	bequest_pack(&exchange->reply.body, warden_request(), &updated);
	return exchange->reply.body.failed ? -ENOMEM : 0;
}

static int handle_reserve(struct exchange *exchange, UNUSED struct run *none)
{
	if (exchange->connection->reserved_slot)
		return -EBADMSG;
	buffer_pack_u32(&exchange->reply.body, ++last_slot);
	while (exchange->body.left && !exchange->body.failed) {
		const char *id = reader_string(&exchange->body);
		const struct run *tied = run_find_container(id);

		if (*id && !tied)
			return error_set(&exchange->error, -ESRCH, "container %s is not running",
					 id);
		buffer_pack_u32(&exchange->reply.body, tied ? tied->number : 0);
	}
	exchange->connection->reserved_slot = last_slot;
	return message_add_fd(&exchange->reply, sentry_open_pidfd());
}

/* For the last container there is no answer: the connection closes when the warden exits. Each
 * step up to then has a deadline, but writing --changes may take minutes. */
static int handle_destroy(struct exchange *exchange, struct run *container)
{
	uint32_t number = container ? container->number : 0;

	exchange->connection->is_destroying = true;
	if (exchange->request.header.value == DESTROY_TO_RESTART)
		warden_note_restart();
	if (container)
		run_kill(container);

	while (run_find(number) || warden_is_finishing()) {
		if (!run_await_change(clock_now() + WORKING_INTERVAL))
			message_send_header(exchange->connection->socket,
					    (struct message_header){ .type = MESSAGE_WORKING },
					    MSG_DONTWAIT);
	}
	return 0;
}

static const struct handler {
	int (*handle)(struct exchange *exchange, struct run *run);
	bool needs_no_container;
} handlers[MESSAGE_TYPE_COUNT] = {
	[MESSAGE_CREATE] = { handle_create, true },
	[MESSAGE_RESERVE] = { handle_reserve, true },
	[MESSAGE_EXEC] = { handle_exec },
	[MESSAGE_CALL] = { handle_call },
	[MESSAGE_CALL_WATCH] = { handle_watch, true },
	[MESSAGE_CALL_SIGNAL] = { forward },
	[MESSAGE_CALL_ATTACH] = { forward },
	[MESSAGE_CALL_LIST] = { forward },
	[MESSAGE_USER] = { forward },
	[MESSAGE_ACCOUNT] = { forward },
	[MESSAGE_GROUP_NAME] = { forward },
	[MESSAGE_START] = { handle_start },
	[MESSAGE_SIGNAL] = { handle_signal },
	[MESSAGE_SIGNAL_ALL] = { handle_signal },
	[MESSAGE_RESIZE] = { forward },
	[MESSAGE_PAUSE] = { handle_pause },
	[MESSAGE_ORIGIN] = { handle_origin },
	[MESSAGE_RESUME] = { handle_resume },
	[MESSAGE_UPDATE] = { handle_update },
	[MESSAGE_AMEND] = { handle_amend },
	[MESSAGE_PUBLISH] = { handle_publish },
	[MESSAGE_PROCESSES] = { forward },
	[MESSAGE_CHANGES] = { forward },
	[MESSAGE_CHECKPOINT] = { handle_checkpoint },
	[MESSAGE_ADOPT] = { handle_adopt },
	[MESSAGE_DESTROY] = { handle_destroy, true },
};

static bool asks_for_end(const struct message_header *header)
{
	int signo = header->type == MESSAGE_SIGNAL || header->type == MESSAGE_SIGNAL_ALL
			    ? header->value
			    : 0;

	return header->type == MESSAGE_DESTROY || signo == SIGKILL || signo == SIGTERM ||
	       signo == SIGINT || signo == SIGHUP || signo == SIGQUIT;
}

/* On a run's own connection, requests are for that run. */
static int dispatch(struct exchange *exchange)
{
	const struct handler *handler = &handlers[exchange->request.header.type];
	struct run *run = exchange->connection->run;

	exchange->body = message_reader(&exchange->request);
	exchange->id = reader_string(&exchange->body);
	if (exchange->body.failed || !handler->handle)
		return -EBADMSG;
	run = run ? run_find(run->number) : run_find_container(exchange->id);
	if (asks_for_end(&exchange->request.header))
		warden_hurry();
	if ((warden_is_finishing() && handler->handle != handle_destroy &&
	     handler->handle != handle_watch) ||
	    (!run && !handler->needs_no_container))
		return error_raise(&exchange->error, ERROR_NOT_RUNNING, "container not running");
	return handler->handle(exchange, run);
}

/* Whether a caller waits on it that has no stand-in to print for it. */
static bool awaits_cause(const struct connection *connection)
{
	return !connection->run && (connection->is_first || connection->is_destroying);
}

/* Returns false when the connection has closed. */
static bool serve_request(struct connection *connection)
{
	struct exchange exchange = { .connection = connection };
	int result;

	while ((result = message_receive(connection->socket, &exchange.request, MSG_DONTWAIT)) ==
	       -EAGAIN)
		if (loop_wait_fd(connection->socket, EPOLLIN, NO_DEADLINE) < 0)
			break;
	if (result == 0) {
		int outcome = dispatch(&exchange);

		/* A sandbox that ends before its first run is made has the cause yet to tell. */
		while (outcome == -ESRCH && awaits_cause(connection) && warden_is_finishing())
			fiber_suspend();
		message_set_reply(&exchange.reply, &exchange.request, outcome, &exchange.error);
		message_send(connection->socket, &exchange.reply, MSG_DONTWAIT);
	}
	message_release(&exchange.request);
	message_release(&exchange.reply);
	return result == 0;
}

/* The death of a stand-in kills what it stood for. */
static void connection_close(struct connection *connection)
{
	list_remove(&connection->link);
	list_remove(&connection->watcher.link);
	if (connection->paused || sealer == connection)
		sealer = NULL;
	if (connection->paused)
		sentry_tell(MESSAGE_RESUME, connection->paused, 0);
	if (connection->run && connection->run == run_eldest())
		warden_hurry();
	if (connection->run) {
		run_kill(connection->run);
		while (!connection->run->ended)
			run_await_change(NO_DEADLINE);
		run_free(connection->run);
	}
	if (connection->reserved_slot) {
		AUTO(close) int sentry = sentry_open_pidfd();

		grants_remove(sentry, connection->reserved_slot, &(struct error){ 0 });
	}
	if (!serve_is_needed())
		warden_finish(STATUS_OWN_FAILURE, "failed");
	close(connection->socket);
	free(connection);
}

static void serve_connection(void *argument)
{
	while (serve_request(argument))
		continue;
	connection_close(argument);
}

static int connection_open(int socket, bool is_first)
{
	struct connection *connection = malloc(sizeof(*connection));

	if (connection) {
		*connection = (struct connection){ .socket = socket, .is_first = is_first };
		if (fiber_start(serve_connection, connection)) {
			list_append(&connections, &connection->link);
			return 0;
		}
	}
	free(connection);
	close(socket);
	return -ENOMEM;
}

static void listen_again(UNUSED struct timer *timer)
{
	watch_change(&listening, EPOLLIN);
}

static void listener_ready(struct watch *watch, UNUSED uint32_t events)
{
	int socket = accept4(watch->fd, NULL, NULL, SOCK_CLOEXEC);

	if (socket >= 0) {
		connection_open(socket, false);
	} else if (errno != EAGAIN) {
		watch_change(watch, 0);
		timer_arm(&listening_again, clock_now() + ACCEPT_RETRY_DELAY, listen_again);
	}
}

int serve_start(int listener, int first_connection)
{
	return watch_add(&listening, listener, EPOLLIN, listener_ready)
		       ?: connection_open(first_connection, true);
}

bool serve_is_needed(void)
{
	list_for_each(struct connection, connection, &connections, link)
		if (connection->reserved_slot || (connection->is_first && !connection->run))
			return true;
	return runs_count_containers() > 0;
}

void serve_report_failure(const struct error *error)
{
	list_for_each(struct connection, connection, &connections, link)
		if (awaits_cause(connection))
			child_report(connection->socket, -EIO, error);
}
