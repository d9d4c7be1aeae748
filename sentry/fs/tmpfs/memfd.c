/* A memfd is an unnamed file of a tmpfs that is mounted nowhere, and its data is a host memfd. Only
 * the host knows of the mappings, so it is the host that enforces the seals. */
#include "fs/tmpfs/memfd.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>

#include "fs/hostfs/descriptor.h"
#include "fs/tmpfs/inode.h"
#include "kernel/task.h"
#include "vfs/file.h"
#include "vfs/mount.h"
#include "vfs/open.h"
#include "vfs/snapshot.h"

#define SEALS_OF_SIZE_AND_DATA (F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)

static struct mount *hidden;
static uint64_t size_limit = INT64_MAX;

void memfd_set_limit(uint64_t bytes)
{
	size_limit = bytes;
	if (hidden)
		tmp_superblock_of(tmp_inode_of(hidden->root->inode))->quota->limit = bytes;
}

struct mount *memfd_mount(void)
{
	AUTO(dentry_put) struct dentry *root = NULL;

	if (!hidden && tmpfs_new(&(struct tmpfs_options){ .size = size_limit }, &root) == 0)
		hidden = mount_new(root, NULL, 0);
	return hidden;
}

bool memfd_is_one(const struct tmp_inode *inode)
{
	return hidden && inode->inode.sb == hidden->root->sb;
}

int memfd_seal_on_host(int fd, unsigned seals)
{
	seals &= SEALS_OF_SIZE_AND_DATA;
	return seals && fcntl(fd, F_ADD_SEALS, seals) < 0 ? -errno : 0;
}

static int seal(struct tmp_inode *inode, unsigned seals)
{
	if (inode->data.seals & F_SEAL_SEAL)
		return -EPERM;
	if ((seals & MEMFD_SEAL_EXEC) && (inode->inode.attr.mode & MODE_EXEC_ANY))
		seals |= SEALS_OF_SIZE_AND_DATA;

	int result = memfd_seal_on_host(inode->data.fd, seals);
	if (result == 0)
		inode->data.seals |= seals;
	return result;
}

static int create(struct dentry *dentry, const struct cred *cred, const char *name, unsigned flags)
{
	struct inode_spec spec = {
		.mode = S_IFREG | (flags & MEMFD_NOEXEC_SEAL ? DEFFILEMODE : ACCESSPERMS),
		.uid = cred ? cred->fsuid : 0,
		.gid = cred ? cred->fsgid : 0,
	};

	int result = tmp_create(dentry, &spec, true, &dentry->inode);
	if (result < 0)
		return result;

	int fd = host_memfd(name, MFD_ALLOW_SEALING);
	if (fd < 0)
		return fd;

	struct tmp_data *data = &tmp_inode_of(dentry->inode)->data;
	data->place = DATA_MEMFD;
	data->fd = fd;
	if (flags & MEMFD_NOEXEC_SEAL)
		data->seals = MEMFD_SEAL_EXEC;
	else if (!(flags & MFD_ALLOW_SEALING))
		data->seals = F_SEAL_SEAL;
	return 0;
}

int memfd_new(struct task *task, const char *name, unsigned flags, struct file **made)
{
	char shown[NAME_MAX + 1];
	int length = snprintf(shown, sizeof(shown), "memfd:%s", name);

	if (length > NAME_MAX ||
	    (flags & ~(MFD_CLOEXEC | MFD_ALLOW_SEALING | MEMFD_NOEXEC_SEAL | MEMFD_EXEC)) ||
	    ((flags & MEMFD_NOEXEC_SEAL) && (flags & MEMFD_EXEC)))
		return -EINVAL;

	if (!memfd_mount())
		return -ENOMEM;

	AUTO(dentry_put) struct dentry *dentry = dentry_new(hidden->root, shown, length, NULL);
	int result = dentry ? create(dentry, task ? task->cred : NULL, name, flags) : -ENOMEM;
	if (result < 0)
		return result;
	return path_open_plain(task, &(struct path){ hidden, dentry }, O_RDWR, made);
}

int memfd_new_sized(struct task *task, const char *name, int64_t size, struct file **made)
{
	AUTO(file_put) struct file *file = NULL;
	int result = memfd_new(task, name, 0, &file);

	if (result < 0)
		return result;

	struct tmp_data *data = &tmp_inode_of(file->inode)->data;
	if (ftruncate(data->fd, size) < 0)
		return -errno;
	data->sparse = true;
	file->inode->attr.size = size;
	*made = TAKE(file);
	return 0;
}

long memfd_fcntl(struct file *file, int command, unsigned seals)
{
	if (command == F_ADD_SEALS && !(file->mode & FILE_WRITABLE))
		return -EPERM;
	if (!file->inode || file->inode->sb->ops != &tmpfs_ops || file_type(file) != S_IFREG)
		return -EINVAL;

	struct tmp_inode *inode = tmp_inode_of(file->inode);
	bool sealable = inode->data.place == DATA_MEMFD;
	if (command == F_GET_SEALS)
		return sealable ? inode->data.seals : F_SEAL_SEAL;
	if (seals & ~(F_SEAL_SEAL | SEALS_OF_SIZE_AND_DATA | MEMFD_SEAL_EXEC))
		return -EINVAL;
	return sealable ? seal(inode, seals) : -EPERM;
}
