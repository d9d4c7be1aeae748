/* The control socket, and the requests that are a single exchange on it. */
#include "sandbox/control.h"

#include "base/auto.h"
#include "host/address.h"
#include "launch/describe.h"
#include "oci/config.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#define CONTROL_PATH_FORMAT "%s/control.sock"

/* How long a verb waits for a word from the warden, in seconds. */
enum patience {
	PATIENCE_ENDLESS = 0, /* the work is as long as the sandbox is large */
	PATIENCE_KILL = 2, /* the warden answers without the sentry */
	PATIENCE_DESTROY = 5,
	PATIENCE_PROMPT = 10,
	PATIENCE_SLOW = 60, /* the sentry has to wait for others */
};

int control_listen(const struct sandbox_ref *ref, struct error *error)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), CONTROL_PATH_FORMAT, ref->folder);

	int listener = address_listen(path);
	return listener < 0 ? error_wrap(error, listener, "%s", path) : listener;
}

int sandbox_share_socket(const char *from, const char *to, struct error *error)
{
	char old[PATH_MAX], new[PATH_MAX];

	snprintf(old, sizeof(old), CONTROL_PATH_FORMAT, from);
	snprintf(new, sizeof(new), CONTROL_PATH_FORMAT, to);
	if (link(old, new) < 0)
		return error_set(error, -ESRCH, "cannot join the pod's sandbox: %s: %s", old,
				 strerror(errno));
	return 0;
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

int control_receive(int connection, struct message *message)
{
	int result = message_receive(connection, message, 0);

	/* A warden that exits with our request unread resets the connection, yet what it sent
	 * before is still there to be read. */
	return result == -ECONNRESET ? message_receive(connection, message, MSG_DONTWAIT) : result;
}

static int await_answer(int connection, struct message *reply)
{
	int result;

	while ((result = control_receive(connection, reply)) == 0 &&
	       reply->header.type == MESSAGE_WORKING)
		message_release(reply);
	return result;
}

int control_call(int connection, const struct message *request, struct message *reply,
		 struct error *error)
{
	AUTO(message_release) struct message unwanted = { 0 };
	int result = message_send(connection, request, 0);

	reply = reply ?: &unwanted;
	if (result == 0 || result == -EPIPE || result == -ECONNRESET)
		result = await_answer(connection, reply);
	if (result == -ECONNRESET)
		return not_running(error);
	if (result == -EAGAIN)
		return error_set(error, -ETIMEDOUT,
				 "the sandbox does not answer; `picket delete --force` ends it");
	if (result < 0)
		return error_wrap(error, result, "cannot reach the sandbox");

	if (reply->header.type == MESSAGE_NOTICE)
		return sandbox_died(reply->body.data, error);
	return reply->header.type == MESSAGE_EXITED ? not_running(error)
						    : message_result(reply, error);
}

/* Makes one call on a connection of its own. Frees the request. */
static int ask(const struct sandbox_ref *ref, struct message *request, struct message *reply,
	       enum patience patience, struct error *error)
{
	struct timeval limit = { .tv_sec = patience };
	AUTO(close) int connection = control_connect(ref, error);
	int result = MIN(connection, 0);

	if (result == 0 &&
	    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof(limit)) < 0)
		result = error_errno(error, "cannot reach the sandbox");
	result = result ?: control_call(connection, request, reply, error);
	message_release(request);
	return result;
}

static int ask_plainly(const struct sandbox_ref *ref, enum message_type type, int value,
		       enum patience patience, struct error *error)
{
	struct message request = control_request(ref, type, value);

	return ask(ref, &request, NULL, patience, error);
}

int sandbox_start(const struct sandbox_ref *ref, struct error *error)
{
	return ask_plainly(ref, MESSAGE_START, 0, PATIENCE_SLOW, error);
}

int sandbox_kill(const struct sandbox_ref *ref, int signo, bool all, struct error *error)
{
	return ask_plainly(ref, all ? MESSAGE_SIGNAL_ALL : MESSAGE_SIGNAL, signo,
			   signo == SIGKILL ? PATIENCE_KILL : PATIENCE_PROMPT, error);
}

int sandbox_pause(const struct sandbox_ref *ref, struct error *error)
{
	return ask_plainly(ref, MESSAGE_PAUSE, 0, PATIENCE_SLOW, error);
}

int sandbox_resume(const struct sandbox_ref *ref, struct error *error)
{
	return ask_plainly(ref, MESSAGE_RESUME, 0, PATIENCE_PROMPT, error);
}

int sandbox_update(const struct sandbox_ref *ref, const struct oci_config *config,
		   struct error *error)
{
	struct message request = control_request(ref, MESSAGE_UPDATE, 0);
	struct limits_spec limits = describe_limits(&config->resources);

	buffer_add(&request.body, &limits, sizeof(limits));
	return ask(ref, &request, NULL, PATIENCE_PROMPT, error);
}

int sandbox_processes(const struct sandbox_ref *ref, struct process_entry **processes,
		      size_t *count, struct error *error)
{
	struct message request = control_request(ref, MESSAGE_PROCESSES, 0);
	AUTO(message_release) struct message reply = { 0 };
	int result = ask(ref, &request, &reply, PATIENCE_PROMPT, error);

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
	return ask(ref, &request, NULL, PATIENCE_ENDLESS, error);
}

int sandbox_destroy(const struct sandbox_ref *ref, bool *goes_on, struct error *error)
{
	int result = ask_plainly(ref, MESSAGE_DESTROY, 0, PATIENCE_DESTROY, error);

	*goes_on = result == 0;
	return result == -EIO ? result : 0;
}
