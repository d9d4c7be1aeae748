/* Extended attributes: the namespaces, and who may use each. */
#pragma once

#include <linux/limits.h>
#include <stddef.h>

#include "vfs/path.h"

/* Where hostfs keeps an owner that the host cannot store. To guests there is no such attribute. */
#define XATTR_NAME_OWNER "user.picket.owner"

/* As the calls of the same names. For xattr_set(), a NULL `value` removes the attribute. */
long xattr_get(struct task *task, const struct path *path, const char *name, void *value,
	       size_t size);
long xattr_list(struct task *task, const struct path *path, char names[XATTR_LIST_MAX]);
SUSPENDS int xattr_set(struct task *task, const struct path *path, const char *name,
		       const void *value, size_t size, int flags);

/* With no check: for the sentry's own use. Any negative result means that there is none. */
long xattr_get_raw(struct dentry *dentry, const char *name, void *value, size_t size);
long xattr_list_raw(struct dentry *dentry, bool trusted, char names[XATTR_LIST_MAX]);
