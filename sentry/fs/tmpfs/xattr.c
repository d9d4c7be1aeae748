/* Extended attributes in memory. An overlay's file shows its lower file's until it is raised. */
#include <string.h>
#include <sys/xattr.h>

#include "fs/tmpfs/inode.h"
#include "kernel/charge.h"
#include "kernel/snapshot.h"
#include "vfs/acl.h"
#include "vfs/xattr.h"

struct tmp_xattr {
	struct list link;
	size_t size;
	char *value; /* follows the name */
	char name[];
};

static struct tmp_xattr *find(const struct tmp_inode *inode, const char *name)
{
	list_for_each(struct tmp_xattr, xattr, &inode->xattrs, link) {
		if (strcmp(xattr->name, name) == 0)
			return xattr;
	}
	return NULL;
}

static long list_own(const struct tmp_inode *inode, char *names, size_t size)
{
	size_t total = 0;

	list_for_each(struct tmp_xattr, xattr, &inode->xattrs, link) {
		size_t length = strlen(xattr->name) + 1;

		if (size > 0 && total + length > size)
			return -ERANGE;
		if (size > 0)
			memcpy(names + total, xattr->name, length);
		total += length;
	}
	return (long)total;
}

static long list_lower(const struct tmp_inode *inode, char *names, size_t size)
{
	const struct inode_ops *lower = inode->lower->sb->ops;

	return lower->list_xattr ? lower->list_xattr(inode->lower, names, size) : 0;
}

static int add(struct tmp_inode *inode, const char *name, const void *value, size_t size)
{
	struct tmp_superblock *fs = tmp_superblock_of(inode);
	size_t name_size = strlen(name) + 1;

	if (size > tmp_room(fs, size))
		return tmp_full(fs);
	if (list_own(inode, NULL, 0) + name_size > XATTR_LIST_MAX)
		return -ENOSPC;

	struct tmp_xattr *xattr = charged_alloc(sizeof(*xattr) + name_size + size);
	if (!xattr)
		return -ENOSPC;
	xattr->size = size;
	xattr->value = mempcpy(xattr->name, name, name_size);
	memcpy(xattr->value, value, size);
	list_append(&inode->xattrs, &xattr->link);
	tmp_account(fs, (int64_t)size);
	return 0;
}

static void discard(struct tmp_inode *inode, struct tmp_xattr *xattr)
{
	tmp_account(tmp_superblock_of(inode), -(int64_t)xattr->size);
	list_remove(&xattr->link);
	charged_free(xattr);
}

void tmp_xattrs_clear(struct tmp_inode *inode)
{
	list_for_each_safe(struct tmp_xattr, xattr, &inode->xattrs, link)
		discard(inode, xattr);
}

int tmp_xattrs_copy_up(struct tmp_inode *inode)
{
	if (inode->own_xattrs)
		return 0;
	inode->own_xattrs = list_lower(inode, NULL, 0) == 0;
	if (inode->own_xattrs)
		return 0;

	AUTO(free) char *names = malloc(XATTR_LIST_MAX + XATTR_SIZE_MAX);
	if (!names)
		return -ENOMEM;

	char *value = names + XATTR_LIST_MAX;
	long total = xattr_list_raw(inode->lower, true, names);
	long result = MIN(total, 0);
	for (long at = 0; result == 0 && at < total; at += (long)strlen(names + at) + 1) {
		long size = xattr_get_raw(inode->lower, names + at, value, XATTR_SIZE_MAX);
		if (size >= 0)
			result = add(inode, names + at, value, size);
	}
	if (result < 0)
		tmp_xattrs_clear(inode);
	inode->own_xattrs = result == 0;
	return (int)result;
}

int tmp_xattrs_inherit(struct tmp_inode *inode, const struct acl_heritage *heritage)
{
	struct acl access = heritage->access, defaults = heritage->defaults;
	int result = access.size ? add(inode, ACL_NAME_ACCESS, access.bytes, access.size) : 0;

	if (result == 0 && defaults.size)
		result = add(inode, ACL_NAME_DEFAULT, defaults.bytes, defaults.size);
	return result;
}

int tmp_xattrs_follow_mode(struct tmp_inode *inode, mode_t mode)
{
	/* The host may not let the sentry read them. */
	if (tmp_xattrs_copy_up(inode) == -ENOSPC)
		return -ENOSPC;

	struct tmp_xattr *list = find(inode, ACL_NAME_ACCESS);
	if (list)
		acl_follow_mode((struct acl){ list->value, list->size }, mode);
	return 0;
}

long tmp_get_xattr(struct dentry *dentry, const char *name, void *value, size_t size)
{
	const struct tmp_inode *inode = tmp_inode_of(dentry->inode);

	if (!inode->own_xattrs)
		return xattr_get_raw(inode->lower, name, value, size);

	const struct tmp_xattr *xattr = find(inode, name);
	if (!xattr)
		return -ENODATA;
	if (size > 0 && size < xattr->size)
		return -ERANGE;
	if (size > 0)
		memcpy(value, xattr->value, xattr->size);
	return (long)xattr->size;
}

long tmp_list_xattr(struct dentry *dentry, char *names, size_t size)
{
	const struct tmp_inode *inode = tmp_inode_of(dentry->inode);

	return inode->own_xattrs ? list_own(inode, names, size) : list_lower(inode, names, size);
}

int tmp_set_xattr(struct dentry *dentry, const char *name, const void *value, size_t size,
		  int flags)
{
	struct tmp_inode *inode = tmp_inode_of(dentry->inode);
	bool exists = tmp_get_xattr(dentry, name, NULL, 0) >= 0;

	if (exists && (flags & XATTR_CREATE))
		return -EEXIST;
	if (!exists && (!value || (flags & XATTR_REPLACE)))
		return -ENODATA;

	int result = overlay_raise_to_change(dentry) ?: tmp_xattrs_copy_up(inode);
	if (result < 0)
		return result;

	struct tmp_xattr *old = find(inode, name);
	result = value ? add(inode, name, value, size) : 0;
	if (result < 0)
		return result;
	if (old)
		discard(inode, old);

	struct inode_attr *attr = &dentry->inode->attr;
	if (value && strcmp(name, ACL_NAME_ACCESS) == 0)
		attr->mode = acl_to_mode((struct acl){ (void *)value, size }, attr->mode);
	attr->ctime = inode_now();
	return 0;
}

/* `xattr` is NULL when loading. */
static void visit_xattr(struct snapshot *snapshot, struct tmp_inode *inode, struct tmp_xattr *xattr)
{
	static char value[XATTR_SIZE_MAX];
	char name[XATTR_NAME_MAX + 1] = "";

	if (xattr)
		memcpy(name, xattr->name, strlen(xattr->name) + 1);
	snapshot_text(snapshot, name, sizeof(name));

	size_t size = snapshot_count(snapshot, xattr ? xattr->size : 0, sizeof(value));
	snapshot_bytes(snapshot, xattr ? xattr->value : value, size);
	if (!xattr && !snapshot_has_failed(snapshot) && add(inode, name, value, size) < 0)
		snapshot_fail(snapshot, -ENOSPC, "its extended attributes do not fit");
}

void tmp_xattrs_snapshot(struct snapshot *snapshot, struct tmp_inode *inode)
{
	size_t count = 0;

	snapshot_bool(snapshot, &inode->own_xattrs);
	list_for_each(struct tmp_xattr, xattr, &inode->xattrs, link)
		count++;
	count = snapshot_count(snapshot, count, XATTR_LIST_MAX);

	if (!snapshot_is_loading(snapshot)) {
		list_for_each(struct tmp_xattr, xattr, &inode->xattrs, link)
			visit_xattr(snapshot, inode, xattr);
		return;
	}
	inode->own_xattrs |= !inode->lower;
	/* A folder may have taken the host's already, on the way to a mount point. */
	tmp_xattrs_clear(inode);
	while (count-- > 0)
		visit_xattr(snapshot, inode, NULL);
}
