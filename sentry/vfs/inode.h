/* File systems and their inodes.
 *
 * An inode is one file, whatever its names. It lives while a dentry, an open file or its own file
 * system holds a reference. The layer above has already checked permissions, read-only mounts,
 * and that names exist or do not, when it calls an operation: a file system only does the work.
 *
 * Operations take the dentry by which the file was reached, because a host file can only be
 * reached again by its name. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <time.h>

#include "base/auto.h"
#include "base/list.h"
#include "base/mutex.h"

struct acl_heritage;
struct buffer;
struct cred;
struct dentry;
struct file;
struct inode;
struct mount;
struct path;
struct snapshot;
struct statfs;
struct superblock;
struct task;

#define VFS_BLOCK_SIZE 4096
#define VFS_SECTOR_SIZE 512
#define MODE_EXEC_ANY (S_IXUSR | S_IXGRP | S_IXOTH)

struct inode_attr {
	uint64_t ino;
	dev_t dev;
	dev_t rdev;
	mode_t mode;
	uint32_t nlink;
	uid_t uid;
	gid_t gid;
	int64_t size;
	uint64_t sectors;
	struct timespec atime, mtime, ctime, btime;
};

enum attr_field {
	ATTR_MODE = 1 << 0,
	ATTR_UID = 1 << 1,
	ATTR_GID = 1 << 2,
	ATTR_SIZE = 1 << 3,
	ATTR_ATIME = 1 << 4,
	ATTR_MTIME = 1 << 5,
};

/* A change of attributes. Times may be UTIME_NOW. */
struct attr_change {
	unsigned fields; /* enum attr_field */
	mode_t mode;
	uid_t uid;
	gid_t gid;
	int64_t size;
	struct timespec atime, mtime;
};

/* A file to be made. The umask and the directory's set-group-id bit have been applied. */
struct inode_spec {
	mode_t mode; /* with the type */
	uid_t uid;
	gid_t gid;
	dev_t rdev;
	const char *target; /* of a symbolic link */
	const struct acl_heritage *heritage; /* or NULL. The host hands its lists down by itself. */
};

/* Receives the entries of a directory. `next` is the offset of the entry after this one; `type`
 * is a DT_* value. Returns false, without taking the entry, when it is full. */
struct dir_context {
	bool (*emit)(struct dir_context *context, const char *name, uint64_t ino, unsigned type,
		     int64_t next);
	struct task *task;
};

/* Any member may be NULL: a change then gets EPERM, and an extended attribute EOPNOTSUPP. */
struct inode_ops {
	/* Stores a new reference to the inode that `child` names in its parent, or gives -ENOENT.
	 */
	int (*lookup)(struct dentry *child, struct task *task, struct inode **found);

	/* Whether what `lookup` last said of this name still holds. If not, it is asked again, and
	 * the dentry is kept if the answer is the same. NULL: always. */
	bool (*is_current)(struct dentry *child, struct task *task);

	/* Brings inode->attr up to date, times and size included. */
	int (*refresh)(struct dentry *dentry);

	/* Judges a PERMIT_* mask, before the mode bits do. */
	int (*permit)(struct inode *inode, struct task *task, unsigned mask);

	/* These make the negative dentry `child` exist, and store a new reference. With `unnamed`
	 * (O_TMPFILE) the file is in no directory. */
	int (*create)(struct dentry *child, const struct inode_spec *spec, bool unnamed,
		      struct inode **made);
	int (*link)(struct dentry *existing, struct dentry *child);

	/* unlink or rmdir; gives -ENOTEMPTY. */
	int (*remove)(struct dentry *child);

	/* `to` may be negative. `flags` are RENAME_NOREPLACE or RENAME_EXCHANGE. */
	int (*rename)(struct dentry *from, struct dentry *to, unsigned flags);

	/* Never given ATTR_SIZE. An access list follows the mode, and in `set_xattr` the reverse.
	 */
	int (*change)(struct dentry *dentry, const struct attr_change *change);

	/* Of a regular file, whose `data_lock` the caller holds. Without the first: EINVAL. */
	SUSPENDS int (*resize)(struct dentry *dentry, int64_t size);
	SUSPENDS int (*allocate)(struct file *file, int mode, int64_t offset, int64_t length);

	/* Writes the target, unterminated, and returns its length. */
	int (*read_link)(struct dentry *dentry, struct task *task, char *target, size_t size);

	/* For links that lead to an object and not to a name, as /proc/PID/fd/N does. Returns 1 and
	 * a new reference, or 0 if this is an ordinary link. */
	int (*jump)(struct dentry *dentry, struct task *task, struct path *to);

	/* Gives a regular file its operations, with file_set_ops(). */
	int (*open)(struct file *file, struct task *task);

	/* Adds a directory's entries, "." and ".." apart, with listing_add(). */
	int (*list)(struct dentry *dentry, struct task *task, struct buffer *listing);

	/* fsync() of a directory. NULL: there is nothing to do. */
	SUSPENDS int (*sync)(struct dentry *dentry);

	/* As the calls of the same names; a NULL `value` removes the attribute. */
	long (*get_xattr)(struct dentry *dentry, const char *name, void *value, size_t size);
	long (*list_xattr)(struct dentry *dentry, char *names, size_t size);
	int (*set_xattr)(struct dentry *dentry, const char *name, const void *value, size_t size,
			 int flags);

	/* For a file that the host can lock too: returns a host descriptor that stays open until it
	 * is released, or -EOPNOTSUPP if this file's locks concern the sandbox alone. */
	int (*hold_for_locks)(struct dentry *dentry, bool writable);
	void (*release_for_locks)(struct dentry *dentry, bool writable);

	/* The guest begins or ceases to watch the file with inotify. */
	int (*watch)(struct dentry *dentry, bool begin);

	/* Saves or loads the inode of a dentry that a load cannot look up: one that is removed or
	 * synthetic. Never NULL in a file system that has directories. */
	void (*snapshot)(struct snapshot *snapshot, struct dentry *dentry);

	/* For a file system that outlives the sentry: keeps a number with the file, for good. */
	int (*tag)(struct inode *inode, uint64_t tag);
	bool (*has_tag)(const struct inode *inode, uint64_t tag);

	/* No address space has the file any more. */
	void (*unmapped)(struct inode *inode);

	/* Frees dentry->private. */
	void (*forget)(struct dentry *dentry);

	/* Frees the inode when its last reference goes. */
	void (*destroy)(struct inode *inode);
};

/* One file system. Mounts, dentries and inodes each hold a reference. */
struct superblock {
	const char *type; /* as /proc/mounts shows it */
	const struct inode_ops *ops;
	unsigned references;
	uint32_t magic;
	dev_t dev;
	bool synthetic; /* names come and go unannounced: keep no unused dentry */

	/* May be NULL. Fills in the counts, and may replace the type. */
	int (*statfs)(struct dentry *dentry, struct statfs *result);

	/* May be NULL, and may suspend. Flushes the file system that holds a mount's root. */
	SUSPENDS int (*sync)(struct dentry *root);

	/* Saves or loads all that the mount holds. NULL if it keeps nothing in the sentry. */
	void (*snapshot)(struct snapshot *snapshot, struct mount *mount);

	/* May be NULL. Called once before each path is resolved through this file system. */
	void (*catch_up)(void);

	void (*destroy)(struct superblock *sb);
};

struct inode {
	struct superblock *sb;
	unsigned references;
	struct inode_attr attr; /* type, owner and mode are current after a lookup */
	struct inode *origin; /* borrowed: the host file under an overlay's, or NULL */
	struct inode *above; /* borrowed: the reverse, while that one is watched */

	unsigned opens; /* open files, O_PATH ones apart */
	unsigned writers; /* files open for writing */
	unsigned executors; /* files held by path_open_exec() */
	unsigned mappers; /* address spaces that have it mapped, or had when last looked at */
	bool lower_is_mapped; /* shared, and has not been copied up since: see mm/follow.h */
	bool orphaned; /* only they keep it: see mm/orphan.h */
	unsigned deny_marks; /* how many scopes deny this inode */
	bool unprivileged; /* known to have no file capabilities */
	bool linkable; /* made by O_TMPFILE without O_EXCL */

	/* Held throughout a write, a truncation or an allocation, each of which may be long and is
	 * atomic among the others. As on Linux, a read does not wait for it. */
	struct mutex data_lock;

	struct list watches;

	/* Borrowed: the pipe behind a FIFO, or the socket bound here. Whoever sets it holds a
	 * reference to the inode until they clear it. */
	void *endpoint;
};

/* Gives the file system one reference and a device number of its own. */
void superblock_init(struct superblock *sb, const char *type, uint32_t magic,
		     const struct inode_ops *ops);
void superblock_put(struct superblock *sb);

/* Gives a zeroed inode one reference. */
void inode_init(struct inode *inode, struct superblock *sb);

static inline struct inode *inode_get(struct inode *inode)
{
	inode->references++;
	return inode;
}

/* Takes NULL. */
void inode_put(struct inode *inode);
DEFINE_AUTO(struct inode *, inode_put)

/* Call it when the file has lost a name or an open file. */
void inode_check_gone(struct inode *inode);

static inline bool inode_is_dir(const struct inode *inode)
{
	return S_ISDIR(inode->attr.mode);
}

/* The time with which files are stamped. */
struct timespec inode_now(void);

/* Applies a change, the size apart, to attributes that live in memory. */
void inode_attr_apply(struct inode_attr *attr, const struct attr_change *change);

/* The values are those of access(2). */
enum permit {
	PERMIT_EXEC = 1,
	PERMIT_WRITE = 2,
	PERMIT_READ = 4,
};

/* Whether `cred` has what overrides any mode or list, for a PERMIT_* mask. */
bool capabilities_permit(mode_t mode, const struct cred *cred, unsigned mask);

/* Judges a PERMIT_* mask by mode bits and capabilities. Returns 0 or -EACCES. */
int attr_permits(const struct inode_attr *attr, const struct cred *cred, unsigned mask);
