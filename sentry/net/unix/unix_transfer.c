/* UNIX sockets: moving data. A send makes a parcel on the receiver's queue, for which the sender
 * pays until it has been read. */
#include "net/socket/control.h"
#include "net/socket/parcel.h"
#include "net/socket/rights.h"
#include "net/tunable.h"
#include "net/unix/unix.h"

/* Linux keeps this much of a buffer back from the largest datagram. */
#define DATAGRAM_MARGIN 32

/* How many pieces of a stream one copy gathers. */
#define GATHER_MAX 32

static bool is_full(const struct unix_socket *receiver, const struct unix_socket *sender)
{
	return receiver->peer != sender && receiver->socket.parcel_count > tunables.unix_queue_max;
}

static long post(struct unix_socket *self, struct unix_socket *receiver, struct message *message,
		 size_t size)
{
	const struct task *task = message->task;
	struct parcel *parcel;

	if (self->socket.sent_cost >= socket_send_buffer(&self->socket))
		return -EAGAIN;

	/* Short of memory, a sender waits for what it has sent already to be read. */
	int status = parcel_fill(message->data, size, &parcel);
	if (status == -ENOBUFS && self->socket.sent_cost > 0)
		return -EAGAIN;
	if (status < 0)
		return status;
	parcel->source = self->name;
	parcel->rights = TAKE(message->rights);
	parcel->identity = message->identity;
	if (!parcel->identity.pid)
		parcel->identity =
			(struct identity){ task->process->pid, task->cred->uid, task->cred->gid };
	pid_get(parcel->identity.pid);
	parcel_set_payer(parcel, &self->socket);
	parcel_deliver(&receiver->socket, parcel);
	return (long)size;
}

static long send_stream(struct unix_socket *self, struct message *message)
{
	size_t size = MIN(message->data->left, socket_send_buffer(&self->socket) / 2);

	if (message->address.size > 0)
		return self->peer ? -EISCONN : -EOPNOTSUPP;
	if (!self->peer)
		return -ENOTCONN;
	if (self->socket.shut & SOCKET_SHUT_SEND)
		return -EPIPE;
	if (message->rights && self->peer->is_hosts)
		return -EPERM;
	return size == 0 ? 0 : post(self, self->peer, message, size);
}

static int find_receiver(struct unix_socket *self, struct message *message,
			 struct unix_socket **receiver)
{
	if (self->socket.type == SOCK_DGRAM && message->address.size > 0)
		return unix_find(self, message->task, &message->address, receiver);
	if (!self->peer)
		return -ENOTCONN;
	if (self->socket.type == SOCK_DGRAM && self->peer->socket.closed) {
		unix_set_peer(self, NULL);
		parcels_discard(&self->socket);
		return -ECONNREFUSED;
	}
	*receiver = self->peer;
	return 0;
}

static long send_datagram(struct unix_socket *self, struct message *message)
{
	struct socket *socket = &self->socket;
	struct unix_socket *receiver = NULL;
	int status = socket_take_error(socket) ?: unix_name_if_needed(self);

	if (status == 0)
		status = find_receiver(self, message, &receiver);
	if (status < 0)
		return status;
	if (message->data->left > socket_send_buffer(socket) - DATAGRAM_MARGIN)
		return -EMSGSIZE;
	if ((socket->shut & SOCKET_SHUT_SEND) || (receiver->socket.shut & SOCKET_SHUT_RECEIVE))
		return -EPIPE;
	if (receiver->peer && receiver->peer != self)
		return -EPERM;
	if (is_full(receiver, self)) {
		unix_stall(self, receiver);
		return -EAGAIN;
	}
	return post(self, receiver, message, message->data->left);
}

long unix_send(struct socket *socket, struct message *message)
{
	if (message->flags & MSG_OOB)
		return -EOPNOTSUPP;
	return (socket->type == SOCK_STREAM ? send_stream : send_datagram)(unix_of(socket),
									   message);
}

static long receive_nothing(struct socket *socket, const struct message *message)
{
	if (socket->error)
		return socket_error_for(socket, message);
	if (socket->type == SOCK_DGRAM && (message->flags & MSG_DONTWAIT))
		return -EAGAIN;
	return socket->shut & SOCKET_SHUT_RECEIVE ? 0 : -EAGAIN;
}

static bool same_sender(const struct identity *a, const struct identity *b)
{
	return a->pid == b->pid && a->uid == b->uid && a->gid == b->gid;
}

static struct parcel *parcel_after(struct socket *socket, const struct parcel *parcel)
{
	struct list *next = parcel->member.next;

	return next == &socket->parcels ? NULL : container_of(next, struct parcel, member);
}

/* One copy takes pieces up to and with the first that carries rights, and from one sender only if
 * it tells who that is. Returns how many. */
static size_t gather(struct socket *socket, struct parcel *parcel, size_t left, struct iovec *spans)
{
	const struct identity *sender = &parcel->identity;
	size_t count = 0;

	for (; parcel; parcel = parcel_after(socket, parcel)) {
		size_t size = MIN(left, parcel->size - parcel->taken);

		if (socket->options.pass_credentials && !same_sender(sender, &parcel->identity))
			break;
		spans[count++] = (struct iovec){ parcel->bytes + parcel->taken, size };
		left -= size;
		if (left == 0 || count == GATHER_MAX || parcel->rights)
			break;
	}
	return count;
}

/* Steps over `size` bytes from `parcel` on, and returns the piece that follows those it touched. */
static struct parcel *consume(struct socket *socket, struct message *message, struct parcel *parcel,
			      size_t size)
{
	do {
		struct parcel *next = parcel_after(socket, parcel);
		size_t share = MIN(size, parcel->size - parcel->taken);

		if (parcel->rights) {
			rights_install(parcel->rights, message);
			message->complete = true;
		}
		if (!(message->flags & MSG_PEEK)) {
			rights_free(TAKE(parcel->rights));
			parcel->taken += share;
		}
		if (parcel->taken == parcel->size)
			parcel_discard(socket, parcel);
		size -= share;
		parcel = next;
	} while (size > 0);
	return parcel;
}

/* Makes one copy, from *next on. */
static long read_stream(struct socket *socket, struct message *message, struct parcel **next)
{
	struct parcel *first = *next;
	struct iovec spans[GATHER_MAX];
	size_t count = gather(socket, first, message->data->left, spans);
	size_t wanted = 0;

	for (size_t i = 0; i < count; i++)
		wanted += spans[i].iov_len;

	long size = wanted ? uio_copy_out_parts(message->data, spans, count) : 0;
	if (size < 0)
		return size;
	if (socket->options.pass_credentials && !message->identity.pid) {
		message->identity = first->identity;
		pid_get(first->identity.pid);
		control_put_identity(message, &first->identity);
	}
	message->address = first->source;
	message->complete = (size_t)size < wanted;
	*next = consume(socket, message, first, size);
	return size;
}

static long receive_stream(struct socket *socket, struct message *message)
{
	struct parcel *next = parcel_first(socket);
	long total = 0;

	if (!next)
		return receive_nothing(socket, message);
	do {
		if (message->identity.pid && !same_sender(&message->identity, &next->identity))
			break;

		long size = read_stream(socket, message, &next);
		if (size < 0 && total == 0)
			return size;
		message->complete |= size < 0;
		total += MAX(size, 0);
	} while (next && !message->complete && message->data->left > 0);

	/* Another attempt would see the same bytes. */
	if (message->flags & MSG_PEEK)
		message->complete = true;
	return total;
}

static long receive_datagram(struct socket *socket, struct message *message)
{
	struct parcel *parcel = parcel_first(socket);

	if (socket->error || !parcel)
		return receive_nothing(socket, message);

	long size = parcel_read(socket, parcel, message);
	if (size >= 0 && socket->options.pass_credentials)
		control_put_identity(message, &parcel->identity);
	if (size >= 0 && parcel->rights)
		rights_install(parcel->rights, message);
	if (!(message->flags & MSG_PEEK)) {
		parcel_discard(socket, parcel);
		unix_wake_stalled(unix_of(socket));
	}
	return size;
}

long unix_receive(struct socket *socket, struct message *message)
{
	if (socket->type != SOCK_DGRAM && !unix_of(socket)->peer)
		return socket->type == SOCK_STREAM ? -EINVAL : -ENOTCONN;
	if (message->flags & MSG_OOB)
		return socket->type == SOCK_STREAM ? -EINVAL : -EOPNOTSUPP;
	message->flags &= ~MSG_ERRQUEUE;
	return (socket->type == SOCK_STREAM ? receive_stream : receive_datagram)(socket, message);
}

unsigned unix_poll(struct socket *socket)
{
	struct unix_socket *self = unix_of(socket);
	unsigned events = socket_poll_state(socket);

	if (socket->parcel_count > 0 || socket->arrival_count > 0)
		events |= SOCKET_READABLE;
	if (socket->listening)
		return events;
	if (!self->peer && socket->type != SOCK_DGRAM)
		events |= POLLHUP;
	if (self->peer && is_full(self->peer, self))
		unix_stall(self, self->peer);
	else if (parcels_leave_room(socket))
		events |= SOCKET_WRITABLE;
	return events;
}
