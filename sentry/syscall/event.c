/* Making and setting event files: epoll sets, eventfd, signalfd, timerfd and inotify. */
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/timerfd.h>

#include "fs/event/epoll.h"
#include "fs/event/eventfd.h"
#include "fs/event/signalfd.h"
#include "fs/event/timerfd.h"
#include "kernel/uaccess.h"
#include "syscall/handlers.h"
#include "syscall/path_argument.h"
#include "vfs/fdtable.h"
#include "vfs/inotify.h"

/* Each of these calls spells the two flags in its own way, with open()'s values. */
#define COMMON_FLAGS (O_CLOEXEC | O_NONBLOCK)
#define IN_KNOWN                                                                                 \
	(IN_ALL_EVENTS | IN_UNMOUNT | IN_Q_OVERFLOW | IN_IGNORED | IN_ONLYDIR | IN_DONT_FOLLOW | \
	 IN_EXCL_UNLINK | IN_MASK_CREATE | IN_MASK_ADD | IN_ISDIR | IN_ONESHOT)

/* Takes over the reference to a new file, which is NULL if memory was short. */
static long install_new(struct task *task, struct file *made, unsigned flags)
{
	AUTO(file_put) struct file *file = made;

	return file ? fd_install(task, file, flags & O_CLOEXEC) : -ENOMEM;
}

long sys_epoll_create1(struct task *task, unsigned flags)
{
	return flags & ~EPOLL_CLOEXEC ? -EINVAL : install_new(task, epoll_new(), flags);
}

long sys_epoll_create(struct task *task, int size)
{
	return size > 0 ? sys_epoll_create1(task, 0) : -EINVAL;
}

long sys_epoll_ctl(struct task *task, int epfd, int op, int fd, uaddr_t event)
{
	AUTO(file_put) struct file *set = fdtable_get(task->fds, epfd);
	AUTO(file_put) struct file *target = fdtable_get(task->fds, fd);
	struct epoll_event copy = { 0 };

	if (op != EPOLL_CTL_DEL && copy_from_guest(task, &copy, event, sizeof(copy)) < 0)
		return -EFAULT;
	return set && target ? epoll_change(set, op, target, fd, copy) : -EBADF;
}

long sys_eventfd2(struct task *task, unsigned initval, unsigned flags)
{
	if (flags & ~(COMMON_FLAGS | EFD_SEMAPHORE))
		return -EINVAL;
	return install_new(task, eventfd_new(initval, flags), flags);
}

long sys_eventfd(struct task *task, unsigned initval)
{
	return sys_eventfd2(task, initval, 0);
}

long sys_signalfd4(struct task *task, int fd, uaddr_t mask, size_t sizemask, unsigned flags)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);
	uint64_t set;

	if (sizemask != sizeof(set) || (flags & ~COMMON_FLAGS))
		return -EINVAL;
	if (copy_from_guest(task, &set, mask, sizeof(set)) < 0)
		return -EFAULT;
	if (fd == -1)
		return install_new(task, signalfd_new(set, flags), flags);
	if (!file)
		return -EBADF;
	return signalfd_set_mask(file, set) ?: fd;
}

long sys_signalfd(struct task *task, int fd, uaddr_t mask, size_t sizemask)
{
	return sys_signalfd4(task, fd, mask, sizemask, 0);
}

long sys_timerfd_create(struct task *task, int clockid, unsigned flags)
{
	if (flags & ~COMMON_FLAGS)
		return -EINVAL;
	if (clockid == CLOCK_REALTIME_ALARM || clockid == CLOCK_BOOTTIME_ALARM) {
		if (!cred_capable(task->cred, CAP_WAKE_ALARM))
			return -EPERM;
		clockid = clockid == CLOCK_REALTIME_ALARM ? CLOCK_REALTIME : CLOCK_BOOTTIME;
	}
	if (!timerfd_has_clock(clockid))
		return -EINVAL;
	return install_new(task, timerfd_new(clockid, flags), flags);
}

static int store_setting(struct task *task, uaddr_t to, struct timerfd_setting setting)
{
	struct itimerspec spec = { ns_to_timespec(setting.interval),
				   ns_to_timespec(setting.value) };

	return copy_to_guest(task, to, &spec, sizeof(spec));
}

long sys_timerfd_gettime(struct task *task, int fd, uaddr_t curr_value)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);
	struct timerfd_setting setting;

	if (!file)
		return -EBADF;
	return timerfd_get(file, &setting) ?: store_setting(task, curr_value, setting);
}

long sys_timerfd_settime(struct task *task, int fd, unsigned flags, uaddr_t new_value,
			 uaddr_t old_value)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);
	uaddr_t value = uaddr_add(new_value, offsetof(struct itimerspec, it_value));
	struct timerfd_setting setting;
	struct timerfd_setting old;
	int result = copy_timespec_from_guest(task, &setting.interval, new_value)
			     ?: copy_timespec_from_guest(task, &setting.value, value);

	if (result < 0)
		return result;
	if (flags & ~(TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET))
		return -EINVAL;
	if (!file)
		return -EBADF;
	result = timerfd_get(file, &old) ?: timerfd_set(file, flags, setting);
	return result == 0 && old_value.value ? store_setting(task, old_value, old) : result;
}

long sys_inotify_init1(struct task *task, unsigned flags)
{
	AUTO(file_put) struct file *file = NULL;

	if (flags & ~(IN_CLOEXEC | IN_NONBLOCK))
		return -EINVAL;

	int result = inotify_new(flags & IN_NONBLOCK, &file);
	return result < 0 ? result : fd_install(task, file, flags & IN_CLOEXEC);
}

long sys_inotify_init(struct task *task)
{
	return sys_inotify_init1(task, 0);
}

long sys_inotify_add_watch(struct task *task, int fd, uaddr_t path, unsigned mask)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);
	AUTO(path_put) struct path found = { 0 };
	unsigned lookup = (mask & IN_DONT_FOLLOW ? 0 : LOOKUP_FOLLOW) |
			  (mask & IN_ONLYDIR ? LOOKUP_DIRECTORY : 0);

	if (mask == 0 || (mask & ~IN_KNOWN))
		return -EINVAL;
	if (!file)
		return -EBADF;
	if (!file_is_inotify(file) || ((mask & IN_MASK_ADD) && (mask & IN_MASK_CREATE)))
		return -EINVAL;

	int result = path_from_guest(task, AT_FDCWD, path, lookup, &found);
	if (result == 0)
		result = path_permits(task, &found, PERMIT_READ);
	return result < 0 ? result : inotify_watch(file, &found, mask);
}

long sys_inotify_rm_watch(struct task *task, int fd, int watch)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);

	if (!file)
		return -EBADF;
	return file_is_inotify(file) ? inotify_unwatch(file, watch) : -EINVAL;
}
