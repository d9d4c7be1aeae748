/*
 * The relay link: each flow is a stream to the warden, and each datagram a message.
 *
 * A write goes into the stream at once, within the guest's call. Reads are made when the loop finds
 * the stream ready. protocol/relay.h tells how a stream ends.
 */
#include <sys/socket.h>

#include "base/auto.h"
#include "base/hash.h"
#include "kernel/audit.h"
#include "kernel/charge.h"
#include "kernel/cred.h"
#include "kernel/scope.h"
#include "kernel/task.h"
#include "net/egress/egress.h"
#include "net/netstack.h"

enum {
	/* A read makes room for twice what the last one got, so that quiet flows stay small. */
	READ_SIZE_MIN = 4 * KIB,
	READ_SIZE_MAX = 512 * KIB,
	/* The most that the warden can have left in a stream that it has reset. */
	LAST_WORDS_MAX = 4 * MIB,
	OFFERS_MAX = 1500,
};

/* While a listener's backlog is full, a connection is offered again at this pace. */
#define OFFER_PAUSE (20 * NS_PER_MS)

struct stream {
	struct hash_link by_id;
	uint64_t id;
	struct flow *flow; /* NULL while it is on offer */
	int fd; /* -1 while it connects */
	struct watch watch;
	struct timer timer;
	size_t read_size;
	bool full; /* the last write was cut short */
	bool hung_up; /* the warden has closed its end, and will say why */
	bool peer_ended; /* the stream holds the peer's last byte */
	bool received_all, sent_all;
	bool closing;
	struct relay_header offer;
	struct ip_endpoint dialled; /* by the peer that is on offer */
	unsigned offers;
};

static struct hash streams;
static uint64_t next_id;

static struct stream *stream_find(uint64_t id)
{
	hash_for_each_match(struct stream, stream, &streams, by_id, hash_number(id))
		if (stream->id == id)
			return stream;
	return NULL;
}

static struct stream *stream_new(uint64_t id)
{
	struct stream *stream =
		streams.count < RELAY_STREAMS_MAX ? charged_alloc(sizeof(*stream)) : NULL;

	if (!stream)
		return NULL;
	stream->id = id;
	stream->fd = -1;
	stream->read_size = READ_SIZE_MIN;
	hash_add(&streams, &stream->by_id, hash_number(id));
	return stream;
}

static void stream_free(struct stream *stream, int error)
{
	struct flow *flow = stream->flow;

	hash_remove(&streams, &stream->by_id);
	timer_cancel(&stream->timer);
	watch_remove(&stream->watch);
	fd_close(&stream->fd);
	charged_free(stream);
	if (flow)
		flow_detach(flow, error);
}

static int stream_tell(uint64_t id, enum relay_kind kind)
{
	return warden_tell(&(struct relay_header){ .kind = kind, .id = id }, NULL, 0);
}

static void stream_reset(struct stream *stream, int error)
{
	stream_tell(stream->id, RELAY_RESET);
	stream_free(stream, error);
}

static void stream_push(struct stream *stream)
{
	struct flow *flow = stream->flow;
	size_t size = flow_sendable(flow);
	struct iovec spans[RING_SPANS];
	struct msghdr message = { .msg_iov = spans };

	stream->full = false;
	if (!size)
		return;
	message.msg_iovlen = (size_t)ring_spans(&flow->send, 0, size, spans);

	ssize_t sent = sendmsg(stream->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
	stream->full = sent < 0 ? errno != EPIPE && errno != ECONNRESET : (size_t)sent < size;
	if (sent > 0)
		flow_sent(flow, (size_t)sent);
}

/* Reads once. Returns the count, 0 if the stream is empty, or an error that must reset it. */
static ssize_t stream_read(struct stream *stream, size_t most)
{
	struct ring *ring = &stream->flow->receive;
	size_t size = MIN(most, stream->read_size);
	struct iovec spans[RING_SPANS];
	struct msghdr message = { .msg_iov = spans };

	if (ring_reserve_for(ring, size, charged_payer(stream->flow)) < 0)
		return -ENOBUFS;
	message.msg_iovlen = (size_t)ring_spans(ring, ring->length, size, spans);

	ssize_t got = recvmsg(stream->fd, &message, MSG_DONTWAIT);
	if (got <= 0) {
		stream->hung_up = got == 0 || errno != EAGAIN;
		return 0;
	}
	stream->read_size = MAX(READ_SIZE_MIN, MIN(2 * (size_t)got, READ_SIZE_MAX));
	return flow_received(stream->flow, (size_t)got) ? got : -ECONNRESET;
}

static int stream_pull(struct stream *stream)
{
	struct flow *flow = stream->flow;

	while (!stream->received_all && (stream->closing || flow_receive_room(flow))) {
		size_t asked = MIN(stream->read_size, MAX(flow_receive_room(flow), 1));
		ssize_t got = stream_read(stream, asked);

		if (got < 0)
			return (int)got;
		if (!stream->peer_ended && (size_t)got < asked)
			break;
		if (!got) {
			stream->received_all = true;
			flow_receive_end(flow);
		}
	}
	return 0;
}

static void stream_ready(struct watch *watch, uint32_t events);

static void stream_abandoned(struct timer *timer)
{
	stream_reset(container_of(timer, struct stream, timer), -ETIMEDOUT);
}

/* Ends what has ended, and waits for the rest. May free the stream. */
static void stream_settle(struct stream *stream, int error)
{
	struct flow *flow = stream->flow;
	bool reads = !stream->peer_ended && !stream->hung_up &&
		     (stream->closing || flow_receive_room(flow));
	uint32_t events = (reads ? EPOLLIN : 0) | (stream->full ? EPOLLOUT : 0);

	if (!error && stream->closing && !flow_sendable(flow)) {
		stream_tell(stream->id, RELAY_CLOSE);
		stream_free(stream, 0);
		return;
	}
	if (!error && !stream->sent_all && flow_send_done(flow)) {
		stream->sent_all = true;
		error = stream_tell(stream->id, RELAY_END);
	}
	if (!error)
		error = relay_watch_set(&stream->watch, stream->fd, events, stream_ready);

	if (error)
		stream_reset(stream, error);
	else if (stream->sent_all && stream->received_all)
		stream_free(stream, 0);
	else if (stream->closing)
		timer_arm(&stream->timer, clock_now() + RELAY_ORPHAN_PATIENCE, stream_abandoned);
}

static void stream_ready(struct watch *watch, uint32_t events)
{
	struct stream *stream = container_of(watch, struct stream, watch);

	if (stream->full && events & ~EPOLLIN)
		stream_push(stream);
	stream_settle(stream, events & ~EPOLLOUT ? stream_pull(stream) : 0);
}

static void stream_transmit(struct flow *flow)
{
	struct stream *stream = flow->link_state;

	if (stream->fd < 0)
		return;
	if (!stream->full)
		stream_push(stream);
	stream_settle(stream, 0);
}

static void stream_drained(struct flow *flow)
{
	struct stream *stream = flow->link_state;

	if (stream->fd >= 0)
		stream_settle(stream, stream->peer_ended ? stream_pull(stream) : 0);
}

static void stream_close(struct flow *flow, bool reset)
{
	struct stream *stream = flow->link_state;

	stream->closing = true;
	if (reset || stream->fd < 0)
		stream_reset(stream, 0);
	else
		stream_transmit(flow);
}

static const struct flow_ops stream_ops = {
	.transmit = stream_transmit,
	.drained = stream_drained,
	.close = stream_close,
};

static struct relay_owner owner_of(const struct task *task)
{
	return (struct relay_owner){ task->cred->fsuid, task->cred->fsgid };
}

static int relay_link_connect(struct flow *flow, struct task *task)
{
	const struct relay_header header = {
		.kind = RELAY_CONNECT,
		.id = next_id,
		.peer = flow->remote,
		.owner = owner_of(task),
		.value = task->process->scope->predates_broker,
	};
	AUTO(buffer_fini) struct buffer body = { .limit = RELAY_BODY_MAX };

	egress_describe_flow(flow, &body);

	struct stream *stream = body.failed ? NULL : stream_new(next_id);

	if (!stream && streams.count >= RELAY_STREAMS_MAX)
		audit_task_limit(task, "connections", RELAY_STREAMS_MAX);
	if (!stream)
		return -ENOBUFS;
	next_id += 2;
	if (warden_tell(&header, body.data, body.size) < 0) {
		stream_free(stream, 0);
		return -ENETDOWN;
	}
	stream->flow = flow;
	flow->ops = &stream_ops;
	flow->link_state = stream;
	return 0;
}

void relay_on_request_refused(struct relay_message *message)
{
	const struct stream *stream = stream_find(message->header.id);
	const char *subject = reader_string(&message->body);
	const char *advice = reader_string(&message->body);

	if (stream && stream->flow)
		egress_tally_request(stream->flow, subject, message->header.value, advice);
}

void relay_on_connected(struct relay_message *message)
{
	struct stream *stream = stream_find(message->header.id);

	if (!stream)
		return;
	if (!message->fds.count) {
		stream_reset(stream, -ENOBUFS);
		return;
	}
	stream->fd = fd_take(&message->fds.fds[0]);
	egress_flow_answered(stream->flow);
	flow_established(stream->flow);
	stream = stream_find(message->header.id);
	if (stream)
		stream_transmit(stream->flow);
}

static int stream_accept_at(struct stream *stream, const struct ip_address *address)
{
	struct ip_endpoint local = { *address, stream->offer.guest.port };
	struct ip_endpoint remote = stream->offer.peer;

	if (ip_is_v4(address) != ip_is_v4(&remote.address))
		remote.address = *address;

	int result = link_accept(&relay_link, &local, &remote, &stream_ops, stream, &stream->flow);
	if (result == 0)
		stream->flow->dialled = stream->dialled;
	return result;
}

/* A published port leads to the guest's, on whichever address it listens. */
static int stream_accept_published(struct stream *stream)
{
	static const struct ip_address anywhere = IPV4_ADDRESS(192, 0, 2, 1);
	struct ip_address addresses[] = { ipv4_loopback, ipv4_loopback, ipv6_loopback };
	int result = -ECONNREFUSED;

	netstack_source_for(&anywhere, &addresses[ip_is_loopback(&stream->offer.peer.address)]);
	for (size_t i = 0; i < ARRAY_SIZE(addresses) && result == -ECONNREFUSED; i++)
		result = stream_accept_at(stream, &addresses[i]);
	return result;
}

static void stream_offer(struct timer *timer)
{
	struct stream *stream = container_of(timer, struct stream, timer);
	int result = stream->offer.value ? stream_accept_published(stream)
					 : stream_accept_at(stream, &stream->offer.guest.address);

	if (result == -EAGAIN && ++stream->offers < OFFERS_MAX)
		timer_arm(timer, clock_now() + OFFER_PAUSE, stream_offer);
	else if (result < 0)
		stream_reset(stream, result);
	else
		stream_settle(stream, stream_pull(stream));
}

void relay_on_accepted(struct relay_message *message)
{
	struct stream *stream = message->fds.count ? stream_new(message->header.id) : NULL;

	if (!stream) {
		stream_tell(message->header.id, RELAY_RESET);
		return;
	}
	stream->fd = fd_take(&message->fds.fds[0]);
	stream->offer = message->header;
	reader_copy(&message->body, &stream->dialled, sizeof(stream->dialled));
	stream_offer(&stream->timer);
}

void relay_on_ended(struct relay_message *message)
{
	struct stream *stream = stream_find(message->header.id);

	if (!stream)
		return;
	stream->peer_ended = true;
	if (stream->flow)
		stream_settle(stream, stream_pull(stream));
}

/* As on Linux, what arrived before a reset can still be read, and so can the end of it. */
static void stream_salvage(struct stream *stream)
{
	ssize_t got = 1;

	while (got > 0 && stream->flow->receive.length < LAST_WORDS_MAX)
		got = stream_read(stream, READ_SIZE_MAX);
	if (got == 0 && stream->peer_ended)
		flow_receive_end(stream->flow);
}

void relay_on_was_reset(struct relay_message *message)
{
	struct stream *stream = stream_find(message->header.id);

	if (!stream)
		return;
	if (stream->flow && stream->fd >= 0)
		stream_salvage(stream);
	else if (stream->flow)
		egress_flow_answered(stream->flow);
	stream_free(stream, message->header.value);
}

void relay_link_fail(void)
{
	hash_for_each(struct stream, stream, &streams, by_id)
		stream_free(stream, -ENETDOWN);
}

static int relay_link_send(const struct datagram *datagram, struct task *task)
{
	const struct relay_header header = {
		.kind = RELAY_DATAGRAM,
		.protocol = (uint32_t)datagram->protocol,
		.guest = datagram->source,
		.peer = datagram->destination,
		.owner = owner_of(task),
	};

	if (datagram->size > RELAY_BODY_MAX)
		return -EMSGSIZE;
	if (relay_channel_is_congested(&egress.channel))
		return 0;
	return warden_tell(&header, datagram->data, datagram->size) < 0 ? -ENETDOWN : 0;
}

void relay_on_arrival(struct relay_message *message)
{
	link_deliver(&(struct datagram){ .protocol = (int)message->header.protocol,
					 .source = message->header.peer,
					 .destination = message->header.guest,
					 .data = message->body.next,
					 .size = message->body.left });
}

void relay_on_bounce(struct relay_message *message)
{
	link_bounce(&(struct datagram){ .protocol = (int)message->header.protocol,
					.source = message->header.guest,
					.destination = message->header.peer },
		    message->header.value);
}

const struct link relay_link = {
	.name = "relay",
	.connect = relay_link_connect,
	.send = relay_link_send,
};
