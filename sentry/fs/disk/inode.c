/* The disk overlay's superblock, and its inodes: finding them, and their attributes. */
#include <linux/magic.h>

#include "fs/disk/node.h"
#include "kernel/charge.h"
#include "kernel/task.h"
#include "vfs/mirror.h"
#include "vfs/mount.h"

static struct list overlays = LIST_INIT(overlays);

struct disk_inode *disk_inode_new(struct disk_superblock *fs)
{
	struct disk_inode *inode = charged_alloc(sizeof(*inode));

	if (!inode)
		return NULL;
	charged_hand_over(inode, NULL);
	inode_init(&inode->inode, &fs->sb);
	inode->inode.attr.dev = fs->sb.dev;
	inode->blob_fd = inode->read_only_fd = inode->pack_fd = -1;
	inode->tells_if_cold = true;
	return inode;
}

void disk_inode_enrol(struct disk_inode *inode)
{
	hash_remove(&disk_superblock_of(inode)->mirrors, &inode->link);
	hash_add(&disk.inodes, &inode->link, hash_number(inode->id));
	if (!(inode->state.flags & STORED_MERGES))
		dentry_put(TAKE(inode->lower));
}

static void take_record(struct disk_inode *inode, const struct stored_inode *stored)
{
	inode->inode.attr = (struct inode_attr){
		.ino = stored->ino,
		.dev = inode->inode.sb->dev,
		.rdev = stored->rdev,
		.mode = stored->mode,
		.nlink = stored->nlink,
		.uid = stored->uid,
		.gid = stored->gid,
		.size = (int64_t)stored->size,
		.sectors = stored->usage / VFS_SECTOR_SIZE,
		.atime = stored_timespec(stored->atime),
		.mtime = stored_timespec(stored->mtime),
		.ctime = stored_timespec(stored->ctime),
		.btime = stored_timespec(stored->btime),
	};
	inode->state = (struct disk_state){ stored->names, stored->flags, stored->data };
	inode->usage = inode->recorded_usage = stored->usage;
}

int disk_inode_load(struct disk_superblock *fs, uint64_t id, struct disk_inode **found)
{
	struct inode_record record;

	hash_for_each_match(struct disk_inode, inode, &disk.inodes, link, hash_number(id)) {
		if (inode->id != id)
			continue;
		if (inode->inode.sb != &fs->sb)
			return -EIO;
		*found = disk_inode_of(inode_get(&inode->inode));
		return 0;
	}
	if (!id || record_get_inode(&disk.store, id, &record) < 0)
		return -EIO;

	struct disk_inode *inode = disk_inode_new(fs);
	if (!inode)
		return -ENOMEM;
	inode->id = id;
	take_record(inode, &record.fixed);
	disk_data_settle(inode);
	disk_inode_enrol(inode);
	*found = inode;
	return 0;
}

static struct bytes host_file_key(struct key *key, enum key_kind kind,
				  const struct disk_superblock *fs, uint64_t ino,
				  struct timespec birth)
{
	return key_host_file(key, kind, fs->root_id, ino, ns_from_timespec(birth));
}

struct bytes disk_host_file_key(struct key *key, enum key_kind kind, const struct disk_inode *inode)
{
	return host_file_key(key, kind, disk_superblock_of(inode), inode->inode.attr.ino,
			     inode->inode.attr.btime);
}

uint64_t disk_names_deleted(const struct disk_inode *mirror)
{
	uint64_t count = 0;
	struct key key;

	record_get_number(&disk.store, disk_host_file_key(&key, KEY_DELETED, mirror), &count);
	return count;
}

static void set_lower(struct disk_inode *inode, struct dentry *lower)
{
	struct inode *origin = lower ? inode_get(lower->inode) : NULL;

	if (lower)
		dentry_get(lower);
	dentry_put(inode->lower);
	inode_put(inode->inode.origin);
	inode->lower = lower;
	inode->inode.origin = origin;
}

void disk_merge_with(struct disk_inode *folder, struct dentry *lower)
{
	bool merges = (folder->state.flags & STORED_MERGES) && lower && lower->inode &&
		      inode_is_dir(lower->inode);

	if (merges || folder->lower)
		set_lower(folder, merges ? lower : NULL);
}

static void reflect(struct disk_inode *inode)
{
	struct inode_attr *attr = &inode->inode.attr;

	mirror_reflect(&inode->inode, disk_superblock_of(inode)->lower_mount, inode->lower);
	if (inode->removed)
		attr->nlink = 0;
	else if (!S_ISDIR(attr->mode) && attr->nlink > 1)
		attr->nlink -= MIN(disk_names_deleted(inode), attr->nlink - 1);
}

static struct disk_inode *mirror_get(struct disk_superblock *fs, struct dentry *lower)
{
	const void *key = mirror_key(lower);
	uint64_t hash = hash_number((uintptr_t)key);

	hash_for_each_match(struct disk_inode, inode, &fs->mirrors, link, hash)
		if (mirror_key(inode->lower) == key)
			return disk_inode_of(inode_get(&inode->inode));

	struct disk_inode *inode = disk_inode_new(fs);
	if (inode)
		hash_add(&fs->mirrors, &inode->link, hash);
	return inode;
}

int disk_inode_over(struct disk_superblock *fs, struct dentry *lower, struct disk_inode **found)
{
	const struct inode_attr *host = &lower->inode->attr;
	struct key key;
	uint64_t id;

	if (fs->root_id && !S_ISDIR(host->mode) && host->nlink > 1 &&
	    record_get_number(&disk.store,
			      host_file_key(&key, KEY_LINKED, fs,
					    mirror_ino(fs->lower_mount, host->dev, host->ino),
					    host->btime),
			      &id) == 0)
		return disk_inode_load(fs, id, found);

	struct disk_inode *inode = mirror_get(fs, lower);
	if (!inode)
		return -ENOMEM;
	/* The name by which it was first found may be gone. */
	set_lower(inode, lower);
	reflect(inode);
	*found = inode;
	return 0;
}

void disk_mirror_removed(struct disk_inode *inode)
{
	if (!inode_is_dir(&inode->inode) && inode->inode.attr.nlink > 1) {
		inode->inode.attr.nlink--;
		return;
	}
	inode->removed = true;
	inode->inode.attr.nlink = 0;
	hash_remove(&disk_superblock_of(inode)->mirrors, &inode->link);
}

int disk_refresh(struct dentry *dentry)
{
	struct disk_inode *inode = disk_inode_of(dentry->inode);

	if (inode->id) {
		if (inode->written || inode->mapped_to_write)
			disk_data_settle(inode);
		return 0;
	}

	int result = dentry_refresh(inode->lower);
	if (result == 0)
		reflect(inode);
	return inode->removed ? 0 : result;
}

/* What it counts for in the quota must be what the next to load it, or to erase it, will find. */
static void put_away(struct disk_inode *inode)
{
	if (inode->state.names == 0 && !(inode->state.flags & STORED_LINKED)) {
		disk_set_usage(inode, inode->recorded_usage);
		disk_erase(inode->id);
	} else if (inode->usage != inode->recorded_usage) {
		AUTO(edit_fini) struct edit edit = { .frees = true };

		edit_draft(&edit, inode);
		if (edit_commit(&edit) < 0)
			disk_set_usage(inode, inode->recorded_usage);
	}
}

static void disk_destroy(struct inode *generic)
{
	struct disk_inode *inode = disk_inode_of(generic);

	if (inode->id)
		put_away(inode);
	blob_discard(inode->spare, 0);
	hash_remove(inode->id ? &disk.inodes : &disk_superblock_of(inode)->mirrors, &inode->link);
	set_lower(inode, NULL);
	dentry_put(inode->watched);
	charged_free(inode);
}

static int disk_change(struct dentry *dentry, const struct attr_change *change)
{
	AUTO(edit_fini) struct edit edit = { 0 };
	AUTO(buffer_fini) struct buffer xattrs = { 0 };
	struct disk_inode *inode = disk_inode_of(dentry->inode);

	int result = disk_raise(dentry);
	if (result < 0)
		return result;

	struct draft *draft = edit_draft(&edit, inode);
	inode_attr_apply(&draft->attr, change);
	if (change->fields & ATTR_MODE)
		result = disk_xattrs_follow_mode(draft, &xattrs);
	if (result == 0 && (change->fields & ATTR_MTIME))
		result = disk_data_set_mtime(inode, draft->attr.mtime);
	return result ?: edit_commit(&edit);
}

static int disk_read_link(struct dentry *dentry, struct task *task, char *target, size_t size)
{
	struct disk_inode *inode = disk_inode_of(dentry->inode);
	struct inode_record record;

	if (!inode->id)
		return inode->lower->sb->ops->read_link(inode->lower, task, target, size);
	if (record_get_inode(&disk.store, inode->id, &record) < 0)
		return -EIO;
	size = MIN(size, record.target.size);
	memcpy(target, record.target.data, size);
	return (int)size;
}

static int disk_watch(struct dentry *dentry, bool begin)
{
	struct disk_inode *inode = disk_inode_of(dentry->inode);
	struct dentry *lower = begin ? inode->lower : inode->watched;
	int result = lower ? mirror_watch(dentry->inode, lower, begin) : 0;

	if (result == 0 && lower) {
		dentry_put(TAKE(inode->watched));
		inode->watched = begin ? dentry_get(lower) : NULL;
	}
	return result;
}

static int disk_tag(struct inode *generic, uint64_t tag)
{
	AUTO(edit_fini) struct edit edit = { 0 };
	struct disk_inode *inode = disk_inode_of(generic);
	struct key key;

	/* A mirror is still where the host has it, and is raised before it is moved. */
	if (!inode->id)
		return 0;
	edit_draft(&edit, inode)->state.flags |= STORED_TAGGED;
	edit_put(&edit, key_tag(&key, inode->id, tag), (struct bytes){ "", 1 });
	return edit_commit(&edit);
}

static bool disk_has_tag(const struct inode *generic, uint64_t tag)
{
	const struct disk_inode *inode = container_of(generic, const struct disk_inode, inode);
	struct bytes value;
	struct key key;

	return (inode->state.flags & STORED_TAGGED) &&
	       store_get(&disk.store, key_tag(&key, inode->id, tag), &value) != -ENOENT;
}

static int disk_sync_folder(UNUSED struct dentry *dentry)
{
	return disk_sync(-1, true);
}

static int disk_sync_overlay(UNUSED struct dentry *root)
{
	return disk_sync_all();
}

const struct inode_ops disk_ops = {
	.lookup = disk_lookup,
	.is_current = disk_is_current,
	.refresh = disk_refresh,
	.create = disk_create,
	.link = disk_link,
	.remove = disk_remove,
	.rename = disk_rename,
	.change = disk_change,
	.resize = disk_resize,
	.allocate = disk_allocate,
	.read_link = disk_read_link,
	.open = disk_file_open,
	.list = disk_list,
	.sync = disk_sync_folder,
	.get_xattr = disk_get_xattr,
	.list_xattr = disk_list_xattr,
	.set_xattr = disk_set_xattr,
	.watch = disk_watch,
	.snapshot = disk_snapshot_unlisted,
	.unmapped = disk_unmapped,
	.tag = disk_tag,
	.has_tag = disk_has_tag,
	.forget = disk_detach,
	.destroy = disk_destroy,
};

static void superblock_destroy(struct superblock *sb)
{
	struct disk_superblock *fs = container_of(sb, struct disk_superblock, sb);

	list_remove(&fs->link);
	mount_put(fs->lower_mount);
	hash_fini(&fs->mirrors);
	free(fs);
}

static int find_root(struct disk_superblock *fs, struct dentry *lower, struct disk_inode **root)
{
	struct stored_entry entry;
	int result = record_get_entry(&disk.store, FOLDER_OF_OVERLAYS, fs->place, &entry);

	if (result == -ENOENT)
		return disk_inode_over(fs, lower, root);
	result = disk_errno(result) ?: disk_inode_load(fs, entry.id, root);
	if (result == 0) {
		fs->root_id = entry.id;
		disk_merge_with(*root, lower);
	}
	return result;
}

int disk_overlay_new(struct dentry *lower, const char *place, struct dentry **root)
{
	struct disk_inode *inode = NULL;

	list_for_each(struct disk_superblock, other, &overlays, link)
		if (strcmp(other->place, place) == 0)
			return -EBUSY;

	struct disk_superblock *fs = calloc(1, sizeof(*fs) + strlen(place) + 1);
	if (!fs)
		return -ENOMEM;
	memcpy(fs->place, place, strlen(place) + 1);
	list_append(&overlays, &fs->link);
	superblock_init(&fs->sb, "overlay", OVERLAYFS_SUPER_MAGIC, &disk_ops);
	fs->sb.statfs = disk_statfs;
	fs->sb.sync = disk_sync_overlay;
	fs->sb.snapshot = disk_snapshot;
	fs->sb.catch_up = lower->sb->catch_up;
	fs->sb.destroy = superblock_destroy;
	fs->lower_mount = mount_new(lower, NULL, MOUNT_READ_ONLY);

	int result = fs->lower_mount ? find_root(fs, lower, &inode) : -ENOMEM;
	if (result == 0) {
		*root = dentry_new(NULL, "", 0, &inode->inode);
		result = *root ? 0 : -ENOMEM;
		inode_put(&inode->inode);
	}
	superblock_put(&fs->sb);
	return result;
}
