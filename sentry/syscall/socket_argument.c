#include "syscall/socket_argument.h"

#include "kernel/uaccess.h"
#include "vfs/fdtable.h"

int socket_from_fd(struct task *task, int fd, struct file **file, struct socket **socket)
{
	*file = fdtable_get(task->fds, fd);
	if (!*file)
		return -EBADF;
	*socket = socket_of(*file);
	return *socket ? 0 : -ENOTSOCK;
}

int address_from_guest(struct task *task, uaddr_t from, int size, struct socket_address *address)
{
	if (size < 0 || (size_t)size > sizeof(address->bytes))
		return -EINVAL;
	*address = (struct socket_address){ .size = size };
	return size > 0 ? copy_from_guest(task, address->bytes, from, size) : 0;
}

int address_to_guest(struct task *task, const struct socket_address *address, uaddr_t to,
		     uaddr_t size)
{
	int room;

	if (copy_from_guest(task, &room, size, sizeof(room)) < 0)
		return -EFAULT;
	if (room < 0)
		return -EINVAL;

	size_t fits = MIN((size_t)room, address->size);
	if (fits > 0 && copy_to_guest(task, to, address->bytes, fits) < 0)
		return -EFAULT;
	return copy_to_guest(task, size, &address->size, sizeof(address->size));
}
