/* Three namespaces are open: user, trusted and security. System has only the lists of acl.h. */
#include "vfs/xattr.h"

#include <linux/limits.h>
#include <string.h>
#include <sys/inotify.h>

#include "kernel/cred.h"
#include "kernel/task.h"
#include "vfs/acl.h"
#include "vfs/attr.h"
#include "vfs/deny.h"
#include "vfs/notify.h"
#include "vfs/walk.h"

enum xattr_space {
	XATTR_USER,
	XATTR_TRUSTED,
	XATTR_SECURITY,
	XATTR_ACL,
};

static const char *const prefixes[] = {
	[XATTR_USER] = "user.",
	[XATTR_TRUSTED] = "trusted.",
	[XATTR_SECURITY] = "security.",
};

/* Returns an enum xattr_space, or an errno. */
static int space_of(const char *name)
{
	if (acl_is_name(name))
		return XATTR_ACL;
	if (strcmp(name, XATTR_NAME_OWNER) == 0)
		return -EOPNOTSUPP;
	for (size_t space = 0; space < ARRAY_SIZE(prefixes); space++) {
		size_t length = strlen(prefixes[space]);

		if (strncmp(name, prefixes[space], length) == 0)
			return name[length] ? (int)space : -EINVAL;
	}
	return -EOPNOTSUPP;
}

static int may_use_user(struct task *task, struct dentry *dentry, bool writes)
{
	const struct inode *inode = dentry->inode;
	mode_t mode = inode->attr.mode;

	if (!S_ISREG(mode) && !S_ISDIR(mode))
		return writes ? -EPERM : -ENODATA;
	if (writes && S_ISDIR(mode) && (mode & S_ISVTX) && !attr_is_owner(&inode->attr, task->cred))
		return -EPERM;
	return dentry_permits(dentry, task, task->cred, writes ? PERMIT_WRITE : PERMIT_READ);
}

static int may_use(struct task *task, struct dentry *dentry, const char *name, bool writes)
{
	int space = space_of(name);
	int needed = strcmp(name, CRED_FILE_CAPS_NAME) == 0 ? CAP_SETFCAP : CAP_SYS_ADMIN;

	switch (space) {
	case XATTR_USER:
		return may_use_user(task, dentry, writes);
	case XATTR_TRUSTED:
		if (cred_capable(task->cred, needed))
			return 0;
		return writes ? -EPERM : -ENODATA;
	case XATTR_SECURITY:
		return !writes || cred_capable(task->cred, needed) ? 0 : -EPERM;
	case XATTR_ACL:
		return S_ISLNK(dentry->inode->attr.mode) ? -EOPNOTSUPP : 0;
	default:
		return space;
	}
}

long xattr_get_raw(struct dentry *dentry, const char *name, void *value, size_t size)
{
	const struct inode_ops *ops = dentry->sb->ops;

	return ops->get_xattr ? ops->get_xattr(dentry, name, value, size) : -EOPNOTSUPP;
}

long xattr_get(struct task *task, const struct path *path, const char *name, void *value,
	       size_t size)
{
	int result = deny_check(task, path, false);
	if (result == 0)
		result = may_use(task, path->dentry, name, false);
	return result < 0 ? result : xattr_get_raw(path->dentry, name, value, size);
}

int xattr_set(struct task *task, const struct path *path, const char *name, const void *value,
	      size_t size, int flags)
{
	const struct inode_ops *ops = path->dentry->sb->ops;

	int result = path_may_change(task, path);
	if (result == 0 && acl_is_name(name))
		return acl_set(task, path, name, value, size);
	if (result == 0)
		result = may_use(task, path->dentry, name, true);
	if (result < 0)
		return result;
	if (value && strcmp(name, CRED_FILE_CAPS_NAME) == 0) {
		if (!cred_file_caps_valid(value, size))
			return -EINVAL;
		path_inode(path)->unprivileged = false;
	}

	result = ops->set_xattr ? ops->set_xattr(path->dentry, name, value, size, flags)
				: -EOPNOTSUPP;
	if (result == 0)
		notify_dentry(path->dentry, IN_ATTRIB);
	return result;
}

long xattr_list_raw(struct dentry *dentry, bool trusted, char names[XATTR_LIST_MAX])
{
	const struct inode_ops *ops = dentry->sb->ops;
	long total = ops->list_xattr ? ops->list_xattr(dentry, names, XATTR_LIST_MAX) : 0;
	long kept = 0;

	for (long at = 0, length; at < total; at += length) {
		int space = space_of(names + at);

		length = (long)strlen(names + at) + 1;
		if (space >= 0 && (space != XATTR_TRUSTED || trusted)) {
			memmove(names + kept, names + at, length);
			kept += length;
		}
	}
	return total < 0 ? total : kept;
}

long xattr_list(struct task *task, const struct path *path, char names[XATTR_LIST_MAX])
{
	int result = deny_check(task, path, false);
	if (result < 0)
		return result;
	return xattr_list_raw(path->dentry, cred_capable(task->cred, CAP_SYS_ADMIN), names);
}
