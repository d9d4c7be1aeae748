#include "vfs/acl.h"

#include <errno.h>
#include <string.h>
#include <sys/inotify.h>

#include "kernel/charge.h"
#include "kernel/cred.h"
#include "kernel/task.h"
#include "vfs/attr.h"
#include "vfs/notify.h"
#include "vfs/xattr.h"

static int load(struct dentry *dentry, const char *name, char bytes[XATTR_SIZE_MAX],
		struct acl *acl)
{
	long size = xattr_get_raw(dentry, name, bytes, XATTR_SIZE_MAX);

	*acl = (struct acl){ bytes, MAX(size, 0) };
	/* A host file that cannot be found again cannot be opened either. */
	if (size == -ENODATA || size == -EOPNOTSUPP || size == -ENOENT || size == -ESTALE)
		return 0;
	return (int)MIN(size, 0);
}

int acl_permits(struct dentry *dentry, const struct cred *cred, unsigned mask)
{
	static char bytes[XATTR_SIZE_MAX];
	const struct inode_attr *attr = &dentry->inode->attr;
	struct acl acl;

	/* Like Linux, it does not look at a list whose mask is empty. */
	if (cred->fsuid == attr->uid || !(attr->mode & S_IRWXG))
		return attr_permits(attr, cred, mask);
	if (capabilities_permit(attr->mode, cred, mask))
		return 0;

	int result = load(dentry, ACL_NAME_ACCESS, bytes, &acl);
	if (result < 0 || acl.size == 0)
		return result ?: attr_permits(attr, cred, mask);
	return acl_grants(acl, attr, cred, mask) ? 0 : -EACCES;
}

int acl_inherit(struct dentry *directory, mode_t umask, mode_t *mode, struct acl_heritage *heritage)
{
	static char default_bytes[XATTR_SIZE_MAX], access_bytes[XATTR_SIZE_MAX];
	struct acl defaults;

	*heritage = (struct acl_heritage){ 0 };
	if (S_ISLNK(*mode))
		return 0;
	dentry_refresh(directory);

	int result = load(directory, ACL_NAME_DEFAULT, default_bytes, &defaults);
	if (result < 0)
		return result;
	*mode &= defaults.size ? acl_to_mode(defaults, *mode) : ~umask;
	if (S_ISDIR(*mode))
		heritage->defaults = defaults;
	if (acl_is_extended(defaults)) {
		heritage->access = (struct acl){ memcpy(access_bytes, default_bytes, defaults.size),
						 defaults.size };
		acl_follow_mode(heritage->access, *mode);
	}
	return 0;
}

static int store(struct dentry *dentry, const char *name, struct acl acl)
{
	int result = dentry->sb->ops->set_xattr(dentry, name, acl.bytes, acl.size, 0);

	if (result == 0)
		notify_dentry(dentry, IN_ATTRIB);
	return result;
}

/* The look spares a copy-up, and a host that has no lists. */
static int discard(struct dentry *dentry, const char *name)
{
	long size = xattr_get_raw(dentry, name, NULL, 0);

	return size == -ENODATA || size == -EOPNOTSUPP ? 0 : store(dentry, name, (struct acl){ 0 });
}

static int set_access(struct task *task, const struct path *path, struct acl acl)
{
	const struct inode_attr *attr = &path_inode(path)->attr;
	struct attr_change change = { ATTR_MODE, .mode = acl_to_mode(acl, attr->mode) };

	/* Archivers and copiers set such a list on every file that they make. */
	if (!acl_is_extended(acl))
		return path_change(task, path, &change) ?: discard(path->dentry, ACL_NAME_ACCESS);

	int result = store(path->dentry, ACL_NAME_ACCESS, acl);
	if (result < 0)
		return result;
	dentry_refresh(path->dentry);
	/* As a chmod would, it takes the bit from one who is not in the group. */
	return attr->mode & S_ISGID ? path_change(task, path, &change) : 0;
}

int acl_set(struct task *task, const struct path *path, const char *name, const void *value,
	    size_t size)
{
	const struct inode_attr *attr = &path_inode(path)->attr;
	bool is_default = strcmp(name, ACL_NAME_DEFAULT) == 0;
	AUTO(charged_free) char *copy = value ? charged_alloc(size) : NULL;

	if (value && !copy)
		return -ENOMEM;

	struct acl acl =
		value ? (struct acl){ memcpy(copy, value, size), size } : (struct acl){ 0 };
	long count = acl_vet(acl);
	if (count < 0)
		return (int)count;
	if (!path->dentry->sb->ops->set_xattr || S_ISLNK(attr->mode))
		return -EOPNOTSUPP;
	if (is_default && !S_ISDIR(attr->mode))
		return count > 0 ? -EACCES : 0;
	if (!attr_is_owner(attr, task->cred))
		return -EPERM;
	if (count == 0)
		return discard(path->dentry, name);
	return is_default ? store(path->dentry, name, acl) : set_access(task, path, acl);
}
