/* Making, removing and moving names, with the checks and errors of the calls they serve. */
#pragma once

#include <stdbool.h>

#include "vfs/path.h"

/* A name as the guest gives it. */
struct name_at {
	int dirfd;
	const char *name;
};

/* mkdir, mknod, symlink, and bind() of a socket, which turns -EEXIST into -EADDRINUSE. Applies the
 * umask and sets the owner: the caller fills in `mode`, `rdev` and `target`. `made` may be NULL. */
int name_create(struct task *task, struct name_at at, const struct inode_spec *spec,
		struct path *made);

/* The same, for a negative path that has been looked up. With `unnamed` it is O_TMPFILE. */
int name_make(struct task *task, const struct path *path, const struct inode_spec *spec,
	      bool unnamed);

int name_link(struct task *task, const struct path *existing, struct name_at at);
int name_remove(struct task *task, struct name_at at, bool directory);
int name_rename(struct task *task, struct name_at from, struct name_at to, unsigned flags);
