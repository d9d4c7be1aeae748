#include "protocol/relay.h"

#include <sys/socket.h>

#include "base/auto.h"

enum {
	CONGESTED_SIZE = 256 * KIB,
	/* More than the streams and lookups allowed can have outstanding. */
	QUEUED_MAX = 32 * MIB,
	MESSAGES_PER_TURN = 256,
};

_Static_assert(sizeof(struct relay_header) ==
		       sizeof(uint64_t) + 5 * sizeof(uint32_t) + 2 * sizeof(struct ip_endpoint),
	       "the header has padding");

struct queued_message {
	struct list link;
	int fd;
	size_t size;
	char bytes[];
};

static void queued_free(struct relay_channel *channel, struct queued_message *message)
{
	channel->queued -= sizeof(*message) + message->size;
	list_remove(&message->link);
	fd_close(&message->fd);
	free(message);
}

static void channel_break(struct relay_channel *channel)
{
	relay_channel_close(channel);
	channel->broken();
}

static void channel_flush(struct relay_channel *channel)
{
	list_for_each_safe(struct queued_message, message, &channel->queue, link) {
		int result = channel_send(channel->watch.fd, message->bytes, message->size,
					  &message->fd, message->fd >= 0, MSG_DONTWAIT);

		/* A peer that has gone is noticed when its last messages have been read. */
		if (result < 0 && result != -EPIPE && result != -ECONNRESET)
			break;
		queued_free(channel, message);
	}
	watch_change(&channel->watch, EPOLLIN | (channel->queued ? EPOLLOUT : 0));
}

/* Returns whether there may be another message. */
static bool channel_receive_one(struct relay_channel *channel)
{
	static char bytes[sizeof(struct relay_header) + RELAY_BODY_MAX];
	struct relay_message message = { .fds.count = 0 };
	ssize_t size = channel_receive(channel->watch.fd, bytes, sizeof(bytes), &message.fds,
				       MSG_DONTWAIT);

	if (size == -EAGAIN)
		return false;
	if (size == -ECONNRESET || size == -EMSGSIZE)
		return true;

	message.body = reader_of(bytes, (size_t)MAX(size, 0));
	if (reader_copy(&message.body, &message.header, sizeof(message.header)) &&
	    message.header.kind < RELAY_KIND_COUNT && channel->handlers[message.header.kind])
		channel->handlers[message.header.kind](&message);
	else
		channel_break(channel);
	channel_fds_close(&message.fds);
	return true;
}

void relay_channel_receive(struct relay_channel *channel)
{
	for (int i = 0; i < MESSAGES_PER_TURN && channel->watch.active; i++)
		if (!channel_receive_one(channel))
			break;
}

static void channel_ready(struct watch *watch, uint32_t events)
{
	struct relay_channel *channel = container_of(watch, struct relay_channel, watch);

	if (events & EPOLLOUT)
		channel_flush(channel);
	if (events & ~EPOLLOUT)
		relay_channel_receive(channel);
}

static void channel_overflowed(struct timer *timer)
{
	channel_break(container_of(timer, struct relay_channel, overflow));
}

int relay_channel_open(struct relay_channel *channel, int fd)
{
	int result = watch_add(&channel->watch, fd, EPOLLIN, channel_ready);

	list_init(&channel->queue);
	if (result < 0)
		close(fd);
	return result;
}

void relay_channel_close(struct relay_channel *channel)
{
	if (!channel->watch.active)
		return;
	list_for_each_safe(struct queued_message, message, &channel->queue, link)
		queued_free(channel, message);
	timer_cancel(&channel->overflow);
	watch_remove(&channel->watch);
	fd_close(&channel->watch.fd);
}

int relay_channel_send(struct relay_channel *channel, const struct relay_header *header,
		       const void *body, size_t size, int fd)
{
	AUTO(close) int passed = fd;
	struct queued_message *message = NULL;
	bool idle = !channel->queued;

	if (!channel->watch.active)
		return -EPIPE;
	if (channel->queued < QUEUED_MAX)
		message = malloc(sizeof(*message) + sizeof(*header) + size);
	if (!message) {
		timer_arm(&channel->overflow, 0, channel_overflowed);
		return -ENOBUFS;
	}

	message->fd = fd_take(&passed);
	message->size = sizeof(*header) + size;
	memcpy(message->bytes, header, sizeof(*header));
	if (size)
		memcpy(message->bytes + sizeof(*header), body, size);
	list_append(&channel->queue, &message->link);
	channel->queued += sizeof(*message) + message->size;
	if (idle)
		channel_flush(channel);
	return 0;
}

bool relay_channel_is_congested(const struct relay_channel *channel)
{
	return channel->queued > CONGESTED_SIZE;
}

int relay_watch_set(struct watch *watch, int fd, uint32_t events,
		    void (*ready)(struct watch *watch, uint32_t events))
{
	if (events)
		return watch->active ? watch_change(watch, events)
				     : watch_add(watch, fd, events, ready);
	watch_remove(watch);
	return 0;
}
