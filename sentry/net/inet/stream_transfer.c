/* TCP sockets: reading, writing and readiness. */
#include "net/inet/stream.h"
#include "vfs/async.h"

/* Makes the last byte that the twin has received the urgent one. Other links send it in line. */
static void mark_urgent(struct flow *flow)
{
	struct stream_socket *peer = flow->twin ? flow->twin->socket : NULL;

	if (!peer)
		return;
	peer->has_mark = peer->urgent_unread = true;
	peer->mark = flow->twin->receive.length - 1;
	ring_peek(&flow->twin->receive, peer->mark, &peer->urgent, 1);
	socket_wake(stream_base(peer), POLLPRI | POLLRDBAND);
	if (stream_base(peer)->file)
		file_async_urgent(stream_base(peer)->file);
}

/* Fast open connects, and so meets the gate, like any other; the data follows the handshake. */
static int open_for_send(struct socket *socket, struct message *message)
{
	if (!(message->flags & MSG_FASTOPEN) || message->address.size == 0 ||
	    stream_of(socket)->flow)
		return 0;
	message->flags &= ~MSG_FASTOPEN;
	return stream_connect(socket, message->task, &message->address,
			      message->flags & MSG_DONTWAIT);
}

static long send_some(struct stream_socket *self, struct message *message)
{
	struct flow *flow = self->flow;
	size_t backlog = flow_backlog(flow);
	size_t room = flow_send_room(flow);
	bool urgent = message->flags & MSG_OOB;

	flow->options.cork = (self->options.flow.cork || (message->flags & MSG_MORE)) && !urgent;

	/* A buffer that cannot grow is full too. */
	long moved = room ? flow_write(flow, message->task, message->data,
				       MIN(message->data->left, room))
			  : -ENOMEM;
	if (moved == -ENOMEM && backlog > 0) {
		flow->send_blocked = true;
		return -EAGAIN;
	}
	if (moved > 0 && urgent && message->data->left == 0)
		mark_urgent(flow);
	return moved;
}

long stream_send(struct socket *socket, struct message *message)
{
	struct stream_socket *self = stream_of(socket);
	int status = open_for_send(socket, message);

	if (status < 0)
		return status;
	if (socket->error)
		return socket_error_for(socket, message);
	if (stream_is_opening(self))
		return -EAGAIN;
	if (!stream_is_open(self) || (socket->shut & SOCKET_SHUT_SEND))
		return -EPIPE;
	if (message->data->left == 0)
		return 0;
	return send_some(self, message);
}

static long receive_urgent(struct stream_socket *self, struct message *message)
{
	if (!self->urgent_unread || stream_base(self)->options.oob_inline)
		return -EINVAL;
	self->urgent_unread = message->flags & MSG_PEEK;
	message->result_flags |= MSG_OOB;
	message->complete = true;
	return uio_copy_out(message->data, &self->urgent, 1);
}

static long receive_nothing(struct stream_socket *self, const struct message *message)
{
	struct socket *socket = stream_base(self);

	if (self->flow && self->flow->receive_ended)
		return 0;
	if (socket->error)
		return socket_error_for(socket, message);
	if (socket->shut & SOCKET_SHUT_RECEIVE)
		return 0;
	return self->flow ? -EAGAIN : -ENOTCONN;
}

static void consume(struct stream_socket *self, size_t size)
{
	if (self->has_mark && self->mark < size)
		self->has_mark = self->urgent_unread = false;
	self->mark -= size;
	flow_consume(self->flow, size);
}

/* A read stops before the urgent byte, and the next one steps over it unless it is in line. */
static size_t readable_run(struct stream_socket *self, struct message *message, size_t *offset)
{
	size_t length = flow_readable(self->flow);

	if (self->has_mark && self->mark > 0) {
		message->complete = true;
		length = self->mark;
	} else if (self->has_mark && !stream_base(self)->options.oob_inline) {
		++*offset;
	}
	return length - MIN(length, *offset);
}

long stream_receive(struct socket *socket, struct message *message)
{
	struct stream_socket *self = stream_of(socket);
	bool peek = message->flags & MSG_PEEK;
	size_t offset = peek ? message->moved : 0;

	if (message->flags & MSG_ERRQUEUE)
		return -EAGAIN;
	if (socket->listening)
		return -ENOTCONN;
	if (message->flags & MSG_OOB)
		return receive_urgent(self, message);

	size_t size = self->flow ? readable_run(self, message, &offset) : 0;
	if (size == 0)
		return receive_nothing(self, message);
	size = MIN(size, message->data->left);

	long moved = (long)size;
	if (size == 0 || (message->flags & MSG_TRUNC))
		uio_advance(message->data, size);
	else
		moved = ring_copy_out(&self->flow->receive, offset, size, message->data);
	if (moved > 0 && !peek)
		consume(self, offset + moved);
	return moved;
}

bool stream_at_mark(struct socket *socket)
{
	return stream_of(socket)->has_mark && stream_of(socket)->mark == 0;
}

unsigned stream_poll(struct socket *socket)
{
	struct stream_socket *self = stream_of(socket);
	struct flow *flow = self->flow;
	unsigned events = socket_poll_state(socket);

	if (socket->listening)
		return socket->arrival_count > 0 ? SOCKET_READABLE : 0;
	if (!flow)
		return events | POLLHUP | POLLOUT | POLLWRNORM;
	if (stream_is_opening(self))
		return events;

	size_t enough =
		MIN((size_t)socket->options.receive_low_water, flow_receive_capacity(flow) / 2) +
		(stream_at_mark(socket) && !socket->options.oob_inline);
	if (flow_readable(flow) >= enough)
		events |= SOCKET_READABLE;
	if (self->urgent_unread)
		events |= POLLPRI;
	if ((socket->shut & SOCKET_SHUT_SEND) || flow_is_writable(flow))
		events |= POLLOUT | POLLWRNORM;
	else
		flow->send_blocked = true;
	return events;
}
