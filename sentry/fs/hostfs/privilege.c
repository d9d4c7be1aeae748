/* Keeping privileged files off the host: set-user-ID and set-group-ID ones, and those with
 * capabilities. Anyone on the host who ran one would act as its owner, and a guest is often root.
 *
 * In a tree that takes plain files only, a guest cannot make one. Nor can it write to one that the
 * host has there, open it to more users, or give it another name. It may take the privileges away,
 * or delete the file. Each refusal is EPERM: had the bit been dropped quietly, tar or dpkg would
 * report a success that they did not have. On a folder the bits grant nothing. */
#include <string.h>

#include "fs/hostfs/node.h"
#include "kernel/audit.h"
#include "kernel/cred.h"
#include "kernel/task.h"
#include "vfs/acl.h"

static bool is_guarded(const struct dentry *dentry, mode_t mode)
{
	return host_node_of(dentry)->rules.plain_files_only && !S_ISDIR(mode);
}

static int refuse(void)
{
	audit_deny(task_current(), "no privileged file on a rw mount");
	return -EPERM;
}

static int check_no_capabilities(struct dentry *dentry)
{
	long size = S_ISREG(dentry->inode->attr.mode)
			    ? host_get_xattr(dentry, CRED_FILE_CAPS_NAME, NULL, 0)
			    : -ENODATA;

	/* The second is for those that belong to another user namespace. */
	if (size >= 0 || size == -EOVERFLOW)
		return refuse();
	return size == -ENODATA || size == -EOPNOTSUPP ? 0 : (int)size;
}

int host_check_new_mode(const struct dentry *child, mode_t mode)
{
	return is_guarded(child, mode) && (mode & MODE_SET_IDS) ? refuse() : 0;
}

int host_check_plain(struct dentry *dentry)
{
	const struct inode_attr *attr = &dentry->inode->attr;

	if (!is_guarded(dentry, attr->mode))
		return 0;
	dentry_refresh(dentry);
	return attr->mode & MODE_SET_IDS ? refuse() : check_no_capabilities(dentry);
}

int host_check_change(struct dentry *dentry, const struct attr_change *change)
{
	const struct inode_attr *attr = &dentry->inode->attr;

	if (!is_guarded(dentry, attr->mode))
		return 0;
	dentry_refresh(dentry);

	mode_t mode = (change->fields & ATTR_MODE ? change->mode : attr->mode) & ALLPERMS;
	bool widens = mode & ~attr->mode;

	if (mode & MODE_SET_IDS)
		return widens || (change->fields & (ATTR_UID | ATTR_GID)) ? refuse() : 0;
	return widens ? check_no_capabilities(dentry) : 0;
}

int host_check_xattr(struct dentry *dentry, const char *name, bool sets)
{
	if (acl_is_name(name))
		return host_check_plain(dentry);
	if (!sets || strcmp(name, CRED_FILE_CAPS_NAME) != 0)
		return 0;
	return host_node_of(dentry)->rules.plain_files_only ? refuse() : 0;
}
