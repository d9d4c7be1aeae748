#include "sandbox/control.h"

#include "base/auto.h"
#include "base/clock.h"
#include "base/io.h"
#include "host/address.h"

#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#define CONTROL_PATH_FORMAT "%s/control.sock"
#define NO_ANSWER_FIX "; `picket delete --force` ends it"
/* The warden's own deadline for the sentry passes first, so that its error says who is silent. */
#define WARDEN_MARGIN NS_PER_SECOND

int control_listen(const struct sandbox_ref *ref, struct error *error)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), CONTROL_PATH_FORMAT, ref->folder);

	int listener = address_listen(path);
	return listener < 0 ? error_wrap(error, listener, "%s", path) : listener;
}

int control_share(const char *from, const char *to, struct error *error)
{
	char old[PATH_MAX], new[PATH_MAX];

	snprintf(old, sizeof(old), CONTROL_PATH_FORMAT, from);
	snprintf(new, sizeof(new), CONTROL_PATH_FORMAT, to);
	return link(old, new) < 0 ? error_errno(error, "cannot join the pod's sandbox: %s", old)
				  : 0;
}

int control_not_running(struct error *error)
{
	return error_raise(error, ERROR_NOT_RUNNING, "container not running");
}

int control_connect(const struct sandbox_ref *ref, struct error *error)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), CONTROL_PATH_FORMAT, ref->folder);

	int connection = address_connect(path, SOCK_SEQPACKET);
	if (connection == -ECONNREFUSED || connection == -ENOENT)
		return control_not_running(error);
	if (connection == -EAGAIN)
		return error_raise(error, ERROR_NO_ANSWER,
				   "the sandbox does not answer a new connection" NO_ANSWER_FIX);
	return connection < 0 ? error_wrap(error, connection, "%s", path) : connection;
}

struct message control_request(const struct sandbox_ref *ref, enum message_type type, int value)
{
	struct message request = { .header = { .type = type, .value = value } };

	buffer_pack_string(&request.body, ref->id);
	return request;
}

int control_receive(int connection, struct message *message)
{
	int result = message_receive(connection, message, 0);

	/* A warden that exits with our request unread resets the connection, yet what it sent
	 * before is still there to be read. */
	return result == -ECONNRESET ? message_receive(connection, message, MSG_DONTWAIT) : result;
}

int control_send(int connection, const struct message *request, struct error *error)
{
	int result = message_send(connection, request, MSG_DONTWAIT);

	/* A warden that has gone may have said why, and control_await() finds that. */
	if (result == 0 || result == -EPIPE || result == -ECONNRESET)
		return 0;
	return error_wrap(error, result, "cannot reach the sandbox");
}

int64_t control_patience(const struct sandbox_ref *ref, enum message_type type)
{
	return MIN(message_patience(type) + WARDEN_MARGIN, ref->patience ?: NO_DEADLINE);
}

int control_timed_out(const struct sandbox_ref *ref, enum message_type type, struct error *error)
{
	return error_raise(error, ERROR_NO_ANSWER,
			   "the sandbox does not answer \"%s\" within %gs" NO_ANSWER_FIX,
			   message_name(type), (double)control_patience(ref, type) / NS_PER_SECOND);
}

/* A notice in place of an answer means that the sandbox died while it was making a run. */
static int sandbox_died(const char *notice, struct error *error)
{
	size_t prefix = MIN(strlen(notice), strlen(NOTICE_PREFIX));

	return error_set(error, -ESRCH, "%.*s", (int)strcspn(notice + prefix, "\n"),
			 notice + prefix);
}

static int take_answer(const struct message *reply, struct error *error)
{
	if (reply->header.type == MESSAGE_NOTICE)
		return sandbox_died(reply->body.data ?: "", error);
	if (reply->header.type == MESSAGE_EXITED)
		return control_not_running(error);

	int result = message_result(reply, error);

	/* The sentry, and the warden of Picket 0.1, say this with the errno alone. */
	if (result == -ESRCH)
		error->kind = ERROR_NOT_RUNNING;
	return result;
}

int control_await(const struct sandbox_ref *ref, int connection, enum message_type type,
		  struct message *reply, struct error *error)
{
	AUTO(message_release) struct message unwanted = { 0 };
	int result;

	reply = reply ?: &unwanted;
	do {
		message_release(reply);
		result = io_await_input(connection, clock_now() + control_patience(ref, type))
				 ?: control_receive(connection, reply);
	} while (result == 0 && reply->header.type == MESSAGE_WORKING);

	if (result == -ECONNRESET)
		return control_not_running(error);
	if (result == -ETIMEDOUT)
		return control_timed_out(ref, type, error);
	return result < 0 ? error_wrap(error, result, "cannot reach the sandbox")
			  : take_answer(reply, error);
}

int control_call(const struct sandbox_ref *ref, int connection, const struct message *request,
		 struct message *reply, struct error *error)
{
	return control_send(connection, request, error)
		       ?: control_await(ref, connection, request->header.type, reply, error);
}

/* Such a warden hangs up without a word, as one that has exited does. */
int control_call_recent(const struct sandbox_ref *ref, int connection,
			const struct message *request, struct message *reply, struct error *error)
{
	AUTO(message_release) struct message unwanted = { 0 };

	reply = reply ?: &unwanted;

	int result = control_call(ref, connection, request, reply, error);

	if (result == 0 || error->kind != ERROR_NOT_RUNNING || reply->header.value ||
	    control_ask(ref, CONTROL_NEW, MESSAGE_PROCESSES, 0, NULL, &(struct error){ 0 }) < 0)
		return result;
	return error_set(
		error, -ENOTSUP,
		"%s was started by an earlier Picket, which cannot do this; start it again",
		ref->id);
}

int control_ask(const struct sandbox_ref *ref, int connection, enum message_type type, int value,
		struct message *reply, struct error *error)
{
	AUTO(message_release) struct message request = control_request(ref, type, value);
	AUTO(close) int own = connection < 0 ? control_connect(ref, error) : -1;

	if (connection < 0 && own < 0)
		return own;
	return control_call(ref, MAX(connection, own), &request, reply, error);
}
