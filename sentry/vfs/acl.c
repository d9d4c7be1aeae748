#include "vfs/acl.h"

#include <errno.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <linux/xattr.h>
#include <string.h>

#include "kernel/task.h"
#include "vfs/attr.h"
#include "vfs/xattr.h"

#define CLASS_BITS 3

bool acl_is_name(const char *xattr_name)
{
	return strcmp(xattr_name, XATTR_NAME_POSIX_ACL_ACCESS) == 0 ||
	       strcmp(xattr_name, XATTR_NAME_POSIX_ACL_DEFAULT) == 0;
}

/* Returns the number of entries that follow the header, or an errno. */
static long count_entries(const void *value, size_t size)
{
	struct posix_acl_xattr_header header;

	if (!value || size == 0)
		return 0;
	if (size < sizeof(header))
		return -EINVAL;
	memcpy(&header, value, sizeof(header));
	if (header.a_version != POSIX_ACL_XATTR_VERSION)
		return -EOPNOTSUPP;
	size -= sizeof(header);
	if (size % sizeof(struct posix_acl_xattr_entry))
		return -EINVAL;
	return (long)(size / sizeof(struct posix_acl_xattr_entry));
}

/* Returns the permission bits that the list stands for, or an errno. */
static int equivalent_mode(const char *value, size_t count)
{
	static const int classes[] = { ACL_USER_OBJ, ACL_GROUP_OBJ, ACL_OTHER };
	struct posix_acl_xattr_entry entries[ARRAY_SIZE(classes)];
	int mode = 0;

	if (count != ARRAY_SIZE(classes))
		return count < ARRAY_SIZE(classes) ? -EINVAL : -EOPNOTSUPP;
	memcpy(entries, value + sizeof(struct posix_acl_xattr_header), sizeof(entries));
	for (size_t i = 0; i < count; i++) {
		if (entries[i].e_tag != classes[i] || (entries[i].e_perm & ~S_IRWXO))
			return -EINVAL;
		mode = mode << CLASS_BITS | entries[i].e_perm;
	}
	return mode;
}

int acl_set(struct task *task, const struct path *path, const char *name, const void *value,
	    size_t size)
{
	const struct inode_attr *attr = &path_inode(path)->attr;
	bool is_default = strcmp(name, XATTR_NAME_POSIX_ACL_DEFAULT) == 0;

	long count = count_entries(value, size);
	if (count < 0)
		return (int)count;
	if (!path->dentry->sb->ops->set_xattr || S_ISLNK(attr->mode))
		return -EOPNOTSUPP;
	if (is_default && !S_ISDIR(attr->mode))
		return count > 0 ? -EACCES : 0;
	if (!attr_is_owner(attr, task->cred))
		return -EPERM;
	/* A list that the host keeps would outlast the call. */
	if (xattr_get_raw(path->dentry, name, NULL, 0) > 0)
		return -EOPNOTSUPP;
	if (count == 0)
		return 0;

	int mode = is_default ? -EOPNOTSUPP : equivalent_mode(value, count);
	if (mode < 0)
		return mode;

	struct attr_change change = { ATTR_MODE, .mode = (attr->mode & ~ACCESSPERMS) | mode };
	return path_change(task, path, &change);
}
