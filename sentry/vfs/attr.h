/* Reading and changing the attributes of files. Nothing here suspends. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "vfs/path.h"

struct file;
struct statfs;

int path_stat(const struct path *path, struct inode_attr *attr);

/* For any file, with an inode or without. */
int file_stat(struct file *file, struct inode_attr *attr);

int path_statfs(const struct path *path, struct statfs *result);

/* chmod, chown, utimensat and truncate, with their checks. */
int path_change(struct task *task, const struct path *path, const struct attr_change *change);

/* ftruncate and fallocate, likewise. */
int file_truncate(struct task *task, struct file *file, int64_t size);
int file_allocate(struct task *task, struct file *file, int mode, int64_t offset, int64_t length);

/* For a file system, before it writes `length` bytes at `pos`: applies RLIMIT_FSIZE and clears the
 * set-id bits. Returns how many may be written. `task` may be NULL. */
long file_prepare_write(struct task *task, struct file *file, int64_t pos, size_t length);
