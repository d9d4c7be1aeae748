/* Making, naming, connecting and configuring sockets. */
#include <fcntl.h>

#include "kernel/uaccess.h"
#include "net/inet/inet.h"
#include "net/netlink/netlink.h"
#include "net/unix/unix.h"
#include "syscall/handlers.h"
#include "syscall/socket_argument.h"
#include "vfs/fdtable.h"

#define SOCKET_FLAGS ((unsigned)(SOCK_NONBLOCK | SOCK_CLOEXEC))

/* No option that we have is longer. */
#define OPTION_MAX 256

static int create(struct task *task, int domain, int type, int protocol, struct socket **socket)
{
	switch (domain) {
	case AF_UNIX:
		return unix_create(type, protocol, socket);
	case AF_INET:
	case AF_INET6:
		return inet_create(task, domain, type, protocol, socket);
	case AF_NETLINK:
		return netlink_create(type, protocol, socket);
	case AF_PACKET:
		return cred_capable(task->cred, CAP_NET_RAW) ? -EAFNOSUPPORT : -EPERM;
	default:
		return -EAFNOSUPPORT;
	}
}

static int open_socket(struct task *task, int domain, unsigned type, int protocol,
		       struct file **file)
{
	struct socket *socket;

	if ((type & ~SOCKET_FLAGS) > SOCK_PACKET)
		return -EINVAL;

	int status = create(task, domain, (int)(type & ~SOCKET_FLAGS), protocol, &socket);
	if (status == -EAFNOSUPPORT || status == -EPROTONOSUPPORT)
		audit_unsupported(task);
	if (status < 0)
		return status;
	*file = socket_open(socket, task, type & SOCK_NONBLOCK);
	return *file ? 0 : -ENOMEM;
}

long sys_socket(struct task *task, int domain, unsigned type, int protocol)
{
	AUTO(file_put) struct file *file = NULL;

	return open_socket(task, domain, type, protocol, &file)
		       ?: fd_install(task, file, type & SOCK_CLOEXEC);
}

static int install_pair(struct task *task, struct file *first, struct file *second, bool cloexec,
			uaddr_t result)
{
	int fds[2] = { fd_install(task, first, cloexec), fd_install(task, second, cloexec) };
	int status = MIN(fds[0], fds[1]);

	if (status >= 0)
		status = copy_to_guest(task, result, fds, sizeof(fds));
	if (status < 0) {
		fdtable_close(task->fds, fds[0]);
		fdtable_close(task->fds, fds[1]);
	}
	return status;
}

long sys_socketpair(struct task *task, int domain, unsigned type, int protocol, uaddr_t fds)
{
	AUTO(file_put) struct file *first = NULL;
	AUTO(file_put) struct file *second = NULL;
	int status = open_socket(task, domain, type, protocol, &first)
			     ?: open_socket(task, domain, type, protocol, &second);

	if (status < 0)
		return status;

	const struct socket_ops *ops = socket_of(first)->ops;
	if (!ops->pair)
		return -EOPNOTSUPP;
	return ops->pair(socket_of(first), socket_of(second), task)
		       ?: install_pair(task, first, second, type & SOCK_CLOEXEC, fds);
}

long sys_bind(struct task *task, int fd, uaddr_t addr, int addrlen)
{
	AUTO(file_put) struct file *file = NULL;
	struct socket_address address;
	struct socket *socket;
	int status = socket_from_fd(task, fd, &file, &socket)
			     ?: address_from_guest(task, addr, addrlen, &address);

	return status ?: socket->ops->bind(socket, task, &address);
}

long sys_connect(struct task *task, int fd, uaddr_t addr, int addrlen)
{
	AUTO(file_put) struct file *file = NULL;
	struct socket_address address;
	struct socket *socket;
	int status = socket_from_fd(task, fd, &file, &socket)
			     ?: address_from_guest(task, addr, addrlen, &address);

	return status ?: socket->ops->connect(socket, task, &address, file->flags & O_NONBLOCK);
}

long sys_listen(struct task *task, int fd, int backlog)
{
	AUTO(file_put) struct file *file = NULL;
	struct socket *socket;

	return socket_from_fd(task, fd, &file, &socket) ?: socket_listen(socket, task, backlog);
}

long sys_accept4(struct task *task, int fd, uaddr_t addr, uaddr_t addrlen, unsigned flags)
{
	AUTO(file_put) struct file *file = NULL;
	struct socket_address peer = { 0 };
	struct socket *listener;
	struct socket *socket;

	if (flags & ~SOCKET_FLAGS)
		return -EINVAL;

	int status = socket_from_fd(task, fd, &file, &listener) ?: fd_check_room(task);
	if (status == 0)
		status = socket_accept(listener, task, file->flags & O_NONBLOCK, &socket);
	if (status < 0)
		return status;
	socket->ops->name(socket, true, &peer);

	AUTO(file_put) struct file *accepted = socket_open(socket, task, flags & SOCK_NONBLOCK);
	if (!accepted)
		return -ENOMEM;
	if (addr.value)
		status = address_to_guest(task, &peer, addr, addrlen);
	return status ?: fd_install(task, accepted, flags & SOCK_CLOEXEC);
}

long sys_accept(struct task *task, int fd, uaddr_t addr, uaddr_t addrlen)
{
	return sys_accept4(task, fd, addr, addrlen, 0);
}

long sys_shutdown(struct task *task, int fd, int how)
{
	static const enum socket_shut sides[] = {
		[SHUT_RD] = SOCKET_SHUT_RECEIVE,
		[SHUT_WR] = SOCKET_SHUT_SEND,
		[SHUT_RDWR] = SOCKET_SHUT_BOTH,
	};
	AUTO(file_put) struct file *file = NULL;
	struct socket *socket;
	int status = socket_from_fd(task, fd, &file, &socket);

	if (status < 0)
		return status;
	if (!socket->ops->shutdown)
		return -EOPNOTSUPP;
	return (unsigned)how < ARRAY_SIZE(sides) ? socket->ops->shutdown(socket, sides[how])
						 : -EINVAL;
}

static long get_name(struct task *task, int fd, bool peer, uaddr_t addr, uaddr_t addrlen)
{
	AUTO(file_put) struct file *file = NULL;
	struct socket_address address = { 0 };
	struct socket *socket;
	int status = socket_from_fd(task, fd, &file, &socket)
			     ?: socket->ops->name(socket, peer, &address);

	return status ?: address_to_guest(task, &address, addr, addrlen);
}

long sys_getsockname(struct task *task, int fd, uaddr_t addr, uaddr_t addrlen)
{
	return get_name(task, fd, false, addr, addrlen);
}

long sys_getpeername(struct task *task, int fd, uaddr_t addr, uaddr_t addrlen)
{
	return get_name(task, fd, true, addr, addrlen);
}

long sys_setsockopt(struct task *task, int fd, int level, int optname, uaddr_t optval, int optlen)
{
	AUTO(file_put) struct file *file = NULL;
	size_t size = MIN((size_t)optlen, OPTION_MAX);
	uint8_t value[OPTION_MAX];
	struct socket *socket;
	int status = socket_from_fd(task, fd, &file, &socket);

	if (status < 0)
		return status;
	if (optlen < 0)
		return -EINVAL;
	if (size > 0 && copy_from_guest(task, value, optval, size) < 0)
		return -EFAULT;
	return socket_set_option(socket, task, level, optname, reader_of(value, size));
}

long sys_getsockopt(struct task *task, int fd, int level, int optname, uaddr_t optval,
		    uaddr_t optlen)
{
	AUTO(file_put) struct file *file = NULL;
	AUTO(buffer_fini) struct buffer value = { 0 };
	struct socket *socket;
	int room;
	int status = socket_from_fd(task, fd, &file, &socket)
			     ?: copy_from_guest(task, &room, optlen, sizeof(room));

	if (status == 0)
		status = room < 0 ? -EINVAL
				  : socket_get_option(socket, task, level, optname, &value);
	if (status < 0)
		return status;

	/* This one is all or nothing, and says how much room it needs. */
	if (level == SOL_SOCKET && optname == SO_PEERGROUPS && value.size > (size_t)room) {
		room = (int)value.size;
		return copy_to_guest(task, optlen, &room, sizeof(room)) ?: -ERANGE;
	}
	room = (int)MIN((size_t)room, value.size);
	if (room > 0 && copy_to_guest(task, optval, value.data, room) < 0)
		return -EFAULT;
	return copy_to_guest(task, optlen, &room, sizeof(room));
}
