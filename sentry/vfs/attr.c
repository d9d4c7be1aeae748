#include "vfs/attr.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/resource.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include "kernel/cred.h"
#include "kernel/prefault.h"
#include "kernel/signal.h"
#include "kernel/task.h"
#include "vfs/anon_inode.h"
#include "vfs/file.h"
#include "vfs/lease.h"
#include "vfs/mount.h"
#include "vfs/notify.h"
#include "vfs/walk.h"

#define ATTR_OWNER (ATTR_UID | ATTR_GID)
#define ATTR_TIMES (ATTR_ATIME | ATTR_MTIME)

/* In statfs.f_flags, says that the field is filled in. */
#define ST_VALID 0x20
#define ST_NO_SYMLINKS 0x2000 /* ST_NOSYMFOLLOW, which older C libraries lack */

#define FALLOC_FL_KNOWN                                                          \
	(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE | FALLOC_FL_COLLAPSE_RANGE | \
	 FALLOC_FL_ZERO_RANGE | FALLOC_FL_INSERT_RANGE)

int path_stat(const struct path *path, struct inode_attr *attr)
{
	int result = dentry_refresh(path->dentry);
	if (result == 0)
		*attr = path_inode(path)->attr;
	return result;
}

int file_stat(struct file *file, struct inode_attr *attr)
{
	if (!file->dentry) {
		anon_inode_stat(file, attr);
		return 0;
	}
	if (file->dentry->sb->catch_up)
		file->dentry->sb->catch_up();

	/* An open file outlives its name: what was last known of it will do. */
	int result = dentry_refresh(file->dentry);
	if (result < 0 && result != -ENOENT && result != -ESRCH)
		return result;
	*attr = file->inode->attr;
	return 0;
}

static unsigned long statfs_flags(unsigned flags)
{
	return ST_VALID | (flags & MOUNT_READ_ONLY ? ST_RDONLY : 0) |
	       (flags & MOUNT_NOSUID ? ST_NOSUID : 0) | (flags & MOUNT_NODEV ? ST_NODEV : 0) |
	       (flags & MOUNT_NOEXEC ? ST_NOEXEC : 0) | (flags & MOUNT_NOATIME ? ST_NOATIME : 0) |
	       (flags & MOUNT_NODIRATIME ? ST_NODIRATIME : 0) |
	       (flags & (MOUNT_NOATIME | MOUNT_STRICTATIME) ? 0 : ST_RELATIME) |
	       (flags & MOUNT_NOSYMFOLLOW ? ST_NO_SYMLINKS : 0);
}

int path_statfs(const struct path *path, struct statfs *result)
{
	const struct superblock *sb = path->dentry->sb;

	*result = (struct statfs){
		.f_type = sb->magic,
		.f_bsize = VFS_BLOCK_SIZE,
		.f_frsize = VFS_BLOCK_SIZE,
		.f_namelen = NAME_MAX,
		.f_fsid = { { (int)path_inode(path)->attr.dev } },
		.f_flags = (long)statfs_flags(path->mount->flags),
	};
	return sb->statfs ? sb->statfs(path->dentry, result) : 0;
}

bool attr_is_owner(const struct inode_attr *attr, const struct cred *cred)
{
	return cred->fsuid == attr->uid || cred_capable(cred, CAP_FOWNER);
}

static bool may_keep_setgid(const struct cred *cred, gid_t gid)
{
	return cred_in_group(cred, gid) || cred_capable(cred, CAP_FSETID);
}

/* The mode that a file is left with when its contents or its owner change. */
static mode_t without_set_ids(const struct inode_attr *attr, const struct cred *cred)
{
	mode_t mode = attr->mode & ~S_ISUID;

	return (mode & S_IXGRP) || !may_keep_setgid(cred, attr->gid) ? mode & ~S_ISGID : mode;
}

static void drop_file_capabilities(struct dentry *dentry)
{
	const struct inode_ops *ops = dentry->sb->ops;

	if (dentry->inode->unprivileged)
		return;
	if (ops->get_xattr && ops->get_xattr(dentry, CRED_FILE_CAPS_NAME, NULL, 0) >= 0 &&
	    ops->set_xattr(dentry, CRED_FILE_CAPS_NAME, NULL, 0, 0) < 0)
		return;
	dentry->inode->unprivileged = true;
}

static int apply(struct dentry *dentry, const struct attr_change *change)
{
	return dentry->sb->ops->change ? dentry->sb->ops->change(dentry, change) : -EPERM;
}

/* A file's privileges were granted to its contents, and do not survive a change of them. */
static int drop_privileges(struct task *task, struct dentry *dentry)
{
	const struct inode_attr *attr = &dentry->inode->attr;

	drop_file_capabilities(dentry);
	if (!(attr->mode & (S_ISUID | S_ISGID)) || !task || cred_capable(task->cred, CAP_FSETID))
		return 0;

	struct attr_change change = { ATTR_MODE, .mode = without_set_ids(attr, task->cred) };
	return change.mode == attr->mode ? 0 : apply(dentry, &change);
}

static uint64_t size_limit(const struct task *task)
{
	return task ? task_rlimit(task, RLIMIT_FSIZE) : RLIM_INFINITY;
}

static int exceed_size_limit(struct task *task)
{
	signal_raise(task, SIGXFSZ);
	return -EFBIG;
}

static int may_grow_to(struct task *task, const struct inode *inode, int64_t size)
{
	if (size > inode->attr.size && (uint64_t)size > size_limit(task))
		return exceed_size_limit(task);
	return 0;
}

void file_note_access(struct file *file)
{
	struct inode_attr *attr = &file->inode->attr;

	if (!(file->flags & O_NOATIME) &&
	    !(file->mount->flags & (MOUNT_NOATIME | MOUNT_READ_ONLY)) &&
	    ((file->mount->flags & MOUNT_STRICTATIME) ||
	     ns_from_timespec(attr->atime) <=
		     MAX(ns_from_timespec(attr->mtime), ns_from_timespec(attr->ctime))))
		attr->atime = inode_now();
}

void file_prepare_read(struct file *file, struct uio *dst, int64_t pos)
{
	if (pos < file->inode->attr.size)
		uio_prefault(dst, MIN(dst->left, (uint64_t)(file->inode->attr.size - pos)));
}

long file_prepare_write(struct task *task, struct file *file, int64_t pos, size_t length)
{
	uint64_t limit = size_limit(task);

	if (length == 0)
		return 0;
	if ((uint64_t)pos >= limit)
		return exceed_size_limit(task);
	if (pos == INT64_MAX)
		return -EFBIG;

	int result = drop_privileges(task, file->dentry);
	if (result < 0)
		return result;
	return (long)MIN(length, MIN(limit, (uint64_t)INT64_MAX) - pos);
}

int dentry_resize(struct task *task, struct dentry *dentry, int64_t size)
{
	/* What is written to a synthetic file is a command; there is nothing to cut. */
	if (dentry->sb->synthetic)
		return 0;
	if (!dentry->sb->ops->resize)
		return -EINVAL;

	MUTEX_GUARD(&dentry->inode->data_lock);
	int result = may_grow_to(task, dentry->inode, size);
	if (result == 0)
		result = dentry->sb->ops->resize(dentry, size);
	if (result == 0)
		result = drop_privileges(task, dentry);
	if (result == 0)
		notify_dentry(dentry, IN_MODIFY);
	return result;
}

static int path_truncate(struct task *task, const struct path *path, int64_t size)
{
	struct inode *inode = path_inode(path);

	if (!S_ISREG(inode->attr.mode))
		return inode_is_dir(inode) ? -EISDIR : -EINVAL;

	int result = path_permits(task, path, PERMIT_WRITE);
	if (result == 0)
		result = lease_break(task, path_inode(path), O_WRONLY);
	if (result < 0)
		return result;
	if (inode->executors > 0)
		return -ETXTBSY;

	/* Nor may anyone begin to run it meanwhile. */
	inode->writers++;
	result = dentry_resize(task, path->dentry, size);
	inode->writers--;
	return result;
}

int file_truncate(struct task *task, struct file *file, int64_t size)
{
	if (size < 0 || file_type(file) != S_IFREG || !(file->mode & FILE_WRITABLE))
		return -EINVAL;
	if (!file->dentry)
		return file->ops->resize ? file->ops->resize(file, size) : -EINVAL;
	return dentry_resize(task, file->dentry, size);
}

static int check_allocate_mode(int mode)
{
	int operation = mode & ~FALLOC_FL_KEEP_SIZE;
	bool keeps_size = mode & FALLOC_FL_KEEP_SIZE;

	if ((mode & ~FALLOC_FL_KNOWN) || __builtin_popcount(operation) > 1 ||
	    (operation == FALLOC_FL_PUNCH_HOLE && !keeps_size) ||
	    ((operation & (FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE)) && keeps_size))
		return -EOPNOTSUPP;
	return 0;
}

static int may_allocate(struct file *file, int mode, int64_t offset, int64_t length)
{
	if (offset < 0 || length <= 0)
		return -EINVAL;

	int result = check_allocate_mode(mode);
	if (result < 0)
		return result;
	if (!(file->mode & FILE_WRITABLE))
		return -EBADF;
	if (file_type(file) != S_IFREG)
		return file_type(file) == S_IFIFO ? -ESPIPE : -ENODEV;
	if (length > INT64_MAX - offset)
		return -EFBIG;
	return (file->inode ? file->inode->sb->ops->allocate : file->ops->allocate) ? 0
										    : -EOPNOTSUPP;
}

int file_allocate(struct task *task, struct file *file, int mode, int64_t offset, int64_t length)
{
	int result = may_allocate(file, mode, offset, length);
	if (result < 0)
		return result;
	if (file->ops->allocate)
		return file->ops->allocate(file, mode, offset, length);

	MUTEX_GUARD(&file->inode->data_lock);
	if (!(mode & FALLOC_FL_KEEP_SIZE))
		result = may_grow_to(task, file->inode, offset + length);
	if (result == 0)
		result = drop_privileges(task, file->dentry);
	if (result == 0)
		result = file->inode->sb->ops->allocate(file, mode, offset, length);
	if (result == 0)
		notify_file(file, IN_MODIFY);
	return result;
}

static int vet_owner(struct attr_change *change, const struct inode_attr *attr,
		     const struct cred *cred)
{
	if (change->uid == CRED_ID_NONE)
		change->fields &= ~ATTR_UID;
	if (change->gid == CRED_ID_NONE)
		change->fields &= ~ATTR_GID;

	bool same_user = !(change->fields & ATTR_UID) || change->uid == attr->uid;
	bool own_group = !(change->fields & ATTR_GID) || change->gid == attr->gid ||
			 cred_in_group(cred, change->gid);
	if ((change->fields & ATTR_OWNER) && !cred_capable(cred, CAP_CHOWN) &&
	    !(cred->fsuid == attr->uid && same_user && own_group))
		return -EPERM;

	change->mode = without_set_ids(attr, cred);
	if (!S_ISDIR(attr->mode) && change->mode != attr->mode)
		change->fields |= ATTR_MODE;
	return 0;
}

static int vet_mode(struct attr_change *change, const struct inode_attr *attr,
		    const struct cred *cred)
{
	if (S_ISLNK(attr->mode))
		return -EOPNOTSUPP;
	if (!attr_is_owner(attr, cred))
		return -EPERM;
	if (!may_keep_setgid(cred, change->fields & ATTR_GID ? change->gid : attr->gid))
		change->mode &= ~S_ISGID;
	return 0;
}

static int vet_times(const struct attr_change *change, struct task *task, struct dentry *dentry)
{
	bool touches = (change->fields & ATTR_TIMES) == ATTR_TIMES &&
		       change->atime.tv_nsec == UTIME_NOW && change->mtime.tv_nsec == UTIME_NOW;

	if (attr_is_owner(&dentry->inode->attr, task->cred))
		return 0;
	return touches ? dentry_permits(dentry, task, task->cred, PERMIT_WRITE) : -EPERM;
}

static uint32_t change_event(unsigned fields)
{
	if (fields == ATTR_ATIME)
		return IN_ACCESS;
	return fields == ATTR_MTIME ? IN_MODIFY : IN_ATTRIB;
}

int path_change(struct task *task, const struct path *path, const struct attr_change *change)
{
	struct inode *inode = path_inode(path);
	struct attr_change vetted = *change;

	if (change->fields & ATTR_SIZE)
		return path_truncate(task, path, change->size);

	int result = path_may_change(task, path);
	if (result == 0 && (vetted.fields & ATTR_OWNER))
		result = vet_owner(&vetted, &inode->attr, task->cred);
	if (result == 0 && (vetted.fields & ATTR_MODE))
		result = vet_mode(&vetted, &inode->attr, task->cred);
	if (result == 0 && (vetted.fields & ATTR_TIMES))
		result = vet_times(&vetted, task, path->dentry);
	if (result == 0)
		result = apply(path->dentry, &vetted);
	if (result < 0)
		return result;

	if ((change->fields & ATTR_OWNER) && S_ISREG(inode->attr.mode))
		drop_file_capabilities(path->dentry);
	if (vetted.fields)
		notify_dentry(path->dentry, change_event(vetted.fields));
	return 0;
}
