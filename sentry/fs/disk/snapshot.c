/* The files themselves are in the sealed store, which the snapshot's folder shares. Its state needs
 * only a way to those that are open and have no name. */
#include "vfs/snapshot.h"

#include "fs/disk/node.h"
#include "kernel/snapshot.h"
#include "vfs/mount.h"

void disk_snapshot(struct snapshot *snapshot, struct mount *mount)
{
	uint64_t root_id = disk_superblock_of(disk_inode_of(mount->root->inode))->root_id;
	uint64_t saved_id = root_id;

	SNAPSHOT_FIELD(snapshot, "disk.root", saved_id);
	snapshot_check(snapshot, !saved_id || saved_id == root_id, "an overlay's root");
}

static int load_mirror(struct disk_superblock *fs, struct dentry *lower, bool removed,
		       struct disk_inode **inode)
{
	int result = lower && lower->inode ? disk_inode_over(fs, lower, inode) : -ENOENT;

	if (result == 0 && removed && !(*inode)->id)
		disk_mirror_removed(*inode);
	return result;
}

void disk_snapshot_unlisted(struct snapshot *snapshot, struct dentry *dentry)
{
	struct disk_superblock *fs = container_of(dentry->sb, struct disk_superblock, sb);
	struct disk_inode *inode = dentry->inode ? disk_inode_of(dentry->inode) : NULL;
	uint64_t id = inode ? inode->id : 0;
	bool removed = inode && inode->removed;
	bool linkable = inode && inode->inode.linkable;
	struct dentry *lower = inode ? inode->lower : NULL;

	SNAPSHOT_FIELD(snapshot, "disk.id", id);
	snapshot_bool(snapshot, &removed);
	snapshot_bool(snapshot, &linkable);
	if (!id)
		snapshot_name(snapshot, fs->lower_mount->root, &lower, true);
	if (inode)
		return;

	int result = id ? disk_inode_load(fs, id, &inode) : load_mirror(fs, lower, removed, &inode);
	dentry_put(lower);
	if (result == 0) {
		inode->inode.linkable = linkable;
		dentry->inode = &inode->inode;
	}
}
