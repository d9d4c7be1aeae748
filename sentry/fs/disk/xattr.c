/* Extended attributes, which are part of an inode's record. */
#include <sys/xattr.h>

#include "fs/disk/node.h"
#include "vfs/acl.h"
#include "vfs/xattr.h"

/* All of one file's. Each change to the file writes them again. */
#define XATTRS_MAX (4 * XATTR_SIZE_MAX)

struct xattr {
	const char *name;
	struct bytes value;
};

static bool xattr_next(struct reader *xattrs, struct xattr *xattr)
{
	if (xattrs->left == 0)
		return false;
	xattr->name = reader_string(xattrs);
	xattr->value.data = reader_blob(xattrs, &xattr->value.size);
	return !xattrs->failed;
}

static void xattr_pack(struct buffer *xattrs, struct xattr xattr)
{
	buffer_pack_string(xattrs, xattr.name);
	buffer_pack_blob(xattrs, xattr.value.data, xattr.value.size);
}

static int read_own(struct disk_inode *inode, struct reader *xattrs)
{
	struct inode_record record = { 0 };

	if (!inode->no_xattrs && record_get_inode(&disk.store, inode->id, &record) < 0)
		return -EIO;
	inode->no_xattrs = record.xattrs.size == 0;
	*xattrs = reader_of(record.xattrs.data, record.xattrs.size);
	return 0;
}

int disk_xattrs_of_host(struct dentry *lower, struct buffer *xattrs)
{
	if (lower->sb->ops->list_xattr(lower, NULL, 0) <= 0)
		return 0;

	AUTO(free) char *names = malloc(XATTR_LIST_MAX + XATTR_SIZE_MAX);
	if (!names)
		return -ENOMEM;

	char *value = names + XATTR_LIST_MAX;
	long total = xattr_list_raw(lower, true, names);
	xattrs->limit = XATTRS_MAX;
	for (long at = 0; at < total; at += (long)strlen(names + at) + 1) {
		long size = xattr_get_raw(lower, names + at, value, XATTR_SIZE_MAX);

		if (size >= 0)
			xattr_pack(xattrs, (struct xattr){ names + at, { value, size } });
	}
	return xattrs->failed ? -ENOSPC : (int)MIN(total, 0);
}

int disk_xattrs_inherit(const struct acl_heritage *heritage, struct buffer *xattrs)
{
	struct acl access = heritage->access, defaults = heritage->defaults;

	if (access.size)
		xattr_pack(xattrs,
			   (struct xattr){ ACL_NAME_ACCESS, { access.bytes, access.size } });
	if (defaults.size)
		xattr_pack(xattrs,
			   (struct xattr){ ACL_NAME_DEFAULT, { defaults.bytes, defaults.size } });
	return xattrs->failed ? -ENOMEM : 0;
}

int disk_xattrs_follow_mode(struct draft *draft, struct buffer *changed)
{
	struct reader xattrs;

	if (read_own(draft->inode, &xattrs) < 0)
		return -EIO;
	if (xattrs.left == 0)
		return 0;
	buffer_add(changed, xattrs.next, xattrs.left);
	if (changed->failed)
		return -ENOMEM;
	xattrs = reader_of(changed->data, changed->size);
	for (struct xattr xattr; xattr_next(&xattrs, &xattr);)
		if (strcmp(xattr.name, ACL_NAME_ACCESS) == 0)
			acl_follow_mode((struct acl){ (void *)xattr.value.data, xattr.value.size },
					draft->attr.mode);
	draft->xattrs = changed;
	return 0;
}

long disk_get_xattr(struct dentry *dentry, const char *name, void *value, size_t size)
{
	struct disk_inode *inode = disk_inode_of(dentry->inode);
	struct reader xattrs;
	struct xattr xattr;

	if (!inode->id)
		return xattr_get_raw(inode->lower, name, value, size);
	if (read_own(inode, &xattrs) < 0)
		return -EIO;
	while (xattr_next(&xattrs, &xattr)) {
		if (strcmp(xattr.name, name) != 0)
			continue;
		if (size > 0 && size < xattr.value.size)
			return -ERANGE;
		if (size > 0)
			memcpy(value, xattr.value.data, xattr.value.size);
		return (long)xattr.value.size;
	}
	return -ENODATA;
}

long disk_list_xattr(struct dentry *dentry, char *names, size_t size)
{
	struct disk_inode *inode = disk_inode_of(dentry->inode);
	struct reader xattrs;
	size_t total = 0;

	if (!inode->id)
		return inode->lower->sb->ops->list_xattr(inode->lower, names, size);
	if (read_own(inode, &xattrs) < 0)
		return -EIO;
	for (struct xattr xattr; xattr_next(&xattrs, &xattr); total += strlen(xattr.name) + 1) {
		if (size > 0 && total + strlen(xattr.name) >= size)
			return -ERANGE;
		if (size > 0)
			memcpy(names + total, xattr.name, strlen(xattr.name) + 1);
	}
	return (long)total;
}

int disk_set_xattr(struct dentry *dentry, const char *name, const void *value, size_t size,
		   int flags)
{
	AUTO(edit_fini) struct edit edit = { .frees = !value };
	AUTO(buffer_fini) struct buffer changed = { .limit = XATTRS_MAX };
	struct disk_inode *inode = disk_inode_of(dentry->inode);
	bool exists = disk_get_xattr(dentry, name, NULL, 0) >= 0;
	struct reader xattrs;

	if (exists && (flags & XATTR_CREATE))
		return -EEXIST;
	if (!exists && (!value || (flags & XATTR_REPLACE)))
		return -ENODATA;
	if (!exists && disk_list_xattr(dentry, NULL, 0) + strlen(name) >= XATTR_LIST_MAX)
		return -ENOSPC;

	int result = disk_raise(dentry) ?: read_own(inode, &xattrs);
	if (result < 0)
		return result;
	for (struct xattr other; xattr_next(&xattrs, &other);)
		if (strcmp(other.name, name) != 0)
			xattr_pack(&changed, other);
	if (value)
		xattr_pack(&changed, (struct xattr){ name, { value, size } });
	if (changed.failed)
		return -ENOSPC;

	struct draft *draft = edit_draft(&edit, inode);
	draft->xattrs = &changed;
	draft->attr.ctime = inode_now();
	if (value && strcmp(name, ACL_NAME_ACCESS) == 0)
		draft->attr.mode =
			acl_to_mode((struct acl){ (void *)value, size }, draft->attr.mode);
	inode->no_xattrs = false;
	return edit_commit(&edit);
}
