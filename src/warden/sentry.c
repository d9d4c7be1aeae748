#include "warden/sentry.h"

#include "base/auto.h"
#include "base/fiber.h"
#include "base/list.h"
#include "base/loop.h"
#include "host/child.h"
#include "protocol/status.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/socket.h>

#define SHUTDOWN_MAX (3 * NS_PER_SECOND)

struct call {
	struct list link;
	uint32_t ticket;
	struct fiber *fiber;
	struct message *reply;
	bool answered;
};

static struct {
	pid_t pid; /* 0 once reaped */
	int status;
	struct watch channel; /* active while the sentry is heard */
	struct list calls;
	uint32_t last_ticket, last_answered;
	const struct sentry_events *events;
} sentry;

void sentry_kill(void)
{
	if (sentry.pid > 0)
		kill(sentry.pid, SIGKILL);
}

int sentry_reap(void)
{
	sentry_kill();
	if (sentry.pid > 0)
		sentry.status = child_reap(sentry.pid);
	sentry.pid = 0;
	return sentry.status;
}

int sentry_open_pidfd(void)
{
	int pidfd = pidfd_open(sentry.pid, 0);

	return pidfd < 0 ? -errno : pidfd;
}

int sentry_open_root(void)
{
	char path[sizeof("/proc/-2147483648/root")];

	snprintf(path, sizeof(path), "/proc/%d/root", sentry.pid);

	int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return root < 0 ? -errno : root;
}

static void sentry_lose(bool misbehaved)
{
	watch_remove(&sentry.channel);
	sentry_kill();
	list_for_each(struct call, call, &sentry.calls, link)
		fiber_wake(call->fiber);
	sentry.events->lost(misbehaved);
}

/* An answer that nobody waits for any more is dropped. */
static bool take_reply(struct message *reply)
{
	sentry.last_answered = MAX(sentry.last_answered, reply->header.ticket);
	list_for_each(struct call, call, &sentry.calls, link) {
		if (call->ticket != reply->header.ticket || call->answered)
			continue;
		*call->reply = *reply;
		*reply = (struct message){ 0 };
		call->answered = true;
		fiber_wake(call->fiber);
		return true;
	}
	return reply->header.ticket <= sentry.last_ticket;
}

static bool take_message(struct message *message)
{
	const struct message_header *header = &message->header;

	if (message->passed.count)
		return false;
	if (header->type == MESSAGE_REPLY)
		return take_reply(message);
	if (header->type == MESSAGE_LIMIT)
		return sentry.events->limited(header->run, header->value);
	if (header->type == MESSAGE_ZYGOTE_LOST) {
		sentry.events->zygote_lost();
		return true;
	}
	if (header->type == MESSAGE_HELD)
		return header->value >= 0 && sentry.events->holds(header->run, header->value * KIB);
	return header->type == MESSAGE_EXITED && header->value >= 0 &&
	       header->value <= STATUS_MAX &&
	       sentry.events->exited(header->run, header->value, message_reader(message));
}

static void channel_ready(struct watch *watch, UNUSED uint32_t events)
{
	AUTO(message_release) struct message message = { 0 };
	int result = message_receive(watch->fd, &message, MSG_DONTWAIT);

	if (result == -ECONNRESET)
		sentry_lose(false);
	else if (result != -EAGAIN && (result < 0 || !take_message(&message)))
		sentry_lose(true);
}

int sentry_adopt(pid_t pid, int channel, const struct sentry_events *events)
{
	sentry.pid = pid;
	sentry.events = events;
	list_init(&sentry.calls);
	return watch_add(&sentry.channel, channel, EPOLLIN, channel_ready);
}

uint32_t sentry_post(struct message *request)
{
	request->header.ticket = ++sentry.last_ticket;
	if (sentry.channel.active)
		message_send(sentry.channel.fd, request, MSG_DONTWAIT);
	return request->header.ticket;
}

uint32_t sentry_tell(enum message_type type, uint32_t run, int value)
{
	return sentry_post(&(struct message){ .header = { type, 0, run, value } });
}

bool sentry_has_heard(uint32_t ticket)
{
	return ticket <= sentry.last_answered;
}

static int await_answer(struct call *call, int64_t deadline)
{
	bool in_time = true;

	list_append(&sentry.calls, &call->link);
	while (!call->answered && sentry.channel.active && in_time)
		in_time = fiber_suspend_until(deadline);
	list_remove(&call->link);
	if (call->answered)
		return 0;
	return in_time ? -ESRCH : -ETIMEDOUT;
}

int sentry_call(struct message *request, struct message *reply, int64_t deadline,
		struct error *error)
{
	AUTO(message_release) struct message unwanted = { 0 };
	struct call call = { .ticket = ++sentry.last_ticket,
			     .fiber = fiber_current(),
			     .reply = reply ?: &unwanted };
	int64_t patience = deadline - clock_now();
	int result = -ESRCH;

	request->header.ticket = call.ticket;
	if (sentry.channel.active)
		result = message_send(sentry.channel.fd, request, MSG_DONTWAIT);
	/* A pipe among them must reach its end when the sentry closes it. */
	channel_fds_close(&request->passed);
	result = result ?: await_answer(&call, deadline);
	if (result == -ESRCH || result == -EPIPE)
		return error_raise(error, ERROR_NOT_RUNNING, "container not running");
	if (result == -ETIMEDOUT)
		return error_raise(
			error, ERROR_NO_ANSWER, "the sentry does not answer \"%s\" within %.0fs",
			message_name(request->header.type), (double)patience / NS_PER_SECOND);
	if (result < 0)
		return error_wrap(error, result, "the sentry does not take \"%s\"",
				  message_name(request->header.type));
	return message_result(call.reply, error);
}

uint64_t sentry_count_unsent(void)
{
	struct message request = { .header.type = MESSAGE_SHUTDOWN };
	AUTO(message_release) struct message reply = { 0 };
	uint64_t unsent = 0;

	if (sentry_call(&request, &reply, clock_now() + SHUTDOWN_MAX, &(struct error){ 0 }) < 0)
		return 0;

	struct reader body = message_reader(&reply);

	return reader_copy(&body, &unsent, sizeof(unsent)) ? unsent : 0;
}

void sentry_terminate(void)
{
	if (sentry.pid > 0)
		kill(sentry.pid, SIGTERM);
}
