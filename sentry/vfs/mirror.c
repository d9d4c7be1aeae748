#include "vfs/mirror.h"

#include "store/record.h"
#include "vfs/mount.h"

/* A file's names share one inode. A directory gets one for each, so that the tree stays a tree
 * even if the host moves a directory about. */
const void *mirror_key(const struct dentry *lower)
{
	return inode_is_dir(lower->inode) ? (const void *)lower : lower->inode;
}

uint64_t mirror_ino(const struct mount *lower_mount, dev_t dev, uint64_t ino)
{
	return record_host_ino(lower_mount->root->inode->attr.dev, dev, ino);
}

void mirror_reflect(struct inode *inode, const struct mount *lower_mount,
		    const struct dentry *lower)
{
	const struct inode_attr *attr = &lower->inode->attr;

	inode->attr = *attr;
	inode->attr.dev = inode->sb->dev;
	inode->attr.ino = mirror_ino(lower_mount, attr->dev, attr->ino);
}

bool mirror_has_same_rights(const struct inode *inode, const struct dentry *lower)
{
	const struct inode_attr *a = &inode->attr, *b = &lower->inode->attr;

	return a->mode == b->mode && a->uid == b->uid && a->gid == b->gid;
}

int mirror_watch(struct inode *inode, struct dentry *lower, bool begin)
{
	if (!lower->sb->ops->watch)
		return 0;

	int result = lower->sb->ops->watch(lower, begin);
	if (result == 0 && (begin || lower->inode->above == inode))
		lower->inode->above = begin ? inode : NULL;
	return result;
}
