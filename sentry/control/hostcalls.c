/* The sentry's own entry points to the host's kernel. They replace the C library's functions of the
 * same names, in this program only.
 *
 * Linux often has several calls for one job, and a library may change its choice: fstat() has been
 * fstat, newfstatat and statx. Each function here makes exactly one call of hostcalls.def, so the
 * sentry's filter holds whichever library is loaded. tests/unit/hostcalls.c checks that no call of
 * that list is left to the library without a reason. */
#undef _FORTIFY_SOURCE /* it would define some of these inline */

#include "control/crash.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

#define KERNEL_SIGSET_SIZE (_NSIG / 8)

/* HOST(declaration, call, arguments...) */
#define HOST(declaration, call, ...)                       \
	declaration                                        \
	{                                                  \
		return syscall(SYS_##call, ##__VA_ARGS__); \
	}

/* The optional argument that follows `last`. */
#define OPTIONAL(type, last)                     \
	({                                       \
		va_list rest;                    \
		va_start(rest, last);            \
		type value = va_arg(rest, type); \
		va_end(rest);                    \
		value;                           \
	})

/* The sanitizers have versions of these that check the buffers. */
#ifndef SENTRY_SANITIZED
HOST(ssize_t read(int fd, void *data, size_t size), read, fd, data, size)
HOST(ssize_t write(int fd, const void *data, size_t size), write, fd, data, size)
HOST(ssize_t pread(int fd, void *data, size_t size, off_t at), pread64, fd, data, size, at)
HOST(ssize_t pwrite(int fd, const void *data, size_t size, off_t at), pwrite64, fd, data, size, at)
HOST(ssize_t sendmsg(int fd, const struct msghdr *message, int flags), sendmsg, fd, message, flags)
HOST(ssize_t recvmsg(int fd, struct msghdr *message, int flags), recvmsg, fd, message, flags)
#endif

/* Descriptors. */
HOST(ssize_t preadv2(int fd, const struct iovec *parts, int count, off_t at, int flags), preadv2,
     fd, parts, (long)count, at, 0L, flags)
HOST(ssize_t pwritev2(int fd, const struct iovec *parts, int count, off_t at, int flags), pwritev2,
     fd, parts, (long)count, at, 0L, flags)
HOST(off_t lseek(int fd, off_t offset, int whence), lseek, fd, offset, whence)
HOST(int close(int fd), close, fd)
HOST(ssize_t copy_file_range(int from, off64_t *from_at, int to, off64_t *to_at, size_t size,
			     unsigned flags),
     copy_file_range, from, from_at, to, to_at, size, flags)
HOST(int ftruncate(int fd, off_t size), ftruncate, fd, size)
HOST(int fallocate(int fd, int mode, off_t at, off_t size), fallocate, fd, mode, at, size)
HOST(int fsync(int fd), fsync, fd)
HOST(int fdatasync(int fd), fdatasync, fd)
HOST(int syncfs(int fd), syncfs, fd)
HOST(int fstatfs(int fd, struct statfs *status), fstatfs, fd, status)
HOST(ssize_t getdents64(int fd, void *entries, size_t size), getdents64, fd, entries, size)
HOST(int fcntl(int fd, int command, ...), fcntl, fd, command, OPTIONAL(long, command))
HOST(int flock(int fd, int operation), flock, fd, operation)
HOST(int ioctl(int fd, unsigned long command, ...), ioctl, fd, command, OPTIONAL(long, command))

/* A negative descriptor could be AT_FDCWD. */
HOST(int fstat(int fd, struct stat *status), newfstatat, fd < 0 ? -1 : fd, "", status,
     AT_EMPTY_PATH)

/* Names. The host ignores a mode unless it makes a file. */
HOST(int open(const char *path, int flags, ...), openat, AT_FDCWD, path, flags,
     OPTIONAL(mode_t, flags))
HOST(int openat(int at, const char *path, int flags, ...), openat, at, path, flags,
     OPTIONAL(mode_t, flags))
HOST(int statx(int at, const char *path, int flags, unsigned mask, struct statx *status), statx, at,
     path, flags, mask, status)
HOST(int fstatat(int at, const char *path, struct stat *status, int flags), newfstatat, at, path,
     status, flags)
HOST(ssize_t readlinkat(int at, const char *path, char *text, size_t size), readlinkat, at, path,
     text, size)
HOST(int mkdirat(int at, const char *path, mode_t mode), mkdirat, at, path, mode)
HOST(int mknodat(int at, const char *path, mode_t mode, dev_t device), mknodat, at, path, mode,
     device)
HOST(int symlinkat(const char *text, int at, const char *path), symlinkat, text, at, path)
HOST(int linkat(int from_at, const char *from, int to_at, const char *to, int flags), linkat,
     from_at, from, to_at, to, flags)
HOST(int unlinkat(int at, const char *path, int flags), unlinkat, at, path, flags)
HOST(int renameat(int from_at, const char *from, int to_at, const char *to), renameat, from_at,
     from, to_at, to)
HOST(int renameat2(int from_at, const char *from, int to_at, const char *to, unsigned flags),
     renameat2, from_at, from, to_at, to, flags)
HOST(int fchownat(int at, const char *path, uid_t user, gid_t group, int flags), fchownat, at, path,
     user, group, flags)
HOST(int utimensat(int at, const char *path, const struct timespec times[2], int flags), utimensat,
     at, path, times, flags)
HOST(ssize_t getxattr(const char *path, const char *name, void *value, size_t size), getxattr, path,
     name, value, size)
HOST(int setxattr(const char *path, const char *name, const void *value, size_t size, int flags),
     setxattr, path, name, value, size, flags)
HOST(ssize_t listxattr(const char *path, char *names, size_t size), listxattr, path, names, size)
HOST(int removexattr(const char *path, const char *name), removexattr, path, name)
HOST(int inotify_init1(int flags), inotify_init1, flags)
HOST(int inotify_add_watch(int fd, const char *path, uint32_t mask), inotify_add_watch, fd, path,
     mask)
HOST(int inotify_rm_watch(int fd, int watch), inotify_rm_watch, fd, watch)

/* The host's call takes no flags. */
int fchmodat(int at, const char *path, mode_t mode, int flags)
{
	if (!flags)
		return syscall(SYS_fchmodat, at, path, mode);
	errno = EINVAL;
	return -1;
}

/* Waiting. The host writes to ppoll's timeout, so it gets a copy. */
HOST(int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *timeout,
	       const sigset_t *mask),
     ppoll, fds, count, timeout ? (struct timespec[]){ *timeout } : NULL, mask,
     (size_t)KERNEL_SIGSET_SIZE)
HOST(int epoll_ctl(int epoll, int operation, int fd, struct epoll_event *event), epoll_ctl, epoll,
     operation, fd, event)
HOST(int epoll_wait(int epoll, struct epoll_event *events, int count, int timeout), epoll_wait,
     epoll, events, count, timeout)
HOST(int eventfd(unsigned count, int flags), eventfd2, count, flags)
HOST(int sched_yield(void), sched_yield)
HOST(ssize_t getrandom(void *bytes, size_t size, unsigned flags), getrandom, bytes, size, flags)
HOST(int memfd_create(const char *name, unsigned flags), memfd_create, name, flags)

/* Without a vDSO, the library would make the `time` call. */
time_t time(time_t *seconds)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME_COARSE, &now);
	if (seconds)
		*seconds = now.tv_sec;
	return now.tv_sec;
}

/* Guests. */
HOST(pid_t wait4(pid_t pid, int *status, int options, struct rusage *usage), wait4, pid, status,
     options, usage)
HOST(pid_t waitpid(pid_t pid, int *status, int options), wait4, pid, status, options, NULL)
HOST(int waitid(idtype_t type, id_t id, siginfo_t *info, int options), waitid, type, id, info,
     options, NULL)
HOST(int kill(pid_t pid, int signo), kill, pid, signo)
HOST(ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
			      const struct iovec *remote, unsigned long remote_count,
			      unsigned long flags),
     process_vm_readv, pid, local, local_count, remote, remote_count, flags)
HOST(ssize_t process_vm_writev(pid_t pid, const struct iovec *local, unsigned long local_count,
			       const struct iovec *remote, unsigned long remote_count,
			       unsigned long flags),
     process_vm_writev, pid, local, local_count, remote, remote_count, flags)
HOST(int prlimit(pid_t pid, enum __rlimit_resource resource, const struct rlimit *wanted,
		 struct rlimit *old),
     prlimit64, pid, resource, wanted, old)
HOST(int sched_setaffinity(pid_t tid, size_t size, const cpu_set_t *cpus), sched_setaffinity, tid,
     size, cpus)
