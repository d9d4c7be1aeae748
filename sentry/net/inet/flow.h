/* A flow is one TCP connection, seen from where a guest's socket meets a link.
 *
 * The socket puts bytes in `send` and takes them from `receive`; the link does the opposite. Each
 * side tells the other after it has acted: the socket through `flow_ops`, the link through the
 * functions below. Neither may suspend. A link may call these functions from inside its own
 * operations.
 *
 * The two sides let go separately, and the flow is freed when both have. So a link can go on
 * delivering what was written after the guest has closed its socket. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/ip.h"
#include "base/list.h"
#include "base/timer.h"
#include "kernel/ring.h"

/* How long a corked socket may hold data back. */
#define FLOW_CORK_TIME (200 * NS_PER_MS)

struct flow;
struct link;
struct tcp_info;
struct stream_socket;

struct flow_ops {
	/* There is more to send, or the end of it: see flow_sendable() and flow_send_done(). */
	void (*transmit)(struct flow *flow);

	/* The guest has read, so flow_receive_room() has grown. May be NULL. */
	void (*drained)(struct flow *flow);

	/* The socket has gone. With `reset`, drop the connection now. Otherwise deliver what is
	 * left, then the end of the stream. Either way, call flow_detach(), now or later. */
	void (*close)(struct flow *flow, bool reset);

	/* `options` have changed. May be NULL. */
	void (*configure)(struct flow *flow);

	/* How many of the sendable bytes have never left. NULL: all of them. */
	size_t (*unsent)(const struct flow *flow);

	/* Fills in what the link knows for TCP_INFO. May be NULL. */
	void (*describe)(const struct flow *flow, struct tcp_info *info);
};

/* The socket options that a link may care about. Times are in seconds unless they say so. */
struct flow_options {
	int no_delay, cork, keepalive;
	int keepalive_idle, keepalive_interval, keepalive_count;
	int syn_retries;
	int user_timeout_ms;
	int max_segment;
};

struct flow {
	struct ip_endpoint local, remote;
	const struct link *link;
	bool inbound; /* the peer opened it */
	struct ip_endpoint dialled; /* by that peer, before NAT; its port is 0 if that is unknown */
	struct flow_options options;

	struct ring send, receive;
	uint64_t bytes_sent, bytes_received;

	/* The link's. `ops` is NULL before it attaches and after it has detached. */
	const struct flow_ops *ops;
	void *link_state;

	/* The gate's. While `inspected` is set, only the first `cleared` bytes of `send` may leave,
	 * and the gate is asked after each write. Sending lowers `cleared`. */
	void *gate_state;
	bool inspected;
	size_t cleared;

	/* The rest belongs to the socket layer. */
	struct stream_socket *socket;
	struct flow *twin; /* the other end on loopback, into whose `receive` we write directly */
	struct list member;
	size_t send_limit, receive_limit;
	size_t unsent_limit; /* no more is taken while this much has yet to leave */
	size_t withheld; /* the last bytes of `receive`, which the twin has corked */
	struct timer uncork;
	unsigned holds;
	bool gated; /* the gate knows of it */
	bool established;
	bool send_shut;
	bool send_blocked; /* a writer wants to hear of room */
	bool receive_ended;
};

/* The connection is made. */
void flow_established(struct flow *flow);

/* How many bytes at the start of `send` may leave. */
static inline size_t flow_sendable(const struct flow *flow)
{
	return flow->inspected ? flow->cleared : flow->send.length;
}

/* Drops `size` delivered bytes from `send`, and wakes writers. */
void flow_sent(struct flow *flow, size_t size);

/* Wakes a writer that waits for room, if there is enough now. */
void flow_offer_room(struct flow *flow);

/* Whether the stream ends after the bytes that are sendable now. */
static inline bool flow_send_shut(const struct flow *flow)
{
	return flow->send_shut;
}

/* Whether the guest has shut its side and everything has left: time to pass the end on. */
static inline bool flow_send_done(const struct flow *flow)
{
	return flow->send_shut && flow_sendable(flow) == 0;
}

/* How many more bytes `receive` should take. Stop reading the peer at 0, until `drained`. */
size_t flow_receive_room(const struct flow *flow);

/* Commits `size` bytes that the link has put after the end of `receive` (see ring_reserve()), and
 * wakes readers. Returns false if nobody will read them: the link should then reset the peer. */
bool flow_received(struct flow *flow, size_t size);

/* The peer will send no more. */
void flow_receive_end(struct flow *flow);

/* The link is finished with the flow, and must not touch it again. `error` is 0 after an orderly
 * close of both directions, or what the guest should see, such as -ECONNREFUSED or -ECONNRESET. */
void flow_detach(struct flow *flow, int error);

/* For the gate: resets the connection, and fails the guest's next call with `error`. */
void flow_abort(struct flow *flow, int error);
