/* Paths: places in a mount tree, and how names are resolved to them.
 *
 * The sentry resolves every name itself, one component at a time, with the task's credentials,
 * root and working directory. Names are the sentry's own copies. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "vfs/dentry.h"

struct file;
struct mount;
struct task;

/* Owns a reference to both, or is zeroed: `AUTO(path_put) struct path path = { 0 }`. */
struct path {
	struct mount *mount;
	struct dentry *dentry;
};

enum lookup_flags {
	LOOKUP_FOLLOW = 1 << 0, /* follow a symbolic link at the end */
	LOOKUP_DIRECTORY = 1 << 1,
	LOOKUP_EMPTY = 1 << 2, /* "" names `dirfd` itself */
	LOOKUP_REAL_IDS = 1 << 3, /* judge as access(2) does */

	/* openat2()'s RESOLVE_* flags. */
	LOOKUP_NO_XDEV = 1 << 4,
	LOOKUP_NO_JUMPS = 1 << 5,
	LOOKUP_NO_SYMLINKS = 1 << 6,
	LOOKUP_BENEATH = 1 << 7,
	LOOKUP_IN_ROOT = 1 << 8,
};

/* Returns a copy with references of its own. */
struct path path_get(const struct path *path);

/* Drops the references and zeroes *path, which may be zeroed already. */
void path_put(struct path *path);

static inline void path_put_auto(struct path *path)
{
	path_put(path);
}

static inline struct inode *path_inode(const struct path *path)
{
	return path->dentry->inode;
}

static inline bool path_equal(const struct path *a, const struct path *b)
{
	return a->mount == b->mount && a->dentry == b->dentry;
}

/* Resolves `name`, relative to `dirfd` or AT_FDCWD, to something that exists. */
int path_lookup(struct task *task, int dirfd, const char *name, unsigned flags, struct path *found);

/* The path of any open file, for /proc/PID/fd/N to jump to. A pipe, a socket or the like gets an
 * anonymous inode, which answers stat() as the file does and opens through its `reopen` operation.
 */
int path_of_file(struct file *file, struct path *path);

/* Judges a PERMIT_* mask: mode bits, capabilities, the mount's flags and the task's scope. */
int path_permits(struct task *task, const struct path *path, unsigned mask);

/* Writes the absolute name of `path` as seen from `root`, terminated, and returns its length or
 * -ENAMETOOLONG. A removed name ends in " (deleted)"; one outside `root` is given from the root of
 * its own tree. */
int path_format(const struct path *path, const struct path *root, char *text, size_t size);

/* The text of the link /proc/PID/fd/N, as `viewer` sees it. For any file; as path_format(). */
int file_format_path(struct task *viewer, struct file *file, char *text, size_t size);

/* Whether `path` is `root` or lies below it. */
bool path_is_under(const struct path *path, const struct path *root);

/* path_format() without the " (deleted)", for a path that may be negative. */
int path_format_name(const struct path *path, const struct path *root, char *text, size_t size);

/* Moves a borrowed path to its parent, or from the root of a mount to what that covers. Returns
 * false at the top. */
bool path_step_up(struct path *path);
