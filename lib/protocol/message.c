/* A socket bounds the size of a datagram, and an environment may be larger. A long body therefore
 * travels in a memory file, as the last descriptor. */
#include "protocol/message.h"

#include "base/auto.h"
#include "base/clock.h"
#include "base/io.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>

enum {
	INLINE_BODY_MAX = 16 * KIB,
};

struct datagram {
	struct message_header header;
	uint64_t spilled_size; /* 0 if the body follows */
	char body[INLINE_BODY_MAX];
};

#define DATAGRAM_MIN offsetof(struct datagram, body)

void message_release(struct message *message)
{
	buffer_fini(&message->body);
	channel_fds_close(&message->passed);
}

int message_add_fd(struct message *message, int fd)
{
	if (fd < 0)
		return fd;
	/* The last place is kept for a spilled body. */
	if (message->passed.count >= CHANNEL_MAX_FDS - 1) {
		close(fd);
		return -EMFILE;
	}
	message->passed.fds[message->passed.count++] = fd;
	return 0;
}

static int send_spilled(int socket, struct datagram *datagram, const struct message *message,
			int flags)
{
	struct channel_fds passed = message->passed;
	AUTO(close) int file = memfd_create("message", MFD_CLOEXEC);

	if (file < 0)
		return -errno;
	if (passed.count == CHANNEL_MAX_FDS)
		return -EMFILE;

	int result = io_write_all(file, message->body.data, message->body.size);
	if (result < 0)
		return result;
	passed.fds[passed.count++] = file;
	datagram->spilled_size = message->body.size;
	return channel_send(socket, datagram, DATAGRAM_MIN, passed.fds, passed.count, flags);
}

int message_send(int socket, const struct message *message, int flags)
{
	const struct buffer *body = &message->body;
	struct datagram datagram; /* not cleared, which would touch every page of it */

	if (body->failed || body->size > MESSAGE_BODY_MAX)
		return -E2BIG;
	datagram.header = message->header;
	datagram.spilled_size = 0;
	if (body->size > INLINE_BODY_MAX)
		return send_spilled(socket, &datagram, message, flags);
	if (body->size)
		memcpy(datagram.body, body->data, body->size);
	return channel_send(socket, &datagram, DATAGRAM_MIN + body->size, message->passed.fds,
			    message->passed.count, flags);
}

int message_send_header(int socket, struct message_header header, int flags)
{
	return message_send(socket, &(struct message){ .header = header }, flags);
}

/* Reading at an offset fails on a pipe or a socket, so no peer can make this wait. */
static int receive_spilled(struct message *message, uint64_t size)
{
	if (size > MESSAGE_BODY_MAX || !message->passed.count)
		return -EBADMSG;

	AUTO(close) int file = message->passed.fds[--message->passed.count];
	struct iovec part = { buffer_reserve(&message->body, size), size };

	if (!part.iov_base)
		return -ENOMEM;
	if (preadv2(file, &part, 1, 0, 0) != (ssize_t)size)
		return -EBADMSG;
	buffer_commit(&message->body, size);
	return 0;
}

int message_receive(int socket, struct message *message, int flags)
{
	struct datagram datagram;
	ssize_t size =
		channel_receive(socket, &datagram, sizeof(datagram), &message->passed, flags);

	if (size <= 0)
		return size ? (int)size : -ECONNRESET;
	if ((size_t)size < DATAGRAM_MIN || datagram.header.type >= MESSAGE_TYPE_COUNT)
		return -EBADMSG;
	message->header = datagram.header;
	if (datagram.spilled_size)
		return receive_spilled(message, datagram.spilled_size);
	buffer_add(&message->body, datagram.body, size - DATAGRAM_MIN);
	return message->body.failed ? -ENOMEM : 0;
}

void message_set_reply(struct message *reply, const struct message *request, int result,
		       const struct error *error)
{
	reply->header = (struct message_header){ .type = MESSAGE_REPLY,
						 .ticket = request->header.ticket,
						 .value = MIN(result, 0) };
	if (result >= 0)
		return;
	reply->header.run = error->kind;
	channel_fds_close(&reply->passed);
	buffer_clear(&reply->body);
	buffer_add_text(&reply->body, error->text);
}

int message_trusted_result(const struct message *reply, struct error *error)
{
	int result = reply->header.value;

	if (reply->header.type != MESSAGE_REPLY || result > 0 || result < -ERRNO_MAX ||
	    reply->header.run >= ERROR_KIND_COUNT)
		return error_set(error, -EBADMSG, "the sandbox gave a malformed answer");
	if (result == 0)
		return 0;
	error_raise(error, reply->header.run, "%s",
		    reply->body.size ? reply->body.data : strerror(-result));
	return result;
}

int message_result(const struct message *reply, struct error *error)
{
	int result = message_trusted_result(reply, error);

	for (char *next = error->text; result < 0 && *next; next++) {
		if (*next < ' ' || *next > '~')
			*next = '?';
	}
	return result;
}

enum {
	PROMPT = 10,
	SLOW = 60, /* the sentry has to wait for guests, or for the host's files */
};

static const struct {
	const char *name;
	int seconds;
} requests[MESSAGE_TYPE_COUNT] = {
	[MESSAGE_CREATE] = { "create", 5 * SLOW }, /* it may restore a snapshot */
	[MESSAGE_EXEC] = { "exec", SLOW },
	[MESSAGE_START] = { "start", SLOW },
	[MESSAGE_SIGNAL] = { "kill", PROMPT },
	[MESSAGE_SIGNAL_ALL] = { "kill", PROMPT },
	[MESSAGE_RESIZE] = { "resize", PROMPT },
	[MESSAGE_PAUSE] = { "pause", SLOW },
	[MESSAGE_RESUME] = { "resume", PROMPT },
	[MESSAGE_UPDATE] = { "update", PROMPT },
	[MESSAGE_PROCESSES] = { "ps", PROMPT },
	[MESSAGE_CHANGES] = { "diff", SLOW }, /* without progress */
	[MESSAGE_CHECKPOINT] = { "checkpoint", 2 * SLOW }, /* likewise */
	[MESSAGE_SHUTDOWN] = { "shut down", PROMPT },
	[MESSAGE_RESERVE] = { "join", PROMPT },
	[MESSAGE_ORIGIN] = { "checkpoint", PROMPT },
	[MESSAGE_DESTROY] = { "delete", 4 }, /* without MESSAGE_WORKING */
	[MESSAGE_ADOPT] = { "checkpoint", SLOW },
	[MESSAGE_POD] = { "form a pod", SLOW },
	[MESSAGE_CALL] = { "exec", SLOW },
	[MESSAGE_CALL_WATCH] = { "wait", PROMPT },
	[MESSAGE_CALL_SIGNAL] = { "kill", PROMPT },
	[MESSAGE_CALL_ATTACH] = { "attach", PROMPT },
	[MESSAGE_CALL_RECOVER] = { "restore", PROMPT },
	[MESSAGE_USER] = { "exec", SLOW },
	[MESSAGE_CALL_LIST] = { "list calls", PROMPT },
	[MESSAGE_ACCOUNT] = { "find a user", SLOW },
	[MESSAGE_GROUP_NAME] = { "find a group", SLOW },
	[MESSAGE_AMEND] = { "update", SLOW },
	[MESSAGE_RULES] = { "update", PROMPT },
	[MESSAGE_PUBLISH] = { "port", PROMPT },
};

const char *message_name(enum message_type type)
{
	return requests[type].name ?: "a request";
}

int64_t message_patience(enum message_type type)
{
	return (requests[type].seconds ?: SLOW) * NS_PER_SECOND;
}
