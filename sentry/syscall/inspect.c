/* Calls by which one process names another, or reaches into it. */
#include "syscall/handlers.h"

#include <linux/kcmp.h>

#include "fs/event/epoll.h"
#include "fs/proc/proc.h"
#include "ipc/pidfd.h"
#include "kernel/inspect.h"
#include "kernel/uaccess.h"
#include "kernel/uio.h"
#include "process/ptrace.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"

#define COPY_CHUNK (64 * KIB)

long sys_ptrace(struct task *task, int64_t request, int pid, uint64_t addr, uint64_t data)
{
	return ptrace_request(task, request, pid, addr, data);
}

/* Returns the count or -EFAULT. */
static long copy_chunk(struct uio *to, struct uio *from)
{
	static char chunk[COPY_CHUNK];
	long taken = uio_copy_in(from, chunk, MIN(to->left, sizeof(chunk)));

	return taken <= 0 ? taken : uio_copy_out(to, chunk, taken);
}

static int find_memory(struct task *task, pid_t pid, struct task **holder)
{
	*holder = task_find(task, pid);
	if (!*holder || !(*holder)->mm)
		return -ESRCH;
	return task_may_inspect(task, *holder, INSPECT_REAL_IDS) ? 0 : -EPERM;
}

/* A long copy gives other tasks their turns, in which its target may exit or change its identity.
 */
static long copy_between(struct task *task, pid_t pid, struct uio *own, struct uio *other,
			 bool write)
{
	long total = 0;

	while (own->left > 0 && other->left > 0 && !task->killed) {
		long wanted = (long)MIN(MIN(own->left, other->left), COPY_CHUNK);
		long count = find_memory(task, pid, &other->task);

		if (count == 0)
			count = write ? copy_chunk(other, own) : copy_chunk(own, other);
		if (count < wanted)
			return count < 0 && total == 0 ? count : total + MAX(count, 0);
		total += count;
		fiber_give_way();
	}
	return total;
}

struct vector {
	uaddr_t array;
	uint64_t count;
};

static long transfer(struct task *task, pid_t pid, struct vector local, struct vector remote,
		     bool write)
{
	struct iovec local_parts[UIO_MAX_PARTS], remote_parts[UIO_MAX_PARTS];
	struct uio own, other;

	int result = uio_import(&own, task, local.array, local.count, local_parts);
	if (result < 0 || own.left == 0)
		return result;
	result = uio_import(&other, task, remote.array, remote.count, remote_parts);
	if (result < 0 || other.left == 0)
		return result;
	return copy_between(task, pid, &own, &other, write);
}

long sys_process_vm_readv(struct task *task, int pid, uaddr_t local, uint64_t local_count,
			  uaddr_t remote, uint64_t remote_count, uint64_t flags)
{
	return flags ? -EINVAL
		     : transfer(task, pid, (struct vector){ local, local_count },
				(struct vector){ remote, remote_count }, false);
}

long sys_process_vm_writev(struct task *task, int pid, uaddr_t local, uint64_t local_count,
			   uaddr_t remote, uint64_t remote_count, uint64_t flags)
{
	return flags ? -EINVAL
		     : transfer(task, pid, (struct vector){ local, local_count },
				(struct vector){ remote, remote_count }, true);
}

static int object_of(const struct task *task, int type, uint64_t index, const void **object)
{
	switch (type) {
	case KCMP_FILE:
		*object = task->fds ? fdtable_peek(task->fds, (int)index) : NULL;
		return *object ? 0 : -EBADF;
	case KCMP_VM:
		*object = task->mm;
		return 0;
	case KCMP_FILES:
		*object = task->fds;
		return 0;
	case KCMP_FS:
		*object = task->fs;
		return 0;
	case KCMP_SIGHAND:
		*object = task->process->signals.actions;
		return 0;
	case KCMP_IO:
		*object = NULL; /* no task has an I/O context */
		return 0;
	case KCMP_SYSVSEM:
		*object = task->sem_undo;
		return 0;
	default:
		return -EINVAL;
	}
}

static int epoll_entry_of(struct task *task, const struct task *holder, uaddr_t from,
			  const void **object)
{
	struct kcmp_epoll_slot slot;

	if (copy_from_guest(task, &slot, from, sizeof(slot)) < 0)
		return -EFAULT;

	struct file *set = holder->fds ? fdtable_peek(holder->fds, (int)slot.efd) : NULL;
	if (!set)
		return -EBADF;
	*object = epoll_target(set, (int)slot.tfd, slot.toff);
	return *object ? 0 : -ENOENT;
}

long sys_kcmp(struct task *task, int pid1, int pid2, int type, uint64_t index1, uint64_t index2)
{
	const struct task *first = task_find(task, pid1), *second = task_find(task, pid2);
	const void *a = NULL, *b = NULL;

	if (!first || !second)
		return -ESRCH;
	if (!task_may_inspect(task, first, INSPECT_REAL_IDS) ||
	    !task_may_inspect(task, second, INSPECT_REAL_IDS))
		return -EPERM;

	bool epoll = type == KCMP_EPOLL_TFD;
	int result = object_of(first, epoll ? KCMP_FILE : type, index1, &a);
	if (result == 0)
		result = epoll ? epoll_entry_of(task, second, uaddr(index2), &b)
			       : object_of(second, type, index2, &b);
	if (result < 0 || a == b)
		return result;

	/* The keyed hash gives a stable order that says nothing about the sentry's heap. */
	return hash_number((uintptr_t)a) < hash_number((uintptr_t)b) ? 1 : 2;
}

long sys_pidfd_open(struct task *task, int pid, unsigned flags)
{
	if ((flags & ~(PIDFD_FLAG_NONBLOCK | PIDFD_FLAG_THREAD)) || pid <= 0)
		return -EINVAL;

	const struct task *target = task_find(task, pid);
	if (!target)
		return -ESRCH;
	if (!target->pid->process && !(flags & PIDFD_FLAG_THREAD))
		return -EINVAL;

	AUTO(file_put) struct file *file = pidfd_new(target->pid, flags);
	return file ? fd_install(task, file, true) : -ENOMEM;
}

long sys_pidfd_getfd(struct task *task, int pidfd, int target_fd, unsigned flags)
{
	if (flags != 0)
		return -EINVAL;

	AUTO(file_put) struct file *handle = fdtable_get(task->fds, pidfd);
	const struct pid *pid = handle ? pidfd_pid(handle) : NULL;
	if (!pid)
		return -EBADF;
	if (!pid->task || !pid->task->fds)
		return -ESRCH;
	if (pid_number(pid, task) == 0 || !task_may_inspect(task, pid->task, INSPECT_REAL_IDS))
		return -EPERM;

	AUTO(file_put) struct file *file = fdtable_get_any(pid->task->fds, target_fd);
	return file ? fd_install(task, file, true) : -EBADF;
}

long sys_setns(struct task *task, int fd, unsigned type)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);
	if (!file)
		return -EBADF;

	unsigned named = proc_namespace_type(file);
	if (pidfd_pid(file) ? type == 0 : named == 0 || (type != 0 && type != named))
		return -EINVAL;
	audit_unsupported(task);
	return -EPERM;
}
