/* The calls that change a file's mode, owner, times or size, and those that flush or lock it. */
#include "syscall/handlers.h"

#include <fcntl.h>
#include <sys/time.h>
#include <utime.h>

#include "kernel/uaccess.h"
#include "syscall/path_argument.h"
#include "vfs/attr.h"
#include "vfs/context.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"
#include "vfs/lock.h"
#include "vfs/mount.h"

#define SYNC_FILE_RANGE_WAITS (SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WAIT_AFTER)

static long change_at(struct task *task, int dirfd, uaddr_t path, unsigned flags,
		      const struct attr_change *change)
{
	AUTO(path_put) struct path found = { 0 };

	if (flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
		return -EINVAL;

	int result = path_from_guest(task, dirfd, path, lookup_flags_of(flags), &found);
	return result < 0 ? result : path_change(task, &found, change);
}

static long change_fd(struct task *task, int fd, const struct attr_change *change)
{
	AUTO(path_put) struct path found = { 0 };

	int result = path_from_fd(task, fd, &found);
	return result < 0 ? result : path_change(task, &found, change);
}

long sys_fchmodat2(struct task *task, int dirfd, uaddr_t path, mode_t mode, unsigned flags)
{
	return change_at(task, dirfd, path, flags,
			 &(struct attr_change){ ATTR_MODE, .mode = mode });
}

long sys_fchmodat(struct task *task, int dirfd, uaddr_t path, mode_t mode)
{
	return sys_fchmodat2(task, dirfd, path, mode, 0);
}

long sys_chmod(struct task *task, uaddr_t path, mode_t mode)
{
	return sys_fchmodat2(task, AT_FDCWD, path, mode, 0);
}

long sys_fchmod(struct task *task, int fd, mode_t mode)
{
	return change_fd(task, fd, &(struct attr_change){ ATTR_MODE, .mode = mode });
}

long sys_fchownat(struct task *task, int dirfd, uaddr_t path, int uid, int gid, unsigned flags)
{
	return change_at(task, dirfd, path, flags,
			 &(struct attr_change){ ATTR_UID | ATTR_GID, .uid = uid, .gid = gid });
}

long sys_chown(struct task *task, uaddr_t path, int uid, int gid)
{
	return sys_fchownat(task, AT_FDCWD, path, uid, gid, 0);
}

long sys_lchown(struct task *task, uaddr_t path, int uid, int gid)
{
	return sys_fchownat(task, AT_FDCWD, path, uid, gid, AT_SYMLINK_NOFOLLOW);
}

long sys_fchown(struct task *task, int fd, int uid, int gid)
{
	return change_fd(task, fd,
			 &(struct attr_change){ ATTR_UID | ATTR_GID, .uid = uid, .gid = gid });
}

static bool is_valid_time(struct timespec time)
{
	return (time.tv_nsec >= 0 && time.tv_nsec < NS_PER_SECOND) || time.tv_nsec == UTIME_NOW ||
	       time.tv_nsec == UTIME_OMIT;
}

/* With `times` NULL, both become the present. With no path, `dirfd` is the file. */
static long change_times(struct task *task, int dirfd, uaddr_t path, const struct timespec *times,
			 unsigned flags)
{
	const struct timespec now = { .tv_nsec = UTIME_NOW };
	struct attr_change change = { .atime = times ? times[0] : now,
				      .mtime = times ? times[1] : now };

	if (!is_valid_time(change.atime) || !is_valid_time(change.mtime))
		return -EINVAL;
	change.fields = (change.atime.tv_nsec == UTIME_OMIT ? 0 : ATTR_ATIME) |
			(change.mtime.tv_nsec == UTIME_OMIT ? 0 : ATTR_MTIME);
	if (change.fields == 0)
		return 0;
	if (path.value || dirfd == AT_FDCWD)
		return change_at(task, dirfd, path, flags, &change);
	return flags ? -EINVAL : change_fd(task, dirfd, &change);
}

long sys_utimensat(struct task *task, int dirfd, uaddr_t path, uaddr_t times, unsigned flags)
{
	struct timespec given[2];

	if (times.value && copy_from_guest(task, given, times, sizeof(given)) < 0)
		return -EFAULT;
	return change_times(task, dirfd, path, times.value ? given : NULL, flags);
}

long sys_futimesat(struct task *task, int dirfd, uaddr_t path, uaddr_t times)
{
	struct timeval given[2];
	struct timespec exact[2];

	if (!times.value)
		return change_times(task, dirfd, path, NULL, 0);
	if (copy_from_guest(task, given, times, sizeof(given)) < 0)
		return -EFAULT;
	for (size_t i = 0; i < ARRAY_SIZE(given); i++) {
		if (given[i].tv_usec < 0 || given[i].tv_usec >= NS_PER_SECOND / NS_PER_US)
			return -EINVAL;
		exact[i] = (struct timespec){ given[i].tv_sec, given[i].tv_usec * NS_PER_US };
	}
	return change_times(task, dirfd, path, exact, 0);
}

long sys_utimes(struct task *task, uaddr_t path, uaddr_t times)
{
	return sys_futimesat(task, AT_FDCWD, path, times);
}

long sys_utime(struct task *task, uaddr_t path, uaddr_t times)
{
	struct utimbuf given;

	if (!times.value)
		return change_times(task, AT_FDCWD, path, NULL, 0);
	if (copy_from_guest(task, &given, times, sizeof(given)) < 0)
		return -EFAULT;
	return change_times(task, AT_FDCWD, path,
			    (struct timespec[]){ { given.actime, 0 }, { given.modtime, 0 } }, 0);
}

long sys_truncate(struct task *task, uaddr_t path, int64_t size)
{
	if (size < 0)
		return -EINVAL;
	return change_at(task, AT_FDCWD, path, 0, &(struct attr_change){ ATTR_SIZE, .size = size });
}

long sys_ftruncate(struct task *task, int fd, int64_t size)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);

	if (size < 0)
		return -EINVAL;
	return file ? file_truncate(task, file, size) : -EBADF;
}

long sys_fallocate(struct task *task, int fd, unsigned mode, int64_t offset, int64_t len)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);

	return file ? file_allocate(task, file, (int)mode, offset, len) : -EBADF;
}

static long sync_fd(struct task *task, int fd, bool data_only)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);

	if (!file)
		return -EBADF;
	return file->ops->sync ? file->ops->sync(file, task, data_only) : -EINVAL;
}

long sys_fsync(struct task *task, int fd)
{
	return sync_fd(task, fd, false);
}

long sys_fdatasync(struct task *task, int fd)
{
	return sync_fd(task, fd, true);
}

long sys_sync_file_range(struct task *task, int fd, int64_t offset, int64_t len, unsigned flags)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);

	if (!file)
		return -EBADF;
	if ((flags & ~(SYNC_FILE_RANGE_WAITS | SYNC_FILE_RANGE_WRITE)) || offset < 0 || len < 0 ||
	    len > INT64_MAX - offset)
		return -EINVAL;
	if (file_type(file) != S_IFREG && file_type(file) != S_IFDIR)
		return -ESPIPE;

	/* Without both, the call promises nothing about what is on the disk. */
	bool must_write = (flags & SYNC_FILE_RANGE_WRITE) && (flags & SYNC_FILE_RANGE_WAIT_AFTER);
	return must_write && file->ops->sync ? file->ops->sync(file, task, true) : 0;
}

static int sync_mount(const struct mount *mount)
{
	const struct superblock *sb = mount->root->sb;

	return sb->sync && !(mount->flags & MOUNT_READ_ONLY) ? sb->sync(mount->root) : 0;
}

long sys_syncfs(struct task *task, int fd)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);

	if (!file)
		return -EBADF;
	return file->mount ? sync_mount(file->mount) : 0;
}

long sys_sync(struct task *task)
{
	/* A container's table does not change while it has tasks. */
	list_for_each(struct mount, mount, &task->fs->mounts->mounts, link)
		sync_mount(mount);
	return 0;
}

long sys_flock(struct task *task, int fd, unsigned operation)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);

	return file ? lock_flock(task, file, (int)operation) : -EBADF;
}
