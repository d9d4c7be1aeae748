/* Extended attributes of host files. Nearly all files have none, and programs keep asking, so that
 * answer is remembered until the file's ctime changes. */
#include <string.h>
#include <sys/xattr.h>

#include "base/clock.h"
#include "fs/hostfs/descriptor.h"
#include "fs/hostfs/node.h"
#include "vfs/acl_format.h"

static int name_file(struct dentry *dentry, char name[HOST_FD_NAME_SIZE])
{
	int fd = host_node_any_fd(dentry);

	if (fd >= 0)
		host_fd_name(fd, name);
	return MIN(fd, 0);
}

/* A second change within one tick of the host's clock may leave the ctime as it is. */
static bool is_settled(const struct host_inode *inode)
{
	return ns_from_timespec(inode->inode.attr.ctime) != ns_from_timespec(inode_now());
}

long host_list_xattr(struct dentry *dentry, char *names, size_t size)
{
	struct host_inode *inode = host_inode_of(dentry->inode);
	char file[HOST_FD_NAME_SIZE];

	if (host_is_of_image(dentry->inode))
		return host_image_xattr(dentry, NULL, names, size);
	if (inode->no_xattrs)
		return 0;

	bool settled = is_settled(inode);
	long result = name_file(dentry, file);
	if (result < 0)
		return result;
	result = listxattr(file, names, size);
	if (result < 0 && errno != EOPNOTSUPP)
		return -errno;
	inode->no_xattrs = result <= 0 && settled;
	return MAX(result, 0);
}

long host_get_xattr(struct dentry *dentry, const char *name, void *value, size_t size)
{
	struct host_inode *inode = host_inode_of(dentry->inode);
	/* Each permission check may ask for it, and under SELinux every file has some attribute. */
	bool is_access_list = strcmp(name, ACL_NAME_ACCESS) == 0;
	char file[HOST_FD_NAME_SIZE];

	if (host_is_of_image(dentry->inode))
		return host_image_xattr(dentry, name, value, size);
	if ((is_access_list && inode->no_access_list) || host_list_xattr(dentry, NULL, 0) == 0)
		return -ENODATA;

	bool settled = is_settled(inode);
	long result = name_file(dentry, file);
	if (result < 0)
		return result;
	result = getxattr(file, name, value, size);
	if (result >= 0)
		return result;
	inode->no_access_list |= is_access_list && errno == ENODATA && settled;
	return -errno;
}

int host_set_xattr(struct dentry *dentry, const char *name, const void *value, size_t size,
		   int flags)
{
	char file[HOST_FD_NAME_SIZE];

	int result = host_check_xattr(dentry, name, value)
			     ?: host_copy_up(dentry, HOST_COPIED_ATTRIBUTES);

	result = result ?: name_file(dentry, file);
	if (result < 0)
		return result;
	if ((value ? setxattr(file, name, value, size, flags) : removexattr(file, name)) < 0)
		return -errno;
	host_inode_of(dentry->inode)->no_xattrs = false;
	host_inode_of(dentry->inode)->no_access_list = false;
	host_changed(dentry, NULL);
	return 0;
}
