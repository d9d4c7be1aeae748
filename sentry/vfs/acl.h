/* POSIX access control lists, as far as mode bits can express them. Archivers and copiers set such
 * a list on every file that they make. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "vfs/path.h"

bool acl_is_name(const char *xattr_name);

/* As setxattr(); a NULL `value` removes the list. One that says more than a mode gets
 * -EOPNOTSUPP: the sentry would not enforce it, so it does not pretend to store it. */
SUSPENDS int acl_set(struct task *task, const struct path *path, const char *name,
		     const void *value, size_t size);
