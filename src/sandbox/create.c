/* Making a run: a sandbox's first container, a member of its pod, or an exec.
 *
 * All three go the same way. The verb gets a connection to the warden, forks the stand-in, asks for
 * the run, and leaves the connection to the stand-in. If it dies half-way, the connection closes
 * and the warden undoes the rest. */
#include "base/auto.h"
#include "host/address.h"
#include "host/child.h"
#include "launch/grant.h"
#include "launch/idmap.h"
#include "oci/cgroup.h"
#include "policy/settings.h"
#include "sandbox/console.h"
#include "sandbox/control.h"
#include "sandbox/facade.h"
#include "sandbox/standin.h"
#include "snapshot/image.h"
#include "warden/warden.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

/* A request for a run, as it is put together. */
struct draft {
	struct message message;
	struct run_order order;
	struct process_setting setting;
	uint32_t tied_runs[POD_TIE_COUNT];
	const struct oci_process *process;
	struct stand_in_request stand_in;
	struct stand_in started;
};

static void draft_fini_auto(struct draft *draft)
{
	message_release(&draft->message);
	fd_close(&draft->stand_in.connection);
	fd_close(&draft->stand_in.terminal);
}

/* The sentry moves the new process by writing its pid here, and can name no pid but its own. It
 * knows the way to the first container's cgroup already. */
static int add_cgroup(struct draft *draft, struct error *error)
{
	int count = cgroup_open_entrances(draft->stand_in.cgroup, &draft->message.passed, error);

	draft->setting.cgroup_fd_count = MAX(count, 0);
	return MIN(count, 0);
}

static int add_network(struct draft *draft, const struct oci_config *config, struct error *error)
{
	char path[NAME_MAX];

	if (!config->namespaces[OCI_NS_NETWORK].listed)
		return 0;
	if (!idmap_is_privileged()) {
		draft->order.numbers.network = ORDER_NETWORK_NONE;
		return 0;
	}
	draft->order.numbers.network = ORDER_NETWORK_NAMESPACE;
	snprintf(path, sizeof(path), "/proc/%d/ns/net", draft->started.pid);

	int fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? error_errno(error, "%s", path) : message_add_fd(&draft->message, fd);
}

static int draft_open(struct draft *draft, struct error *error)
{
	/* A caller that ignores SIGCHLD would have the stand-in's status thrown away. */
	signal(SIGCHLD, SIG_DFL);
	return console_open(draft->stand_in.io, draft->process, &draft->message, &draft->setting,
			    &draft->stand_in.terminal, error)
		       ?: stand_in_start(&draft->started, &draft->stand_in, error);
}

static void draft_describe(struct draft *draft)
{
	run_order_code(&(struct codec){ .out = &draft->message.body }, &draft->order);
	describe_process(&draft->message.body, draft->process, &draft->setting);
}

/* The word that goes with it is runc's, and tells a container from an exec. */
static int send_pidfd(const struct draft *draft, struct error *error)
{
	const char *path = draft->stand_in.io->pidfd_socket;
	const char *kind = draft->stand_in.container ? "standard" : "setns";

	if (!path)
		return 0;

	AUTO(close) int pidfd = pidfd_open(draft->started.pid, 0);
	AUTO(close) int socket = pidfd < 0 ? -errno : address_connect(path, SOCK_STREAM);
	int result = socket < 0 ? socket : channel_send(socket, kind, strlen(kind), &pidfd, 1, 0);

	/* Not ENOENT, which would say that the program is missing. */
	return result < 0 ? error_set(error, -EIO, "--pidfd-socket %s: %s", path, strerror(-result))
			  : 0;
}

static int draft_close(struct draft *draft, int result, pid_t *stand_in, struct error *error)
{
	result = result ?: stand_in_release(&draft->started, error);
	if (result < 0)
		stand_in_abandon(&draft->started);
	else
		*stand_in = draft->started.pid;
	return result;
}

static int start_warden(const struct sandbox_request *request, int *connection, pid_t *warden,
			struct error *error)
{
	AUTO(close) int listener = control_listen(&request->ref, error);
	AUTO(close) int theirs = -1;
	int result = listener < 0 ? listener : child_socket_pair(connection, &theirs, error);

	if (result < 0)
		return result;
	signal(SIGCHLD, SIG_DFL);
	*warden = fork();
	if (*warden == 0)
		warden_main(request, listener, theirs);
	return *warden < 0 ? error_errno(error, "cannot start the warden") : 0;
}

static int join_sandbox(const struct sandbox_request *request, struct draft *draft,
			struct error *error)
{
	AUTO(message_release)
	struct message reserve = control_request(&request->ref, MESSAGE_RESERVE, 0);
	AUTO(message_release) struct message reply = { 0 };
	int connection = control_connect(&request->ref, error);

	draft->stand_in.connection = connection;
	for (size_t tie = 0; tie < POD_TIE_COUNT; tie++)
		buffer_pack_string(&reserve.body, request->ties[tie]);

	int result =
		connection < 0 ? connection : control_call(connection, &reserve, &reply, error);
	if (result < 0)
		return error_wrap(error, result, "cannot join the pod's sandbox");

	struct reader body = message_reader(&reply);

	draft->order.numbers.slot = reader_u32(&body);
	/* The warden of Picket 0.1 gives no numbers, and shares only the first container's. */
	for (size_t tie = 0; tie < POD_TIE_COUNT; tie++)
		draft->tied_runs[tie] = body.left	     ? reader_u32(&body)
					: request->ties[tie] ? RUN_FIRST
							     : 0;
	if (body.failed || reply.passed.count != 1)
		return -EBADMSG;
	return grants_add(reply.passed.fds[0], request, draft->order.numbers.slot, error);
}

static int request_container(const struct sandbox_request *request, struct draft *draft,
			     pid_t *stand_in, struct error *error)
{
	int result = draft_open(draft, error);

	if (result < 0)
		return result;
	if (request->ref.is_member)
		result = add_cgroup(draft, error);
	if (request->extras.snapshot)
		result = result ?: image_pass(request->extras.snapshot, &draft->message);
	if (!request->ref.is_member)
		result = result ?: add_network(draft, request->config, error);
	draft_describe(draft);
	describe_container(&draft->message.body, request, draft->order.numbers.slot,
			   draft->tied_runs);
	result = result ?: control_call(draft->stand_in.connection, &draft->message, NULL, error);
	result = result ?: send_pidfd(draft, error);
	result = draft_close(draft, result, stand_in, error);
	if (result < 0 || !facade_is_whole(request) || !idmap_is_needed(request->config))
		return result;
	/* Only someone outside a user namespace can give it more than one id. */
	result = idmap_write(*stand_in, request->config, error);
	if (result < 0)
		stand_in_abandon(&draft->started);
	return result;
}

static int create(const struct sandbox_request *request, struct sandbox_pids *pids,
		  struct error *error)
{
	struct limits_spec limits = describe_limits(&request->config->resources);
	AUTO(draft_fini)
	struct draft draft = {
		.message = control_request(&request->ref, MESSAGE_CREATE, 0),
		.order = { .cgroup_folders = request->cgroup->folders,
			   .allow = request->settings->allow,
			   .numbers = { .timeout = request->settings->timeout,
					.audited = request->settings->audit != NULL } },
		.setting.scope = describe_scope(request->settings),
		.process = &request->config->process,
		.stand_in = { request->cgroup, request, &request->io, -1, -1 },
	};

	limit_update(&draft.order.numbers.memory_limit, limits.memory);
	if (!request->ref.is_member && limits.pids && limits.pids <= SANDBOX_OWN_PIDS_MIN)
		return error_set(error, -EINVAL, "pids limit: the sandbox itself needs %d",
				 SANDBOX_OWN_PIDS_MIN);

	int result = request->ref.is_member ? join_sandbox(request, &draft, error)
					    : start_warden(request, &draft.stand_in.connection,
							   &pids->warden, error);

	return result ?: request_container(request, &draft, &pids->stand_in, error);
}

int sandbox_create(const struct sandbox_request *request, struct sandbox_pids *pids,
		   struct error *error)
{
	struct sandbox_pids made = { 0 };
	int result = create(request, &made, error);

	if (result == 0) {
		*pids = made;
		return 0;
	}
	console_restore();
	/* Its connection has closed, so it is taking the sandbox down. */
	if (made.warden > 0)
		child_reap(made.warden);
	return result;
}

/* The stand-in will read the answer, which the process's exit might overtake. */
static int start_exec(const struct sandbox_ref *ref, int connection)
{
	AUTO(message_release) struct message start = control_request(ref, MESSAGE_START, 0);

	return message_send(connection, &start, 0);
}

static int request_exec(const struct sandbox_exec_request *request, struct draft *draft,
			pid_t *stand_in, struct error *error)
{
	int connection = draft->stand_in.connection;
	int result = connection < 0 ? connection : draft_open(draft, error);

	if (result < 0)
		return result;
	if (request->ref.is_member || request->in_sub_cgroup)
		result = add_cgroup(draft, error);
	draft_describe(draft);
	result = result ?: control_call(connection, &draft->message, NULL, error);
	result = result ?: send_pidfd(draft, error);
	return draft_close(draft, result ?: start_exec(&request->ref, connection), stand_in, error);
}

int sandbox_exec(const struct sandbox_exec_request *request, pid_t *stand_in, struct error *error)
{
	uint64_t timeout = request->narrowing ? request->narrowing->timeout : 0;
	AUTO(draft_fini)
	struct draft draft = {
		.message = control_request(&request->ref, MESSAGE_EXEC, 0),
		.order.numbers.timeout = timeout,
		.setting = { .scope = describe_scope(request->narrowing), .timeout = timeout },
		.process = request->process,
		.stand_in = { request->cgroup, NULL, &request->io,
			      control_connect(&request->ref, error), -1 },
	};

	draft.setting.scope.no_network = request->no_network;
	draft.setting.scope.read_only = request->read_only;

	int result = request_exec(request, &draft, stand_in, error);
	if (result < 0)
		console_restore();
	return result;
}
