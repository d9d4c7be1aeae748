/* Sending and receiving on sockets. */
#include <fcntl.h>

#include "kernel/charge.h"
#include "kernel/uaccess.h"
#include "kernel/wait.h"
#include "net/socket/control.h"
#include "syscall/handlers.h"
#include "syscall/socket_argument.h"

/* Marks a 32-bit caller's call inside Linux, and is refused from anyone else. */
#define MSG_CMSG_COMPAT 0x80000000U

static uaddr_t guest_pointer(const void *pointer)
{
	return uaddr((uintptr_t)pointer);
}

static unsigned flags_for(const struct socket *socket, unsigned flags)
{
	return flags | (socket->file->flags & O_NONBLOCK ? MSG_DONTWAIT : 0);
}

long sys_sendto(struct task *task, int fd, uaddr_t buf, size_t len, unsigned flags, uaddr_t addr,
		int addrlen)
{
	AUTO(file_put) struct file *file = NULL;
	struct uio data = uio_guest(task, buf, len);
	AUTO(message_fini) struct message message = { .task = task, .data = &data };
	struct socket *socket;
	int status = socket_from_fd(task, fd, &file, &socket);

	if (status == 0 && addr.value)
		status = address_from_guest(task, addr, addrlen, &message.address);
	if (status < 0)
		return status;
	message.flags = flags_for(socket, flags);
	return socket_send(socket, &message);
}

long sys_recvfrom(struct task *task, int fd, uaddr_t buf, size_t len, unsigned flags, uaddr_t addr,
		  uaddr_t addrlen)
{
	AUTO(file_put) struct file *file = NULL;
	struct uio data = uio_guest(task, buf, len);
	AUTO(message_fini) struct message message = { .task = task, .data = &data };
	struct socket *socket;
	int status = socket_from_fd(task, fd, &file, &socket);

	if (status < 0)
		return status;
	message.flags = flags_for(socket, flags);

	long size = socket_receive(socket, &message);
	if (size < 0 || !addr.value)
		return size;
	return address_to_guest(task, &message.address, addr, addrlen) ?: size;
}

static int import_header(struct task *task, uaddr_t address, struct msghdr *header,
			 struct uio *data, struct iovec *parts)
{
	if (copy_from_guest(task, header, address, sizeof(*header)) < 0)
		return -EFAULT;
	if (header->msg_name && (int)header->msg_namelen < 0)
		return -EINVAL;
	if (header->msg_iovlen > UIO_MAX_PARTS)
		return -EMSGSIZE;
	return uio_import(data, task, guest_pointer(header->msg_iov), header->msg_iovlen, parts);
}

static int import_control(struct socket *socket, struct message *message,
			  const struct msghdr *header)
{
	size_t size = header->msg_controllen;

	if (size == 0)
		return 0;

	AUTO(charged_free) void *control = size <= CONTROL_MAX ? charged_alloc(size) : NULL;
	if (!control)
		return -ENOBUFS;
	return copy_from_guest(message->task, control, guest_pointer(header->msg_control), size)
		       ?: control_parse(socket, message, reader_of(control, size));
}

/* Sets *whole to whether all the data went. */
static long send_one(struct task *task, struct socket *socket, uaddr_t address, unsigned flags,
		     bool *whole)
{
	struct iovec parts[UIO_MAX_PARTS];
	struct msghdr header;
	struct uio data;
	AUTO(message_fini)
	struct message message = { task, &data, .flags = flags_for(socket, flags) };
	int status = import_header(task, address, &header, &data, parts);

	if (status == 0 && header.msg_name)
		status = address_from_guest(task, guest_pointer(header.msg_name),
					    MIN(header.msg_namelen, sizeof(message.address.bytes)),
					    &message.address);
	if (status == 0)
		status = import_control(socket, &message, &header);
	if (status < 0)
		return status;

	long size = socket_send(socket, &message);
	*whole = data.left == 0;
	return size;
}

static int export_results(const struct message *message, struct msghdr *header, uaddr_t address)
{
	struct task *task = message->task;
	size_t name_size = header->msg_name ? MIN(header->msg_namelen, message->address.size) : 0;

	if (name_size > 0 && copy_to_guest(task, guest_pointer(header->msg_name),
					   message->address.bytes, name_size) < 0)
		return -EFAULT;
	if (message->control.size > 0 &&
	    copy_to_guest(task, guest_pointer(header->msg_control), message->control.data,
			  message->control.size) < 0)
		return -EFAULT;
	if (header->msg_name)
		header->msg_namelen = message->address.size;
	header->msg_controllen = message->control.size;
	header->msg_flags = (int)(message->result_flags | (message->flags & MSG_CMSG_CLOEXEC));
	return copy_to_guest(task, address, header, sizeof(*header));
}

static long receive_one(struct task *task, struct socket *socket, uaddr_t address, unsigned flags)
{
	struct iovec parts[UIO_MAX_PARTS];
	struct msghdr header;
	struct uio data;
	AUTO(message_fini)
	struct message message = { task, &data, .flags = flags_for(socket, flags) };
	int status = import_header(task, address, &header, &data, parts);

	if (status < 0)
		return status;
	message.control_room = header.msg_control ? header.msg_controllen : 0;

	long size = socket_receive(socket, &message);
	return size < 0 ? size : (export_results(&message, &header, address) ?: size);
}

static int socket_for(struct task *task, int fd, unsigned flags, struct file **file,
		      struct socket **socket)
{
	return flags & MSG_CMSG_COMPAT ? -EINVAL : socket_from_fd(task, fd, file, socket);
}

long sys_sendmsg(struct task *task, int fd, uaddr_t msg, unsigned flags)
{
	AUTO(file_put) struct file *file = NULL;
	struct socket *socket;
	bool whole;

	return socket_for(task, fd, flags, &file, &socket)
		       ?: send_one(task, socket, msg, flags, &whole);
}

long sys_recvmsg(struct task *task, int fd, uaddr_t msg, unsigned flags)
{
	AUTO(file_put) struct file *file = NULL;
	struct socket *socket;

	return socket_for(task, fd, flags, &file, &socket) ?: receive_one(task, socket, msg, flags);
}

/* Stores the outcome of one message of a batch, unless it is an error. */
static long note_size(struct task *task, uaddr_t entry, long size)
{
	unsigned length = (unsigned)size;

	return size < 0 ? size
			: copy_to_guest(task, uaddr_add(entry, offsetof(struct mmsghdr, msg_len)),
					&length, sizeof(length));
}

long sys_sendmmsg(struct task *task, int fd, uaddr_t msgvec, unsigned vlen, unsigned flags)
{
	AUTO(file_put) struct file *file = NULL;
	struct socket *socket;
	long status = socket_for(task, fd, flags, &file, &socket);
	bool whole = true;
	long count = 0;

	while (status == 0 && whole && count < MIN(vlen, UIO_MAX_PARTS)) {
		uaddr_t entry = uaddr_add(msgvec, count * sizeof(struct mmsghdr));

		status = note_size(task, entry, send_one(task, socket, entry, flags, &whole));
		count += status == 0;
		fiber_give_way();
	}
	return count ?: status;
}

/* As on Linux, the timeout is looked at only after each message. */
long sys_recvmmsg(struct task *task, int fd, uaddr_t msgvec, unsigned vlen, unsigned flags,
		  uaddr_t timeout)
{
	AUTO(file_put) struct file *file = NULL;
	struct socket *socket = NULL;
	int64_t limit = NO_DEADLINE;
	long status = timeout.value ? copy_timespec_from_guest(task, &limit, timeout) : 0;
	int64_t deadline = ns_add(clock_now(), limit);
	long count = 0;

	if (status == 0)
		status = socket_for(task, fd, flags, &file, &socket);
	while (status == 0 && count < MIN(vlen, UIO_MAX_PARTS) &&
	       (count == 0 || clock_now() < deadline)) {
		uaddr_t entry = uaddr_add(msgvec, count * sizeof(struct mmsghdr));

		status = note_size(task, entry, receive_one(task, socket, entry, flags));
		count += status == 0;
		fiber_give_way();
		if (flags & MSG_WAITFORONE)
			flags |= MSG_DONTWAIT;
	}
	if (count == 0)
		return status;
	if (status < 0 && status != -EAGAIN && !result_is_restart(status))
		socket->error = (int)status;

	int64_t left = deadline - clock_now();
	if (timeout.value && copy_timespec_to_guest(task, timeout, MAX(left, 0)) < 0)
		return -EFAULT;
	return count;
}
