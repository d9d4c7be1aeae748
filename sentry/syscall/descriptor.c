/* Making, copying, closing and controlling descriptors. */
#include <fcntl.h>
#include <linux/close_range.h>
#include <sys/ioctl.h>

#include "fs/pipe/pipe.h"
#include "fs/stream/stream.h"
#include "fs/tmpfs/tmpfs.h"
#include "kernel/uaccess.h"
#include "net/socket/socket.h"
#include "syscall/handlers.h"
#include "vfs/async.h"
#include "vfs/attr.h"
#include "vfs/dnotify.h"
#include "vfs/fdtable.h"
#include "vfs/lease.h"
#include "vfs/lock.h"
#include "vfs/open.h"

#define SETTABLE_FLAGS (O_APPEND | O_NONBLOCK | O_DIRECT | O_NOATIME)

/* Newer than the C library's headers, or missing from them. */
#define FCNTL_DUPFD_QUERY 1027
#define FCNTL_CREATED_QUERY 1028
#define IOCTL_FIGETBSZ _IO(0x00, 2)
#define IOCTL_FICLONE _IOW(0x94, 9, int)
#define IOCTL_FICLONERANGE _IOW(0x94, 13, uint64_t[4])
#define IOCTL_FIEMAP _IOWR('f', 11, uint64_t[4])

long sys_close(struct task *task, int fd)
{
	AUTO(file_put) struct file *file = fdtable_get_any(task->fds, fd);
	int result = fdtable_close(task->fds, fd);

	if (file && file->references == 1)
		socket_linger(task, file);
	return result;
}

long sys_close_range(struct task *task, unsigned first, unsigned last, unsigned flags)
{
	if (first > last || (flags & ~(CLOSE_RANGE_UNSHARE | CLOSE_RANGE_CLOEXEC)))
		return -EINVAL;
	if ((flags & CLOSE_RANGE_UNSHARE) && fdtable_unshare(&task->fds) < 0)
		return -ENOMEM;

	for (int fd = fdtable_next(task->fds, (int)MIN(first, FDTABLE_MAX));
	     fd >= 0 && (unsigned)fd <= last; fd = fdtable_next(task->fds, fd + 1)) {
		if (flags & CLOSE_RANGE_CLOEXEC)
			fdtable_set_cloexec(task->fds, fd, true);
		else
			fdtable_close(task->fds, fd);
	}
	return 0;
}

long sys_dup(struct task *task, int oldfd)
{
	struct file *file = fdtable_peek(task->fds, oldfd);

	return file ? fd_install(task, file, false) : -EBADF;
}

long sys_dup3(struct task *task, int oldfd, int newfd, unsigned flags)
{
	struct file *file = fdtable_peek(task->fds, oldfd);

	if ((flags & ~O_CLOEXEC) || oldfd == newfd)
		return -EINVAL;
	if (!file || newfd >= fd_limit(task))
		return -EBADF;
	return fdtable_replace(task->fds, newfd, file, flags & O_CLOEXEC);
}

long sys_dup2(struct task *task, int oldfd, int newfd)
{
	if (oldfd == newfd)
		return fdtable_peek(task->fds, oldfd) ? oldfd : -EBADF;
	return sys_dup3(task, oldfd, newfd, 0);
}

long sys_pipe2(struct task *task, uaddr_t pipefd, unsigned flags)
{
	AUTO(file_put) struct file *reader = NULL;
	AUTO(file_put) struct file *writer = NULL;
	int fds[2];

	if (flags & ~(O_CLOEXEC | O_NONBLOCK | O_DIRECT))
		return -EINVAL;

	int result = pipe_new(task, flags, &reader, &writer);

	if (result < 0)
		return result;
	fds[0] = fd_install(task, reader, flags & O_CLOEXEC);
	if (fds[0] < 0)
		return fds[0];
	fds[1] = fd_install(task, writer, flags & O_CLOEXEC);
	result = fds[1] < 0 ? fds[1] : copy_to_guest(task, pipefd, fds, sizeof(fds));
	if (result < 0) {
		fdtable_close(task->fds, fds[0]);
		fdtable_close(task->fds, fds[1]);
	}
	return result;
}

long sys_pipe(struct task *task, uaddr_t pipefd)
{
	return sys_pipe2(task, pipefd, 0);
}

static bool may_set_noatime(const struct task *task, const struct file *file)
{
	uid_t owner = file->inode ? file->inode->attr.uid : file->anon.uid;

	return owner == task->cred->fsuid || cred_capable(task->cred, CAP_FOWNER);
}

static int set_status_flags(struct task *task, int fd, struct file *file, unsigned flags)
{
	unsigned changed = flags ^ file->flags;

	if ((changed & flags & O_NOATIME) && !may_set_noatime(task, file))
		return -EPERM;
	if ((changed & flags & O_DIRECT) && file_type(file) != S_IFIFO &&
	    file_type(file) != S_IFREG)
		return -EINVAL;
	if ((changed & O_ASYNC) && file_supports_async(file) &&
	    file_set_async(file, fd, flags & O_ASYNC) < 0)
		return -ENOMEM;
	file->flags ^= changed & SETTABLE_FLAGS;
	return 0;
}

static long control_owner(struct task *task, struct file *file, int cmd, uint64_t arg)
{
	struct f_owner_ex owner = file_owner(task, file);

	switch (cmd) {
	case F_GETOWN:
		return file_owner_number(task, file);
	case F_SETOWN:
		return file_set_owner_number(task, file, (int)arg);
	case F_GETOWN_EX:
		return copy_to_guest(task, uaddr(arg), &owner, sizeof(owner));
	case F_SETOWN_EX:
		if (copy_from_guest(task, &owner, uaddr(arg), sizeof(owner)) < 0)
			return -EFAULT;
		return file_set_owner(task, file, owner);
	case F_GETSIG:
		return file_signal(file);
	case F_SETSIG:
		return file_set_signal(file, arg);
	default:
		audit_unsupported(task);
		return -EINVAL;
	}
}

static long control_file(struct task *task, int fd, struct file *file, int cmd, uint64_t arg)
{
	switch (cmd) {
	case F_SETFL:
		return set_status_flags(task, fd, file, arg);
	case F_GETLK:
	case F_SETLK:
	case F_SETLKW:
	case F_OFD_GETLK:
	case F_OFD_SETLK:
	case F_OFD_SETLKW:
		return lock_fcntl(task, fd, file, cmd, arg);
	case F_GETPIPE_SZ:
		return pipe_of(file) ? pipe_size(pipe_of(file)) : stream_pipe_fcntl(file, cmd, 0);
	case F_SETPIPE_SZ:
		return pipe_of(file) ? pipe_resize(pipe_of(file), task, arg)
				     : stream_pipe_fcntl(file, cmd, arg);
	case F_GETLEASE:
		return lease_get(file);
	case F_SETLEASE:
		return lease_set(task, file, fd, (int)arg);
	case F_NOTIFY:
		return dnotify_set(task, file, fd, arg);
	case F_ADD_SEALS:
	case F_GET_SEALS:
		return memfd_fcntl(file, cmd, arg);
	default:
		return control_owner(task, file, cmd, arg);
	}
}

long sys_fcntl(struct task *task, int fd, int cmd, uint64_t arg)
{
	AUTO(file_put) struct file *file = fdtable_get_any(task->fds, fd);

	if (!file)
		return -EBADF;

	/* These few concern the descriptor, so they work on O_PATH too. */
	switch (cmd) {
	case F_DUPFD:
	case F_DUPFD_CLOEXEC:
		if ((unsigned)arg >= (unsigned)fd_limit(task))
			return -EINVAL;
		return fd_install_from(task, file, (int)arg, cmd == F_DUPFD_CLOEXEC);
	case FCNTL_CREATED_QUERY:
		return (file->mode & FILE_CREATED) != 0;
	case FCNTL_DUPFD_QUERY:
		if (!fdtable_peek(task->fds, (int)arg))
			return -EBADF;
		return fdtable_peek(task->fds, (int)arg) == file;
	case F_GETFD:
		return fdtable_cloexec(task->fds, fd) ? FD_CLOEXEC : 0;
	case F_SETFD:
		return fdtable_set_cloexec(task->fds, fd, arg & FD_CLOEXEC);
	case F_GETFL:
		return file->flags;
	default:
		return file->flags & O_PATH ? -EBADF : control_file(task, fd, file, cmd, arg);
	}
}

static int switch_flag(struct task *task, int fd, struct file *file, unsigned flag, uint64_t arg)
{
	int on;

	if (copy_from_guest(task, &on, uaddr(arg), sizeof(on)) < 0)
		return -EFAULT;
	if (on && flag == O_ASYNC && !file_supports_async(file))
		return -ENOTTY;
	return set_status_flags(task, fd, file, on ? file->flags | flag : file->flags & ~flag);
}

/* The requests that Linux answers alike for every regular file. */
static long control_regular(struct task *task, struct file *file, unsigned request, uint64_t arg)
{
	struct inode_attr attr;

	switch (request) {
	case FIONREAD:
		return file_stat(file, &attr)
			       ?: file_ioctl_answer(task, arg, (int)(attr.size - file->pos));
	case IOCTL_FIGETBSZ:
		return file_ioctl_answer(task, arg, VFS_BLOCK_SIZE);
	case IOCTL_FICLONE:
	case IOCTL_FICLONERANGE:
	case IOCTL_FIEMAP:
		return -EOPNOTSUPP;
	default:
		return -ENOTTY;
	}
}

long sys_ioctl(struct task *task, int fd, int request, uint64_t arg)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);

	if (!file)
		return -EBADF;
	if (request == FIOCLEX || request == FIONCLEX)
		return fdtable_set_cloexec(task->fds, fd, request == FIOCLEX);
	if (request == FIONBIO || request == FIOASYNC)
		return switch_flag(task, fd, file, request == FIONBIO ? O_NONBLOCK : O_ASYNC, arg);

	long result = file->ops->ioctl ? file->ops->ioctl(file, task, request, arg) : -ENOTTY;

	if (result == -ENOTTY && file_type(file) == S_IFREG)
		return control_regular(task, file, request, arg);
	return result;
}
