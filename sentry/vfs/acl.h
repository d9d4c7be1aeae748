/* POSIX access control lists: who may set one, whom it lets in, and what a new file inherits. They
 * are extended attributes, and no copy is kept here. */
#pragma once

#include "vfs/acl_format.h"
#include "vfs/path.h"

/* Judges a PERMIT_* mask by the file's mode and list, and by capabilities. Returns 0, -EACCES, or
 * the reason why the list cannot be read. */
int acl_permits(struct dentry *dentry, const struct cred *cred, unsigned mask);

/* The lists of a file to be made, which are the file system's to store. */
struct acl_heritage {
	struct acl access, defaults;
};

/* Narrows the mode of a new file in `directory`: by its default list, or without one by `umask`.
 * The lists last until the next call, or the next suspension. */
int acl_inherit(struct dentry *directory, mode_t umask, mode_t *mode,
		struct acl_heritage *heritage);

/* As setxattr(); a NULL `value` removes the list. */
SUSPENDS int acl_set(struct task *task, const struct path *path, const char *name,
		     const void *value, size_t size);
