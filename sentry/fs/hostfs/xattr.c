/* Extended attributes of host files. Nearly all files have none, and programs keep asking, so that
 * answer is remembered until the file's ctime changes. */
#include <sys/xattr.h>

#include "fs/hostfs/descriptor.h"
#include "fs/hostfs/node.h"

static int name_file(struct dentry *dentry, char name[HOST_FD_NAME_SIZE])
{
	int fd = host_node_any_fd(dentry);

	if (fd >= 0)
		host_fd_name(fd, name);
	return MIN(fd, 0);
}

long host_list_xattr(struct dentry *dentry, char *names, size_t size)
{
	struct host_inode *inode = host_inode_of(dentry->inode);
	char file[HOST_FD_NAME_SIZE];

	if (inode->no_xattrs)
		return 0;

	long result = name_file(dentry, file);
	if (result < 0)
		return result;
	result = listxattr(file, names, size);
	if (result < 0 && errno != EOPNOTSUPP)
		return -errno;
	inode->no_xattrs = result <= 0;
	return MAX(result, 0);
}

long host_get_xattr(struct dentry *dentry, const char *name, void *value, size_t size)
{
	char file[HOST_FD_NAME_SIZE];

	long result = host_list_xattr(dentry, NULL, 0);
	if (result == 0)
		return -ENODATA;
	result = name_file(dentry, file);
	if (result < 0)
		return result;
	result = getxattr(file, name, value, size);
	return result < 0 ? -errno : result;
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
	host_changed(dentry, NULL);
	return 0;
}
