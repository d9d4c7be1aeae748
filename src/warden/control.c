/* The control socket, and the requests that are a single exchange on it. */
#include "warden/control.h"

#include "base/auto.h"
#include "oci/config.h"
#include "warden/address.h"
#include "warden/describe.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#define CONTROL_PATH_FORMAT "%s/control.sock"
#define DESTROY_SECONDS_MAX 5

int control_listen(const struct sandbox_ref *ref, struct error *error)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), CONTROL_PATH_FORMAT, ref->folder);

	int listener = address_listen(path);
	return listener < 0 ? error_wrap(error, listener, "%s", path) : listener;
}

static int not_running(struct error *error)
{
	return error_set(error, -ESRCH, "container not running");
}

int control_connect(const struct sandbox_ref *ref, struct error *error)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), CONTROL_PATH_FORMAT, ref->folder);

	int connection = address_connect(path, SOCK_SEQPACKET);
	if (connection == -ECONNREFUSED || connection == -ENOENT)
		return not_running(error);
	return connection < 0 ? error_wrap(error, connection, "%s", path) : connection;
}

struct message control_request(const struct sandbox_ref *ref, enum message_type type, int value)
{
	struct message request = { .header = { .type = type, .value = value } };

	buffer_pack_string(&request.body, ref->id);
	return request;
}

/* A notice in place of an answer means that the sandbox died while it was making a run. */
static int sandbox_died(const char *notice, struct error *error)
{
	if (strncmp(notice, NOTICE_PREFIX, strlen(NOTICE_PREFIX)) == 0)
		notice += strlen(NOTICE_PREFIX);
	return error_set(error, -ESRCH, "%.*s", (int)strcspn(notice, "\n"), notice);
}

int control_call(int connection, const struct message *request, struct message *reply,
		 struct error *error)
{
	AUTO(message_release) struct message unwanted = { 0 };
	int result = message_send(connection, request, 0);

	reply = reply ?: &unwanted;
	result = result ?: message_receive(connection, reply, 0);
	if (result == -EPIPE || result == -ECONNRESET)
		return not_running(error);
	if (result < 0)
		return error_wrap(error, result, "cannot reach the sandbox");
	if (reply->header.type == MESSAGE_NOTICE)
		return sandbox_died(reply->body.data, error);
	return reply->header.type == MESSAGE_EXITED ? not_running(error)
						    : message_result(reply, error);
}

int control_ask(const struct sandbox_ref *ref, struct message *request, struct message *reply,
		struct error *error)
{
	AUTO(close) int connection = control_connect(ref, error);
	int result = connection < 0 ? connection : control_call(connection, request, reply, error);

	message_release(request);
	return result;
}

static int ask_plainly(const struct sandbox_ref *ref, enum message_type type, int value,
		       struct error *error)
{
	struct message request = control_request(ref, type, value);

	return control_ask(ref, &request, NULL, error);
}

int sandbox_start(const struct sandbox_ref *ref, struct error *error)
{
	return ask_plainly(ref, MESSAGE_START, 0, error);
}

int sandbox_kill(const struct sandbox_ref *ref, int signo, bool all, struct error *error)
{
	return ask_plainly(ref, all ? MESSAGE_SIGNAL_ALL : MESSAGE_SIGNAL, signo, error);
}

int sandbox_pause(const struct sandbox_ref *ref, struct error *error)
{
	return ask_plainly(ref, MESSAGE_PAUSE, 0, error);
}

int sandbox_resume(const struct sandbox_ref *ref, struct error *error)
{
	return ask_plainly(ref, MESSAGE_RESUME, 0, error);
}

int sandbox_update(const struct sandbox_ref *ref, const struct oci_config *config,
		   struct error *error)
{
	struct message request = control_request(ref, MESSAGE_UPDATE, 0);
	struct limits_spec limits = describe_limits(&config->resources);

	buffer_add(&request.body, &limits, sizeof(limits));
	return control_ask(ref, &request, NULL, error);
}

int sandbox_processes(const struct sandbox_ref *ref, struct process_entry **processes,
		      size_t *count, struct error *error)
{
	struct message request = control_request(ref, MESSAGE_PROCESSES, 0);
	AUTO(message_release) struct message reply = { 0 };
	int result = control_ask(ref, &request, &reply, error);

	if (result < 0)
		return result;

	struct process_entry *entries = (void *)TAKE(reply.body.data);

	*processes = entries;
	*count = reply.body.size / sizeof(*entries);
	for (size_t i = 0; i < *count; i++)
		entries[i].command[sizeof(entries[i].command) - 1] = '\0';
	return 0;
}

int sandbox_changes(const struct sandbox_ref *ref, int fd, bool contents, struct error *error)
{
	struct message request = control_request(ref, MESSAGE_CHANGES, contents);

	fcntl(fd, F_SETFL, O_NONBLOCK);
	message_add_fd(&request, fcntl(fd, F_DUPFD_CLOEXEC, STDIO_COUNT));
	return control_ask(ref, &request, NULL, error);
}

void sandbox_destroy(const struct sandbox_ref *ref)
{
	struct timeval patience = { .tv_sec = DESTROY_SECONDS_MAX };
	AUTO(message_release) struct message request = control_request(ref, MESSAGE_DESTROY, 0);
	struct error ignored = { 0 };
	AUTO(close) int connection = control_connect(ref, &ignored);

	if (connection >= 0 &&
	    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) == 0)
		control_call(connection, &request, NULL, &ignored);
}
