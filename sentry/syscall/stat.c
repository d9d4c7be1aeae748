/* The calls that ask about a file and change nothing. */
#include "syscall/handlers.h"

#include <fcntl.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>

#include "kernel/uaccess.h"
#include "syscall/path_argument.h"
#include "syscall/stat.h"
#include "vfs/attr.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"
#include "vfs/mount.h"
#include "vfs/walk.h"

#define AT_STAT_FLAGS (AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH | AT_STATX_SYNC_TYPE)

struct facts {
	struct inode_attr attr;
	unsigned mount_id;
	bool is_mount_root;
};

static void note_mount(struct facts *facts, const struct mount *mount, const struct dentry *dentry)
{
	facts->mount_id = mount ? mount->id : 0;
	facts->is_mount_root = mount && mount->table && mount->root == dentry;
}

static int facts_of_fd(struct task *task, int fd, struct facts *facts)
{
	struct file *file = fdtable_peek(task->fds, fd);

	if (!file)
		return -EBADF;
	note_mount(facts, file->mount, file->dentry);
	return file_stat(file, &facts->attr);
}

static int facts_at(struct task *task, int dirfd, uaddr_t path, unsigned flags, struct facts *facts)
{
	AUTO(path_put) struct path found = { 0 };
	char name[PATH_MAX];

	if (flags & ~AT_STAT_FLAGS)
		return -EINVAL;
	name[0] = '\0';

	int result = path.value || !(flags & AT_EMPTY_PATH) ? name_from_guest(task, path, name) : 0;
	if (result < 0)
		return result;
	if (!name[0] && (flags & AT_EMPTY_PATH) && dirfd != AT_FDCWD)
		return facts_of_fd(task, dirfd, facts);

	result = path_lookup(task, dirfd, name, lookup_flags_of(flags), &found);
	if (result < 0)
		return result;
	note_mount(facts, found.mount, found.dentry);
	return path_stat(&found, &facts->attr);
}

static struct stat stat_from(const struct inode_attr *attr)
{
	return (struct stat){
		.st_dev = attr->dev,
		.st_ino = attr->ino,
		.st_nlink = attr->nlink,
		.st_mode = attr->mode,
		.st_uid = attr->uid,
		.st_gid = attr->gid,
		.st_rdev = attr->rdev,
		.st_size = attr->size,
		.st_blksize = VFS_BLOCK_SIZE,
		.st_blocks = (blkcnt_t)attr->sectors,
		.st_atim = attr->atime,
		.st_mtim = attr->mtime,
		.st_ctim = attr->ctime,
	};
}

static int stat_to_guest(struct task *task, uaddr_t buf, const struct inode_attr *attr)
{
	struct stat stat = stat_from(attr);

	return copy_to_guest(task, buf, &stat, sizeof(stat));
}

long sys_newfstatat(struct task *task, int dirfd, uaddr_t path, uaddr_t buf, unsigned flags)
{
	struct facts facts;

	int result = facts_at(task, dirfd, path, flags, &facts);
	return result < 0 ? result : stat_to_guest(task, buf, &facts.attr);
}

long sys_stat(struct task *task, uaddr_t path, uaddr_t buf)
{
	return sys_newfstatat(task, AT_FDCWD, path, buf, 0);
}

long sys_lstat(struct task *task, uaddr_t path, uaddr_t buf)
{
	return sys_newfstatat(task, AT_FDCWD, path, buf, AT_SYMLINK_NOFOLLOW);
}

long sys_fstat(struct task *task, int fd, uaddr_t buf)
{
	struct facts facts;

	int result = facts_of_fd(task, fd, &facts);
	return result < 0 ? result : stat_to_guest(task, buf, &facts.attr);
}

static struct statx_timestamp timestamp_of(struct timespec time)
{
	return (struct statx_timestamp){ .tv_sec = time.tv_sec, .tv_nsec = time.tv_nsec };
}

static struct statx statx_from(const struct facts *facts)
{
	const struct inode_attr *attr = &facts->attr;

	return (struct statx){
		.stx_mask =
			STATX_BASIC_STATS | STATX_MNT_ID | (attr->btime.tv_sec ? STATX_BTIME : 0),
		.stx_blksize = VFS_BLOCK_SIZE,
		.stx_attributes = facts->is_mount_root ? STATX_ATTR_MOUNT_ROOT : 0,
		.stx_attributes_mask = STATX_ATTR_MOUNT_ROOT,
		.stx_nlink = attr->nlink,
		.stx_uid = attr->uid,
		.stx_gid = attr->gid,
		.stx_mode = attr->mode,
		.stx_ino = attr->ino,
		.stx_size = attr->size,
		.stx_blocks = attr->sectors,
		.stx_atime = timestamp_of(attr->atime),
		.stx_btime = timestamp_of(attr->btime),
		.stx_ctime = timestamp_of(attr->ctime),
		.stx_mtime = timestamp_of(attr->mtime),
		.stx_rdev_major = major(attr->rdev),
		.stx_rdev_minor = minor(attr->rdev),
		.stx_dev_major = major(attr->dev),
		.stx_dev_minor = minor(attr->dev),
		.stx_mnt_id = facts->mount_id,
	};
}

static int statx_to_guest(struct task *task, uaddr_t buf, const struct facts *facts)
{
	struct statx statx = statx_from(facts);

	return copy_to_guest(task, buf, &statx, sizeof(statx));
}

int stat_of_new_file(struct file *file, struct stat *stat, struct statx *statx)
{
	struct facts facts;
	int result = path_stat(&(struct path){ file->mount, file->dentry }, &facts.attr);

	if (result < 0)
		return result;
	note_mount(&facts, file->mount, file->dentry);
	*stat = stat_from(&facts.attr);
	*statx = statx_from(&facts);
	return 0;
}

long sys_statx(struct task *task, int dirfd, uaddr_t path, unsigned flags, unsigned mask,
	       uaddr_t buf)
{
	struct facts facts;

	if ((mask & STATX__RESERVED) || (flags & AT_STATX_SYNC_TYPE) == AT_STATX_SYNC_TYPE)
		return -EINVAL;

	int result = facts_at(task, dirfd, path, flags, &facts);
	return result < 0 ? result : statx_to_guest(task, buf, &facts);
}

static int statfs_to_guest(struct task *task, uaddr_t buf, const struct path *path)
{
	struct statfs facts;

	int result = path_statfs(path, &facts);
	return result < 0 ? result : copy_to_guest(task, buf, &facts, sizeof(facts));
}

long sys_statfs(struct task *task, uaddr_t path, uaddr_t buf)
{
	AUTO(path_put) struct path found = { 0 };

	int result = path_from_guest(task, AT_FDCWD, path, LOOKUP_FOLLOW, &found);
	return result < 0 ? result : statfs_to_guest(task, buf, &found);
}

long sys_fstatfs(struct task *task, int fd, uaddr_t buf)
{
	AUTO(path_put) struct path found = { 0 };

	int result = fd < 0 ? -EBADF : path_lookup(task, fd, "", LOOKUP_EMPTY, &found);
	return result < 0 ? result : statfs_to_guest(task, buf, &found);
}

long sys_faccessat2(struct task *task, int dirfd, uaddr_t path, unsigned mode, unsigned flags)
{
	bool effective = flags & AT_EACCESS;
	AUTO(path_put) struct path found = { 0 };

	if ((mode & ~(R_OK | W_OK | X_OK)) ||
	    (flags & ~(AT_EACCESS | AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)))
		return -EINVAL;

	int result =
		path_from_guest(task, dirfd, path,
				lookup_flags_of(flags) | (effective ? 0 : LOOKUP_REAL_IDS), &found);
	if (result < 0 || mode == F_OK)
		return result;

	struct cred *cred = effective ? cred_get(task->cred) : cred_for_access(task->cred);
	result = cred ? path_permits_as(task, cred, &found, mode) : -ENOMEM;
	cred_put(cred);
	return result;
}

long sys_faccessat(struct task *task, int dirfd, uaddr_t path, unsigned mode)
{
	return sys_faccessat2(task, dirfd, path, mode, 0);
}

long sys_access(struct task *task, uaddr_t path, unsigned mode)
{
	return sys_faccessat2(task, AT_FDCWD, path, mode, 0);
}

long sys_readlinkat(struct task *task, int dirfd, uaddr_t path, uaddr_t buf, int size)
{
	AUTO(path_put) struct path found = { 0 };
	char text[PATH_MAX];

	int result = size <= 0 ? -EINVAL : name_from_guest(task, path, text);
	if (result == 0)
		result = path_lookup(task, dirfd, text, LOOKUP_EMPTY, &found);
	if (result < 0)
		return result;
	if (!S_ISLNK(path_inode(&found)->attr.mode))
		return text[0] ? -EINVAL : -ENOENT;

	int length =
		found.dentry->sb->ops->read_link(found.dentry, task, text, MIN(size, PATH_MAX));
	result = length < 0 ? length : copy_to_guest(task, buf, text, length);
	return result < 0 ? result : length;
}

long sys_readlink(struct task *task, uaddr_t path, uaddr_t buf, int size)
{
	return sys_readlinkat(task, AT_FDCWD, path, buf, size);
}
