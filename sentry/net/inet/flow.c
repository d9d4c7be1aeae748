#include "net/inet/flow.h"

#include "kernel/charge.h"
#include "net/inet/stream.h"
#include "net/netstack.h"

/* What a buffer may hold once all of them together hold too much. */
#define CROWDED_LIMIT (64 * KIB)

/* The two buffers of a loopback connection are one ring, which stays within the cache. */
#define LOOPBACK_CAPACITY_MAX (2 * MIB)

/* A cork holds back less than this. */
#define LOOPBACK_SEGMENT (32 * KIB)

/* The gate may hold bytes back until it has seen more, however small the buffer. */
#define INSPECTION_ROOM (256 * KIB)

/* As on Linux, a write may pass the limit on unsent bytes by one large segment. */
#define UNSENT_STEP (64 * KIB)

/* A socket is writable while this share of its buffer is free. */
#define WRITABLE_SHARE 3

/* Flows whose sockets have gone, by `member`. */
static struct list orphans = LIST_INIT(orphans);

struct flow *flow_new(struct stream_socket *socket)
{
	struct flow *flow = charged_alloc(sizeof(*flow));

	if (!flow)
		return NULL;
	flow->local = socket->inet.local;
	flow->remote = socket->inet.remote;
	flow->socket = socket;
	flow->holds = 1;
	socket->flow = flow;
	stream_configure(stream_base(socket));
	return flow;
}

void flow_release(struct flow *flow)
{
	if (--flow->holds > 0)
		return;
	if (flow->gated && installed_gate->flow_ended)
		installed_gate->flow_ended(flow);
	list_remove(&flow->member);
	timer_cancel(&flow->uncork);
	ring_fini(&flow->send);
	ring_fini(&flow->receive);
	charged_free(flow);
}

void flow_close(struct flow *flow, bool reset)
{
	flow->socket->flow = NULL;
	flow->socket = NULL;
	flow->send_shut = true;
	list_remove(&flow->member);
	list_append(&orphans, &flow->member);
	if (flow->ops)
		flow->ops->close(flow, reset);
	flow_release(flow);
}

uint64_t netstack_count_unsent(void)
{
	uint64_t unsent = link_count_held();

	list_for_each(struct flow, flow, &orphans, member)
		unsent += flow_sendable(flow);
	return unsent;
}

static void wake(struct flow *flow, unsigned events)
{
	if (flow->socket)
		socket_wake(stream_base(flow->socket), events);
}

void flow_established(struct flow *flow)
{
	flow->established = true;
	wake(flow, SOCKET_WRITABLE);
}

static size_t within_means(size_t limit)
{
	return rings_are_crowded() ? MIN(limit, CROWDED_LIMIT) : limit;
}

size_t flow_backlog(const struct flow *flow)
{
	return flow->twin ? flow->twin->receive.length : flow->send.length;
}

static size_t flow_send_capacity(const struct flow *flow)
{
	if (flow->twin)
		return within_means(
			MIN(flow->send_limit + flow->twin->receive_limit, LOOPBACK_CAPACITY_MAX));
	return within_means(flow->send_limit) + (flow->inspected ? INSPECTION_ROOM : 0);
}

/* On loopback, what the twin's own buffer has room for counts as sent. */
static size_t flow_unsent(const struct flow *flow)
{
	if (flow->twin)
		return flow->twin->receive.length -
		       MIN(flow->twin->receive.length, flow->twin->receive_limit);
	return flow->ops && flow->ops->unsent ? flow->ops->unsent(flow) : flow_sendable(flow);
}

size_t flow_send_room(const struct flow *flow)
{
	size_t backlog = flow_backlog(flow);
	size_t unsent = flow_unsent(flow);

	if (unsent >= flow->unsent_limit)
		return 0;
	return MIN(MAX(flow_send_capacity(flow), backlog) - backlog,
		   MAX(flow->unsent_limit - unsent, UNSENT_STEP));
}

bool flow_is_writable(const struct flow *flow)
{
	size_t capacity = flow_send_capacity(flow);

	return flow_backlog(flow) <= capacity - capacity / WRITABLE_SHARE &&
	       2 * flow_unsent(flow) < flow->unsent_limit;
}

void flow_offer_room(struct flow *flow)
{
	if (flow->send_blocked && flow_is_writable(flow)) {
		flow->send_blocked = false;
		wake(flow, SOCKET_WRITABLE);
	}
}

void flow_sent(struct flow *flow, size_t size)
{
	ring_consume(&flow->send, size);
	flow->cleared -= MIN(flow->cleared, size);
	flow->bytes_sent += size;
	flow_offer_room(flow);
}

void flow_uncork(struct flow *flow)
{
	flow->withheld = 0;
	timer_cancel(&flow->uncork);
	wake(flow, SOCKET_READABLE);
}

static void uncork_fired(struct timer *timer)
{
	flow_uncork(container_of(timer, struct flow, uncork));
}

static void tell_twin(struct flow *flow, size_t size)
{
	struct flow *twin = flow->twin;

	twin->withheld += size;
	if (!flow->options.cork ||
	    twin->withheld >= MIN(LOOPBACK_SEGMENT, flow_send_capacity(flow) / 2))
		flow_uncork(twin);
	else if (!twin->uncork.armed)
		timer_arm(&twin->uncork, clock_now() + FLOW_CORK_TIME, uncork_fired);
}

/* As on Linux, a socket that is shut both ways is as good as closed to its peer. */
static bool has_reader(const struct flow *flow)
{
	return flow->socket && stream_base(flow->socket)->shut != SOCKET_SHUT_BOTH;
}

long flow_write(struct flow *flow, struct task *task, struct uio *data, size_t size)
{
	bool direct = flow->twin && has_reader(flow->twin);
	long moved = ring_fill(direct ? &flow->twin->receive : &flow->send, data, size);

	if (moved <= 0)
		return moved;
	if (direct) {
		tell_twin(flow, moved);
		return moved;
	}

	int status = flow->inspected ? installed_gate->inspect(flow, task) : 0;
	if (status < 0) {
		flow_abort(flow, -ECONNRESET);
		return status;
	}
	if (flow->ops)
		flow->ops->transmit(flow);
	return moved;
}

size_t flow_receive_capacity(const struct flow *flow)
{
	return within_means(flow->receive_limit);
}

size_t flow_receive_room(const struct flow *flow)
{
	size_t limit = flow_receive_capacity(flow);

	return limit - MIN(limit, flow->receive.length);
}

bool flow_received(struct flow *flow, size_t size)
{
	if (!has_reader(flow))
		return false;
	ring_commit(&flow->receive, size);
	flow->bytes_received += size;
	wake(flow, SOCKET_READABLE);
	return true;
}

void flow_consume(struct flow *flow, size_t size)
{
	ring_consume(&flow->receive, size);
	if (flow->ops && flow->ops->drained)
		flow->ops->drained(flow);
}

void flow_receive_end(struct flow *flow)
{
	flow->receive_ended = true;
	flow->withheld = 0;
	if (flow->socket)
		stream_base(flow->socket)->shut |= SOCKET_SHUT_RECEIVE;
	wake(flow, SOCKET_READABLE | POLLRDHUP | POLLHUP);
}

void flow_detach(struct flow *flow, int error)
{
	flow->ops = NULL;
	flow->link_state = NULL;
	flow->cleared = flow->withheld = 0;
	ring_fini(&flow->send);
	if (flow->socket) {
		struct socket *socket = stream_base(flow->socket);

		/* The peer had finished, so only a writer has cause to complain. */
		if (error == -ECONNRESET && flow->receive_ended && !flow->send_shut)
			error = -EPIPE;
		socket->error = socket->error ?: error;
		socket->shut = SOCKET_SHUT_BOTH;
		socket_wake(socket, WAIT_ANY);
	}
	flow_release(flow);
}

void flow_abort(struct flow *flow, int error)
{
	flow_hold(flow);
	if (flow->socket) {
		stream_base(flow->socket)->error = error;
		stream_base(flow->socket)->shut = SOCKET_SHUT_BOTH;
	}
	wake(flow, WAIT_ANY);
	if (flow->ops)
		flow->ops->close(flow, true);
	flow_release(flow);
}
