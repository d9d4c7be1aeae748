/* What a name stands for: its entry if it has one, and otherwise what the host's folder has. */
#include <dirent.h>

#include "fs/disk/node.h"
#include "vfs/directory.h"
#include "vfs/mirror.h"

static struct disk_inode *folder_of(const struct dentry *child)
{
	return disk_inode_of(child->parent->inode);
}

void disk_detach(struct dentry *dentry)
{
	dentry_put(TAKE(dentry->private));
}

/* Stores NULL where the host has no say. */
static int ask_host(const struct dentry *child, struct dentry **found)
{
	struct dentry *folder = folder_of(child)->lower;

	*found = NULL;
	return folder ? dentry_lookup(folder, child->name, child->name_length, NULL, found) : 0;
}

static int get_entry(const struct dentry *dentry, struct stored_entry *entry)
{
	if (!dentry->parent)
		return record_get_entry(&disk.store, FOLDER_OF_OVERLAYS,
					disk_superblock_of(disk_inode_of(dentry->inode))->place,
					entry);

	uint64_t folder = folder_of(dentry)->id;
	return folder ? record_get_entry(&disk.store, folder, dentry->name, entry) : -ENOENT;
}

static int follow_entry(struct dentry *child, uint64_t id, struct inode **found)
{
	struct disk_inode *inode;
	struct dentry *lower = NULL;

	int result = disk_inode_load(disk_superblock_of(folder_of(child)), id, &inode);
	if (result < 0)
		return result;
	/* What the guest has made must not be lost to a failure of the host's folder. */
	if (inode_is_dir(&inode->inode)) {
		if (inode->state.flags & STORED_MERGES)
			ask_host(child, &lower);
		disk_merge_with(inode, lower);
	}
	child->private = lower;
	*found = &inode->inode;
	return 0;
}

static int follow_host(struct dentry *child, struct inode **found)
{
	AUTO(dentry_put) struct dentry *lower = NULL;
	struct disk_inode *inode = NULL;

	int result = ask_host(child, &lower);
	if (result == 0 && lower && lower->inode)
		result = disk_inode_over(disk_superblock_of(folder_of(child)), lower, &inode);
	if (result < 0 && result != -ENOENT)
		return result;
	child->private = TAKE(lower);
	if (!inode)
		return -ENOENT;
	*found = &inode->inode;
	return 0;
}

int disk_lookup(struct dentry *child, UNUSED struct task *task, struct inode **found)
{
	AUTO(dentry_put) UNUSED struct dentry *before = TAKE(child->private);
	struct stored_entry entry;
	int result = get_entry(child, &entry);

	if (result == 0)
		result = entry.id ? follow_entry(child, entry.id, found) : -ENOENT;
	else if (result == -ENOENT)
		result = follow_host(child, found);
	if (result < 0 && result != -ENOENT && child->cached)
		dentry_drop(child);
	return disk_errno(result);
}

bool disk_is_current(struct dentry *child, struct task *task)
{
	struct disk_inode *inode = child->inode ? disk_inode_of(child->inode) : NULL;
	bool merges = inode && (inode->state.flags & STORED_MERGES);
	struct dentry *lower = child->private;

	if (!lower)
		return (inode && !merges) || !folder_of(child)->lower;
	if (lower->parent != folder_of(child)->lower || !lower->cached ||
	    !dentry_is_current(lower, task))
		return false;
	if (merges)
		return (inode->lower == lower) == (lower->inode && inode_is_dir(lower->inode));
	if (!lower->inode != !inode)
		return false;
	if (inode && !inode->id && !mirror_has_same_rights(child->inode, lower))
		disk_refresh(child);
	return true;
}

bool disk_host_has(struct dentry *dentry)
{
	AUTO(dentry_put) struct dentry *lower = NULL;

	return ask_host(dentry, &lower) < 0 || (lower && lower->inode);
}

int disk_entry_of(struct dentry *dentry, struct stored_entry *entry)
{
	int result = get_entry(dentry, entry);
	if (result != -ENOENT)
		return disk_errno(result);

	struct dentry *lower = dentry->private;
	if (!dentry->parent || (!lower && dentry->inode))
		lower = disk_inode_of(dentry->inode)->lower;
	*entry = (struct stored_entry){ .since = stored_time_of(inode_now()) };
	if (lower && lower->inode && dentry->inode) {
		dentry_refresh(lower);
		entry->host_mode = lower->inode->attr.mode;
		entry->host_size = lower->inode->attr.size;
		entry->host_mtime = stored_time_of(lower->inode->attr.mtime);
	}
	return -ENOENT;
}

void disk_entry_put(struct edit *edit, struct dentry *dentry, const struct stored_entry *entry)
{
	struct key key;
	struct bytes name =
		dentry->parent ? key_entry(&key, folder_of(dentry)->id, dentry->name)
			       : key_entry(&key, FOLDER_OF_OVERLAYS,
					   disk_superblock_of(disk_inode_of(dentry->inode))->place);

	edit_put(edit, name,
		 (struct bytes){ entry ?: (const void *)"", entry ? sizeof(*entry) : 0 });
}

static int list_host(struct disk_inode *folder, struct buffer *listing)
{
	AUTO(buffer_fini) struct buffer host = { 0 };
	const struct mount *lower_mount = disk_superblock_of(folder)->lower_mount;
	struct listing_entry name;
	struct stored_entry entry;

	int result = directory_list(folder->lower, NULL, &host);
	if (result < 0)
		return result == -ENOENT ? 0 : result;
	for (size_t at = 0; listing_next(&host, &at, &name);) {
		name.ino = mirror_ino(lower_mount, folder->lower->inode->attr.dev, name.ino);
		if (!folder->id ||
		    record_get_entry(&disk.store, folder->id, name.name, &entry) == -ENOENT)
			listing_add(listing, &name);
	}
	return 0;
}

static int list_entries(uint64_t folder, struct buffer *listing)
{
	struct store_cursor cursor;
	struct stored_entry entry;
	char name[PATH_MAX];
	struct item item;
	struct key key;
	struct bytes prefix = key_entry(&key, folder, "");
	int result = 0;

	store_seek(&disk.store, prefix, prefix, &cursor);
	while (!listing->failed &&
	       (result = store_next(&cursor, &item) ?: record_unpack_entry(item, name, &entry)) ==
		       0)
		if (entry.id)
			listing_add(listing,
				    &(struct listing_entry){ name, entry.ino, IFTODT(entry.type) });
	return result == -ENOENT ? 0 : disk_errno(result);
}

int disk_list(struct dentry *dentry, UNUSED struct task *task, struct buffer *listing)
{
	struct disk_inode *folder = disk_inode_of(dentry->inode);
	int result = folder->lower && !folder->removed ? list_host(folder, listing) : 0;

	return result < 0 || !folder->id ? result : list_entries(folder->id, listing);
}
