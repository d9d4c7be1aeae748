#include "sandbox/calls.h"

#include "base/auto.h"
#include "base/clock.h"
#include "base/io.h"
#include "host/child.h"
#include "sandbox/control.h"
#include "sandbox/direct.h"
#include "sandbox/parts.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

/* A request whose body is one word. */
struct question {
	enum message_type type;
	int value;
	const char *word;
	int fd; /* to pass a copy of; or -1 */
};

int call_not_found(const char *name, struct error *error)
{
	return error_raise(error, ERROR_NOT_FOUND,
			   "there is no call named %s; the last %d that have ended are remembered",
			   name, CALLS_KEPT);
}

/* Returns the connection. */
static int ask(const struct sandbox_host *host, const struct oci_state *state,
	       const struct question *question, struct message *reply, struct error *error)
{
	struct sandbox_ref ref = sandbox_ref_of(host, state);
	AUTO(message_release)
	struct message request = control_request(&ref, question->type, question->value);
	AUTO(close) int connection = control_connect(&ref, error);
	int result = MIN(connection, 0);

	buffer_pack_string(&request.body, question->word);
	if (result == 0 && question->fd >= 0) {
		int copy = fcntl(question->fd, F_DUPFD_CLOEXEC, 0);

		result = copy < 0 ? error_errno(error, "cannot pass a descriptor")
				  : message_add_fd(&request, copy);
	}
	result = result ?: control_call_recent(&ref, connection, &request, reply, error);
	return result ?: fd_take(&connection);
}

static int ask_once(const struct sandbox_host *host, const char *id,
		    const struct question *question, struct message *reply, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	int result = sandbox_state(host, id, &state, error);
	AUTO(close) int connection = result ?: ask(host, &state, question, reply, error);

	return MIN(connection, 0);
}

static int take_result(struct reader body, struct call_result *result, struct error *error)
{
	int status = call_result_unpack(&body, result);

	return status < 0 ? error_wrap(error, status, "the result of the call") : 0;
}

/* Without the file, `error` goes on saying that the container is not running. */
static int recall(const struct oci_state *state, const char *name, struct call_result *result,
		  struct error *error)
{
	AUTO(buffer_fini) struct buffer saved = { 0 };
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/" CALLS_FILE, state->folder);
	if (io_read_file(AT_FDCWD, path, &saved) < 0)
		return -ESRCH;
	*error = (struct error){ 0 };
	for (struct reader rest = reader_of(saved.data, saved.size);
	     call_result_unpack(&rest, result) == 0;)
		if (strcmp(result->facts.name, name) == 0)
			return 0;
	return call_not_found(name, error);
}

static int malformed(struct error *error)
{
	return error_set(error, -EBADMSG, "the sandbox gave a malformed answer");
}

int sandbox_call_start(const struct sandbox_host *host, const struct call_start *request,
		       struct call_facts *facts, struct error *error)
{
	AUTO(message_release) struct message reply = { 0 };
	AUTO(call_result_fini) struct call_result begun = { 0 };
	AUTO(close) int ours = -1;
	AUTO(close) int theirs = -1;
	int result =
		call_name_check(request->name, error) ?: child_socket_pair(&ours, &theirs, error);

	if (result < 0)
		return result;
	if (request->note && request->note->size > CALL_NOTE_MAX)
		return error_raise(error, ERROR_INVALID, "a call's note is at most %zu bytes",
				   CALL_NOTE_MAX);

	struct direct_exec exec = {
		.id = request->id,
		.process = request->process,
		.setting = { .scope = describe_scope(NULL),
			     .terminal = request->process->terminal ? (1U << STDIO_COUNT) - 1 : 0 },
		.call = request->name,
		.is_held = true,
		.terms = request->terms,
		.note = request->note,
		.client = theirs,
	};
	AUTO(close) int connection = direct_exec(host, &exec, &reply, error);

	result = MIN(connection, 0) ?: take_result(message_reader(&reply), &begun, error);
	if (result == 0)
		*facts = begun.facts;
	return result ?: fd_take(&ours);
}

int sandbox_calls_list(const struct sandbox_host *host, const char *id, pid_t pid,
		       noted_call_visitor *visit, void *context, struct error *error)
{
	AUTO(message_release) struct message reply = { 0 };
	int result = ask_once(host, id, &(struct question){ MESSAGE_CALL_LIST, pid, "", -1 },
			      &reply, error);

	for (struct reader body = message_reader(&reply); result == 0 && body.left;) {
		struct noted_call call;
		size_t size;

		reader_copy(&body, &call.facts, sizeof(call.facts));
		call.has_finished = reader_u32(&body);

		const void *note = reader_blob(&body, &size);

		if (body.failed || !call_facts_are_valid(&call.facts))
			return malformed(error);
		call.note = reader_of(note, size);
		visit(context, &call);
	}
	return result;
}

int sandbox_call_watch(const struct sandbox_host *host, const char *id, const char *name,
		       struct call_watch *watch, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	AUTO(message_release) struct message reply = { 0 };
	int result = call_name_check(name, error) ?: sandbox_state(host, id, &state, error);

	if (result < 0)
		return result;

	AUTO(close)
	int connection = ask(host, &state, &(struct question){ MESSAGE_CALL_WATCH, 0, name, -1 },
			     &reply, error);

	if (connection < 0)
		return error->kind == ERROR_NOT_RUNNING
			       ? recall(&state, name, &watch->result, error)
			       : connection;
	result = take_result(message_reader(&reply), &watch->result, error);
	watch->since = clock_now();
	if (result == 0 && !(watch->result.facts.flags & CALL_ENDED))
		watch->connection = fd_take(&connection);
	return result;
}

int sandbox_call_await(struct call_watch *watch, int64_t deadline, struct error *error)
{
	AUTO(message_release) struct message news = { 0 };

	if (watch->connection < 0)
		return 0;

	int result = io_await_input(watch->connection, deadline)
			     ?: control_receive(watch->connection, &news);

	if (result < 0 && result != -ECONNRESET)
		return error_wrap(error, result, "waiting for %s", watch->result.facts.name);
	fd_close(&watch->connection);
	if (result == 0)
		return take_result(message_reader(&news), &watch->result, error);
	/* The warden was killed, and the guests with it. */
	watch->result.facts.elapsed += clock_now() - watch->since;
	call_result_cut_off(&watch->result);
	return 0;
}

void call_watch_fini(struct call_watch *watch)
{
	fd_close(&watch->connection);
	call_result_fini(&watch->result);
}

int sandbox_call_deliver(const struct sandbox_host *host, const char *id, const char *name,
			 int file, struct error *error)
{
	struct stat status;

	/* The warden must never wait for a reader. */
	if (fstat(file, &status) < 0 || !S_ISREG(status.st_mode))
		return error_raise(error, ERROR_INVALID, "a result needs a regular file");
	return call_name_check(name, error)
		       ?: ask_once(host, id,
				   &(struct question){ MESSAGE_CALL_WATCH, 0, name, file }, NULL,
				   error);
}

int sandbox_call_kill(const struct sandbox_host *host, const char *id, const char *name, int signo,
		      struct error *error)
{
	return call_name_check(name, error)
		       ?: ask_once(host, id,
				   &(struct question){ MESSAGE_CALL_SIGNAL, signo, name, -1 }, NULL,
				   error);
}

int sandbox_call_attach(const struct sandbox_host *host, const char *id, const char *name,
			unsigned flags, struct error *error)
{
	AUTO(close) int ours = -1;
	AUTO(close) int theirs = -1;
	int result = call_name_check(name, error) ?: child_socket_pair(&ours, &theirs, error);
	struct question question = { MESSAGE_CALL_ATTACH, (int)flags, name, theirs };

	result = result ?: ask_once(host, id, &question, NULL, error);
	return result ?: fd_take(&ours);
}

int sandbox_call_send(int socket, enum call_input kind, const void *bytes, size_t size)
{
	struct message message = { .header = { .type = MESSAGE_CALL_INPUT, .value = kind },
				   .body = { .data = (char *)bytes, .size = size } };

	if (size > CALL_PIECE_MAX)
		return -EMSGSIZE;

	int result = message_send(socket, &message, MSG_DONTWAIT);

	return result == -ECONNRESET ? -EPIPE : result;
}

/* The other end is the sentry itself, which is not trusted. */
int sandbox_call_receive(int socket, struct buffer *bytes, struct error *error)
{
	AUTO(message_release) struct message message = { 0 };
	int result = control_receive(socket, &message);
	int kind = message.header.value;

	if (result == -ECONNRESET)
		return control_not_running(error);
	if (result == 0 && (message.header.type != MESSAGE_CALL_OUTPUT || kind < 0 ||
			    kind >= CALL_OUTPUT_COUNT || message.body.size > CALL_PIECE_MAX))
		result = -EBADMSG;
	if (result < 0)
		return error_wrap(error, result, "cannot read the call's output");
	*bytes = message.body;
	message.body = (struct buffer){ 0 };
	return kind;
}

static int take_ids(struct reader body, struct oci_process *process, struct error *error)
{
	process->uid = reader_u32(&body);
	process->gid = reader_u32(&body);

	size_t count = body.left / sizeof(uint32_t);

	if (body.failed || count > NGROUPS_MAX)
		return malformed(error);

	uint32_t *groups = reallocarray(process->groups, count + 1, sizeof(*groups));

	if (!groups)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		groups[i] = reader_u32(&body);
	process->groups = groups;
	process->group_count = count;
	return 0;
}

int sandbox_find_user(const struct sandbox_host *host, const char *id, const char *user,
		      bool in_image, struct oci_process *process, struct error *error)
{
	AUTO(message_release) struct message reply = { 0 };

	return ask_once(host, id, &(struct question){ MESSAGE_USER, in_image, user, -1 }, &reply,
			error)
		       ?: take_ids(message_reader(&reply), process, error);
}

int sandbox_find_account(const struct sandbox_host *host, const char *id, const char *user,
			 struct oci_process *process, struct sandbox_account *account,
			 struct error *error)
{
	AUTO(message_release) struct message reply = { 0 };
	int result = ask_once(host, id, &(struct question){ MESSAGE_ACCOUNT, 0, user, -1 }, &reply,
			      error);
	struct reader body = message_reader(&reply);

	if (result < 0)
		return result;
	account->name = strndup(reader_string(&body), NAME_MAX);
	account->home = strndup(reader_string(&body), PATH_MAX);
	return account->name && account->home ? take_ids(body, process, error) : -ENOMEM;
}

void sandbox_account_fini(struct sandbox_account *account)
{
	free(TAKE(account->name));
	free(TAKE(account->home));
}

int sandbox_name_group(const struct sandbox_host *host, const char *id, uint32_t gid, char **name,
		       struct error *error)
{
	AUTO(message_release) struct message reply = { 0 };
	int result = ask_once(host, id, &(struct question){ MESSAGE_GROUP_NAME, (int)gid, "", -1 },
			      &reply, error);
	struct reader body = message_reader(&reply);

	if (result < 0)
		return result;
	*name = strndup(reader_string(&body), NAME_MAX);
	return *name ? 0 : -ENOMEM;
}
