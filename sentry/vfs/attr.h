/* Reading and changing the attributes of files. Only truncating by name suspends, for a lease. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "vfs/path.h"

struct file;
struct statfs;
struct uio;

int path_stat(const struct path *path, struct inode_attr *attr);

/* For any file, with an inode or without. */
int file_stat(struct file *file, struct inode_attr *attr);

int path_statfs(const struct path *path, struct statfs *result);

/* chmod, chown, utimensat and truncate, with their checks. An id of -1 stays as it is. */
SUSPENDS int path_change(struct task *task, const struct path *path,
			 const struct attr_change *change);

/* Whether `cred` may do what only a file's owner may. */
bool attr_is_owner(const struct inode_attr *attr, const struct cred *cred);

/* Sets the size of a regular file that the task has been found to be allowed to write. */
SUSPENDS int dentry_resize(struct task *task, struct dentry *dentry, int64_t size);

/* ftruncate and fallocate, likewise. */
SUSPENDS int file_truncate(struct task *task, struct file *file, int64_t size);
SUSPENDS int file_allocate(struct task *task, struct file *file, int mode, int64_t offset,
			   int64_t length);

/* For one that keeps its own times, after a read: Linux's relatime, but for its daily update. */
void file_note_access(struct file *file);

/* For a file system, before it reads at `pos`. */
SUSPENDS void file_prepare_read(struct file *file, struct uio *dst, int64_t pos);

/* For a file system, before it writes `length` bytes at `pos`: applies RLIMIT_FSIZE and clears the
 * set-id bits. Returns how many may be written. `task` may be NULL. */
long file_prepare_write(struct task *task, struct file *file, int64_t pos, size_t length);
