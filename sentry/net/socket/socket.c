#include "net/socket/socket.h"

#include <fcntl.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/suspend.h"
#include "kernel/charge.h"
#include "kernel/signal.h"
#include "kernel/uaccess.h"
#include "kernel/wait.h"
#include "net/link/interface_ioctl.h"
#include "net/socket/parcel.h"
#include "net/socket/rights.h"
#include "net/socket/socket_snapshot.h"
#include "net/tunable.h"
#include "vfs/async.h"
#include "vfs/fdtable.h"
#include "vfs/file_snapshot.h"

struct list all_sockets = LIST_INIT(all_sockets);

void *socket_new(size_t size, const struct socket_ops *ops, int family, int type, int protocol)
{
	struct socket *socket = charged_alloc(size);

	if (!socket)
		return NULL;
	socket->ops = ops;
	socket->family = family;
	socket->type = type;
	socket->protocol = protocol;
	socket->references = 1;
	socket->options = (struct socket_options){
		.receive_low_water = 1,
		.send_timeout = NO_DEADLINE,
		.receive_timeout = NO_DEADLINE,
	};
	waitq_init(&socket->changed);
	list_init(&socket->parcels);
	list_init(&socket->arrivals);
	list_append(&all_sockets, &socket->member);
	return socket;
}

struct socket *socket_get(struct socket *socket)
{
	socket->references++;
	return socket;
}

void socket_put(struct socket *socket)
{
	if (--socket->references == 0)
		charged_free(socket);
}

void socket_arrive(struct socket *listener, struct socket *socket)
{
	list_append(&listener->arrivals, &socket->arrival_link);
	listener->arrival_count++;
	socket_wake(listener, SOCKET_READABLE);
}

static struct socket *take_arrival(struct socket *listener)
{
	struct socket *socket = list_first(&listener->arrivals, struct socket, arrival_link);

	if (socket) {
		list_remove(&socket->arrival_link);
		listener->arrival_count--;
	}
	return socket;
}

void socket_close_arrivals(struct socket *listener)
{
	struct socket *socket;

	while ((socket = take_arrival(listener)))
		socket_close(socket);
}

void socket_close(struct socket *socket)
{
	socket->closed = true;
	list_remove(&socket->member);
	socket->ops->close(socket);
	socket->file = NULL;
	socket_close_arrivals(socket);
	parcels_discard(socket);
	socket_put(socket);
	rights_collect_soon();
}

int socket_wait(struct socket *socket, struct task *task, unsigned events)
{
	int64_t timeout =
		events & POLLOUT ? socket->options.send_timeout : socket->options.receive_timeout;
	int status = task_wait(task, &socket->changed, events | POLLERR | POLLHUP,
			       task_deadline(task, timeout));

	if (status == -ERESTARTSYS && timeout != NO_DEADLINE)
		return -ERESTARTNOHAND;
	return status == -ETIMEDOUT ? -EAGAIN : status;
}

unsigned socket_poll_state(const struct socket *socket)
{
	return (socket->error ? POLLERR : 0) | (socket->shut == SOCKET_SHUT_BOTH ? POLLHUP : 0) |
	       (socket->shut & SOCKET_SHUT_RECEIVE ? SOCKET_READABLE | POLLRDHUP : 0);
}

/* Repeats an attempt until it gives something other than -EAGAIN, or may not wait. */
static long persist(long (*attempt)(struct socket *, struct message *), struct socket *socket,
		    struct message *message, unsigned events)
{
	if (message->task)
		might_suspend();
	for (;;) {
		long result = attempt(socket, message);

		if (result != -EAGAIN || (message->flags & (MSG_DONTWAIT | MSG_ERRQUEUE)))
			return result;
		result = socket_wait(socket, message->task, events);
		if (result < 0)
			return result;
	}
}

long socket_send(struct socket *socket, struct message *message)
{
	long result;

	message->flags &= ~MSG_ERRQUEUE;
	do {
		result = persist(socket->ops->send, socket, message, POLLOUT);
		message->moved += MAX(result, 0);
	} while (result > 0 && socket->type == SOCK_STREAM && message->data->left > 0);

	if (result == -EAGAIN)
		file_async_await_room(socket->file);
	if (message->moved > 0)
		return (long)message->moved;
	if (result == -EPIPE && socket->type == SOCK_STREAM && !(message->flags & MSG_NOSIGNAL))
		signal_raise(message->task, SIGPIPE);
	return result;
}

long socket_receive(struct socket *socket, struct message *message)
{
	size_t wanted = MIN(message->data->left, (size_t)socket->options.receive_low_water);
	long result;

	if (message->flags & MSG_WAITALL)
		wanted = message->data->left;
	do {
		result = persist(socket->ops->receive, socket, message, POLLIN);
		message->moved += MAX(result, 0);
	} while (result > 0 && socket->type == SOCK_STREAM && message->moved < wanted &&
		 !message->complete);
	return message->moved > 0 ? (long)message->moved : result;
}

void message_fini(struct message *message)
{
	rights_free(message->rights);
	pid_put(message->identity.pid);
	buffer_fini(&message->control);
}

int socket_listen(struct socket *socket, struct task *task, int backlog)
{
	int status = socket->ops->listen ? socket->ops->listen(socket, task) : -EOPNOTSUPP;

	if (status < 0)
		return status;
	socket->listening = true;
	socket->backlog = MIN((unsigned)backlog, tunables.backlog_max);
	socket->ops->accepted(socket);
	return 0;
}

int socket_accept(struct socket *listener, struct task *task, bool nonblock,
		  struct socket **accepted)
{
	if (!listener->ops->listen || listener->type == SOCK_DGRAM)
		return -EOPNOTSUPP;
	while (listener->listening && listener->arrival_count == 0) {
		if (nonblock)
			return -EAGAIN;
		if (listener->shut & SOCKET_SHUT_RECEIVE)
			return -EINVAL;

		int status = socket_wait(listener, task, POLLIN);
		if (status < 0)
			return status;
	}
	if (!listener->listening)
		return -EINVAL;

	int status = fd_check_room(task);
	if (status < 0)
		return status;
	*accepted = take_arrival(listener);
	listener->ops->accepted(listener);
	return 0;
}

static long socket_file_read(struct file *file, struct uio *dst, struct file_io *io)
{
	AUTO(message_fini)
	struct message message = { io->task, dst, .flags = io->nonblock ? MSG_DONTWAIT : 0 };

	return dst->left == 0 ? 0 : socket_receive(file->private, &message);
}

static long socket_file_write(struct file *file, struct uio *src, struct file_io *io)
{
	AUTO(message_fini)
	struct message message = { io->task, src, .flags = io->nonblock ? MSG_DONTWAIT : 0 };

	return socket_send(file->private, &message);
}

static unsigned socket_file_poll(struct file *file, struct poll_table *table)
{
	struct socket *socket = file->private;

	poll_watch(table, &socket->changed);
	return socket->ops->poll(socket);
}

static long socket_file_ioctl(struct file *file, struct task *task, unsigned request, uint64_t arg)
{
	struct socket *socket = file->private;
	struct socket_summary summary = { 0 };
	int answer;

	switch (request) {
	case SIOCINQ:
	case SIOCOUTQ:
	case SIOCOUTQNSD:
		if (socket->listening)
			return -EINVAL;
		socket->ops->summarize(socket, &summary);
		answer = (int)(request == SIOCINQ ? summary.unread : summary.unsent);
		break;
	case SIOCATMARK:
		if (!socket->ops->at_mark)
			return -ENOTTY;
		answer = socket->ops->at_mark(socket);
		break;
	case FIOGETOWN:
	case SIOCGPGRP:
		answer = file_owner_number(task, file);
		break;
	case FIOSETOWN:
	case SIOCSPGRP:
		return copy_from_guest(task, &answer, uaddr(arg), sizeof(answer))
			       ?: file_set_owner_number(task, file, answer);
	default:
		return interface_ioctl(task, request, uaddr(arg));
	}
	return copy_to_guest(task, uaddr(arg), &answer, sizeof(answer));
}

static void socket_file_release(struct file *file)
{
	socket_close(file->private);
}

static const struct file_ops socket_file_ops = {
	.name = "socket",
	.read = socket_file_read,
	.write = socket_file_write,
	.poll = socket_file_poll,
	.ioctl = socket_file_ioctl,
	.snapshot = socket_file_snapshot,
	.release = socket_file_release,
};
FILE_KIND(socket_file_ops);

void socket_linger(struct task *task, struct file *file)
{
	struct socket *socket = file->ops == &socket_file_ops ? file->private : NULL;

	if (!socket || !socket->ops->linger || !socket->options.linger.l_onoff)
		return;

	int64_t seconds = (unsigned)socket->options.linger.l_linger;

	if (seconds > 0)
		socket->ops->linger(socket, task, clock_now() + seconds * NS_PER_SECOND);
}

struct file *socket_open(struct socket *socket, struct task *task, bool nonblock)
{
	struct file *file =
		file_new(&socket_file_ops, O_RDWR | (nonblock ? O_NONBLOCK : 0), socket);

	if (!file) {
		socket_close(socket);
		return NULL;
	}
	file->anon.mode = S_IFSOCK | ACCESSPERMS;
	file->anon.uid = task->cred->fsuid;
	file->anon.gid = task->cred->fsgid;
	socket->file = file;
	return file;
}

struct socket *socket_of(const struct file *file)
{
	return file->ops == &socket_file_ops ? file->private : NULL;
}
