/* TCP sockets, shared by the files that make them up.
 *
 *	stream.c		listening, connecting and closing
 *	stream_transfer.c	reading, writing and readiness
 *	stream_option.c		the options at SOL_TCP
 *	stream_snapshot.c	saving and loading
 *	flow.c			the meeting of a socket and a link
 *	loopback.c		the link between two of our own sockets
 *
 * None of them knows a TCP segment: that is the packet link's business, or the host's. */
#pragma once

#include "net/inet/inet.h"

struct stream_options {
	struct flow_options flow;
	int unsent_low_water;

	/* Hints that we keep and report, and that change nothing a guest can rely on. */
	int quick_ack, defer_accept, fast_open, fast_open_connect, linger2, window_clamp;
};

struct stream_socket {
	struct inet_socket inet;
	struct stream_options options;
	struct flow *flow; /* from connect() or arrival, until close or disconnect */
	bool connecting; /* connect() has not yet reported how it went */

	/* Loopback flows that found the backlog full, by `member`. */
	struct list callers;

	/* The urgent byte (MSG_OOB), which stays in the stream at `mark`. */
	bool has_mark, urgent_unread;
	size_t mark;
	uint8_t urgent;
};

static inline struct stream_socket *stream_of(struct socket *socket)
{
	return container_of(socket, struct stream_socket, inet.socket);
}

static inline struct socket *stream_base(struct stream_socket *self)
{
	return &self->inet.socket;
}

/* Whether a connection is being made, or has been made and not yet ended. */
static inline bool stream_is_opening(const struct stream_socket *self)
{
	return self->flow && self->flow->ops && !self->flow->established;
}

static inline bool stream_is_open(const struct stream_socket *self)
{
	return self->flow && self->flow->ops && self->flow->established;
}

SUSPENDS int stream_connect(struct socket *socket, struct task *task,
			    const struct socket_address *address, bool nonblock);
SUSPENDS long stream_send(struct socket *socket, struct message *message);
long stream_receive(struct socket *socket, struct message *message);
unsigned stream_poll(struct socket *socket);
bool stream_at_mark(struct socket *socket);

/* TCP_ESTABLISHED or one of its kin. */
int stream_state(struct stream_socket *self);

void stream_visit(struct socket *socket, struct snapshot *snapshot);
void stream_options_snapshot(struct snapshot *snapshot, struct stream_options *options);
void stream_options_init(struct stream_options *options);
void stream_configure(struct socket *socket);
int stream_set_option(struct socket *socket, struct task *task, int level, int name,
		      struct reader value);
int stream_get_option(struct socket *socket, struct task *task, int level, int name,
		      struct buffer *value);

/* Gives the socket a flow between its endpoints, with no link yet. NULL when memory is short. */
struct flow *flow_new(struct stream_socket *socket);

/* Counts the link's hold on a flow whose `ops` are about to be set. */
static inline void flow_hold(struct flow *flow)
{
	flow->holds++;
}

void flow_release(struct flow *flow);

/* The socket lets go. */
void flow_close(struct flow *flow, bool reset);

/* Bytes that have been written and not yet delivered, and how many more may be. */
size_t flow_backlog(const struct flow *flow);
size_t flow_send_room(const struct flow *flow);
bool flow_is_writable(const struct flow *flow);

/* Takes `size` bytes and passes them on. Returns the count, or an error. */
long flow_write(struct flow *flow, struct task *task, struct uio *data, size_t size);

static inline size_t flow_readable(const struct flow *flow)
{
	return flow->receive.length - flow->withheld;
}

/* How much `receive` may hold now. */
size_t flow_receive_capacity(const struct flow *flow);

/* Lets the guest read what the twin had corked. */
void flow_uncork(struct flow *flow);

/* Drops bytes that the guest has read. */
void flow_consume(struct flow *flow, size_t size);

extern const struct link loopback_link;

/* Makes a loaded flow a loopback one. */
void loopback_adopt(struct flow *flow);

/* Completes the connections that wait on a listener, as far as it has room; or refuses them, if
 * it no longer listens. */
void loopback_admit(struct stream_socket *listener);
