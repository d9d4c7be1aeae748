#include "vfs/anon_inode.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/statfs.h>

#include "vfs/file.h"
#include "vfs/mount.h"

struct anon_inode {
	struct inode inode;
	struct file *file;
};

static struct superblock anonymous;
static struct timespec first_use;

static int anon_inode_refresh(struct dentry *dentry)
{
	anon_inode_stat(anon_inode_file(dentry->inode), &dentry->inode->attr);
	return 0;
}

/* Only the sentry's idea of a host stream changes, never the host's file. */
static int anon_inode_change(struct dentry *dentry, const struct attr_change *change)
{
	struct file_anon *anon = &anon_inode_file(dentry->inode)->anon;
	struct inode_attr *attr = &dentry->inode->attr;

	if (!(anon->mode & S_IFMT))
		return -EOPNOTSUPP;
	inode_attr_apply(attr, change);
	anon->mode = attr->mode;
	anon->uid = attr->uid;
	anon->gid = attr->gid;
	return 0;
}

static void anon_inode_destroy(struct inode *inode)
{
	file_put(anon_inode_file(inode));
	free(container_of(inode, struct anon_inode, inode));
}

static int anon_inode_statfs(struct dentry *dentry, struct statfs *result)
{
	if (S_ISFIFO(dentry->inode->attr.mode))
		result->f_type = PIPEFS_MAGIC;
	else if (S_ISSOCK(dentry->inode->attr.mode))
		result->f_type = SOCKFS_MAGIC;
	return 0;
}

static const struct inode_ops anon_inode_ops = {
	.refresh = anon_inode_refresh,
	.change = anon_inode_change,
	.destroy = anon_inode_destroy,
};

static struct superblock *anon_inode_superblock(void)
{
	if (!anonymous.ops) {
		superblock_init(&anonymous, "anon_inodefs", ANON_INODE_FS_MAGIC, &anon_inode_ops);
		anonymous.statfs = anon_inode_statfs;
		anonymous.synthetic = true;
		first_use = inode_now();
	}
	return &anonymous;
}

struct file *anon_inode_file(const struct inode *inode)
{
	return inode->sb == &anonymous ? container_of(inode, struct anon_inode, inode)->file : NULL;
}

void anon_inode_stat(struct file *file, struct inode_attr *attr)
{
	dev_t dev = anon_inode_superblock()->dev;
	int fd = file->ops->host_fd ? file->ops->host_fd(file) : -1;
	struct statx host;

	*attr = (struct inode_attr){
		.ino = file->anon.ino,
		.dev = dev,
		.mode = file->anon.mode,
		.nlink = 1,
		.uid = file->anon.uid,
		.gid = file->anon.gid,
		.atime = first_use,
		.mtime = first_use,
		.ctime = first_use,
	};
	if (fd >= 0 && statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &host) == 0) {
		attr->size = (int64_t)host.stx_size;
		attr->sectors = host.stx_blocks;
		attr->mtime = (struct timespec){ host.stx_mtime.tv_sec, host.stx_mtime.tv_nsec };
	}
}

int anon_inode_new(struct file *file, struct path *path)
{
	struct anon_inode *made = calloc(1, sizeof(*made));
	if (!made)
		return -ENOMEM;

	AUTO(inode_put) struct inode *inode = &made->inode;
	inode_init(inode, anon_inode_superblock());
	made->file = file_get(file);
	anon_inode_stat(file, &inode->attr);

	AUTO(dentry_put) struct dentry *dentry = dentry_new(NULL, "", 0, inode);
	struct mount *mount =
		dentry ? mount_new(dentry, "none", MOUNT_NOEXEC | MOUNT_NOSUID) : NULL;
	if (!mount)
		return -ENOMEM;
	*path = (struct path){ mount, TAKE(dentry) };
	return 0;
}
