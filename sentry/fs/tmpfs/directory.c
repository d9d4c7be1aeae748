/* tmpfs directories. Each change first gets every entry that it needs, which may fail, and only
 * then alters anything. */
#include <dirent.h>
#include <stdio.h>
#include <string.h>

#include "fs/tmpfs/inode.h"
#include "kernel/charge.h"
#include "vfs/directory.h"

/* What a name and its inode count for in a shared quota, which bounds metadata too. */
#define NAME_COST 512

/* What each entry adds to a directory's size, as on Linux. */
#define ENTRY_SIZE 20

static uint64_t name_cost(const struct tmp_superblock *fs)
{
	return fs->quota == &fs->own_quota ? 0 : NAME_COST;
}

static struct tmp_inode *directory_of(const struct dentry *child)
{
	return tmp_inode_of(child->parent->inode);
}

struct tmp_entry *tmp_entry_find(const struct tmp_inode *directory, const char *name)
{
	if (directory->names.count == 0)
		return NULL;
	hash_for_each_match(struct tmp_entry, entry, &directory->names, hash,
			    hash_bytes(name, strlen(name), 0)) {
		if (strcmp(entry->name, name) == 0)
			return entry;
	}
	return NULL;
}

struct tmp_entry *tmp_entry_add(struct tmp_inode *directory, const char *name, bool forced)
{
	struct tmp_superblock *fs = tmp_superblock_of(directory);
	size_t length = strlen(name);

	tmp_make_room(fs, name_cost(fs));
	if (!forced &&
	    (fs->names >= fs->names_limit || tmp_room(fs, name_cost(fs)) < name_cost(fs))) {
		tmp_full(fs);
		return NULL;
	}

	struct tmp_entry *entry = charged_alloc(sizeof(*entry) + length + 1);
	if (!entry)
		return NULL;
	memcpy(entry->name, name, length + 1);
	entry->base = (struct change_base){ .is_recorded = true, .since = inode_now() };
	hash_add(&directory->names, &entry->hash, hash_bytes(name, length, 0));
	list_append(&directory->entries, &entry->link);
	fs->names++;
	tmp_account(fs, (int64_t)name_cost(fs));
	fs->quota->used_by_names += name_cost(fs);
	return entry;
}

static void entry_free(struct tmp_inode *directory, struct tmp_entry *entry)
{
	struct tmp_superblock *fs = tmp_superblock_of(directory);

	hash_remove(&directory->names, &entry->hash);
	list_remove(&entry->link);
	fs->names--;
	tmp_account(fs, -(int64_t)name_cost(fs));
	fs->quota->used_by_names -= name_cost(fs);
	if (entry->inode)
		inode_put(&entry->inode->inode);
	charged_free(entry);
}

void tmp_entries_clear(struct tmp_inode *directory)
{
	list_for_each_safe(struct tmp_entry, entry, &directory->entries, link)
		entry_free(directory, entry);
	hash_fini(&directory->names);
}

int tmp_lookup(struct dentry *child, UNUSED struct task *task, struct inode **found)
{
	struct tmp_inode *directory = directory_of(child);
	struct tmp_entry *entry = tmp_entry_find(directory, child->name);

	overlay_detach(child);
	if (!entry && tmp_merged_with(directory))
		return overlay_lookup(child, found);
	if (!entry || !entry->inode)
		return -ENOENT;
	*found = inode_get(&entry->inode->inode);
	return 0;
}

/* Stores the entry for a name that is about to change, which is empty if the name is absent. */
static int entry_prepare(struct dentry *child, struct tmp_entry **prepared)
{
	struct tmp_inode *directory = directory_of(child);

	int result = overlay_raise(child->inode ? child : child->parent);
	if (result < 0)
		return result;

	*prepared = tmp_entry_find(directory, child->name);
	if (!*prepared)
		*prepared = tmp_entry_add(directory, child->name, false);
	if (!*prepared)
		return -ENOSPC;
	overlay_detach(child);
	return 0;
}

/* An empty entry stays only as a whiteout. */
static void entry_tidy(struct tmp_inode *directory, struct tmp_entry *entry)
{
	if (!entry->inode && !overlay_hides(directory, entry->name))
		entry_free(directory, entry);
}

static void count_child(struct tmp_inode *directory, const struct tmp_inode *child, int step)
{
	struct inode_attr *attr = &directory->inode.attr;

	/* Some hosts give every directory one link, which says that they are not counted. */
	if (inode_is_dir(&child->inode) && attr->nlink > (step > 0 ? 1 : 2))
		attr->nlink += step;
	if (!directory->lower)
		attr->size += (int64_t)step * ENTRY_SIZE;
	tmp_touch(directory);
}

/* Takes the caller's reference. */
static void entry_fill(struct tmp_inode *directory, struct tmp_entry *entry,
		       struct tmp_inode *inode)
{
	entry->inode = inode;
	inode->changed = directory->changed;
	count_child(directory, inode, 1);
	inode->inode.attr.ctime = directory->inode.attr.ctime;
}

/* Returns the entry's reference. */
static struct tmp_inode *entry_empty(struct tmp_inode *directory, struct tmp_entry *entry)
{
	count_child(directory, entry->inode, -1);
	return TAKE(entry->inode);
}

static void drop_link(struct tmp_inode *inode)
{
	struct inode_attr *attr = &inode->inode.attr;

	attr->nlink = S_ISDIR(attr->mode) || attr->nlink == 0 ? 0 : attr->nlink - 1;
	attr->ctime = inode_now();
	if (attr->nlink == 0)
		overlay_unpin(inode);
	inode_put(&inode->inode);
}

int tmp_create(struct dentry *child, const struct inode_spec *spec, bool unnamed,
	       struct inode **made)
{
	struct tmp_inode *directory = directory_of(child);
	struct tmp_inode *inode = tmp_inode_new(tmp_superblock_of(directory), spec);
	struct tmp_entry *entry = NULL;

	if (!inode)
		return -ENOSPC;

	int result = spec->heritage ? tmp_xattrs_inherit(inode, spec->heritage) : 0;
	if (result == 0 && !unnamed)
		result = entry_prepare(child, &entry);
	if (result < 0) {
		inode_put(&inode->inode);
		return result;
	}
	if (unnamed)
		inode->inode.attr.nlink = 0;
	else
		entry_fill(directory, entry, tmp_inode_of(inode_get(&inode->inode)));
	*made = &inode->inode;
	return 0;
}

int tmp_link(struct dentry *existing, struct dentry *child)
{
	struct tmp_entry *entry;

	int result = overlay_raise_to_change(existing);
	if (result == 0)
		result = entry_prepare(child, &entry);
	if (result < 0)
		return result;
	existing->inode->attr.nlink++;
	entry_fill(directory_of(child), entry, tmp_inode_of(inode_get(existing->inode)));
	return 0;
}

static int check_empty(struct inode *generic)
{
	AUTO(buffer_fini) struct buffer lower = { 0 };

	if (!generic || !inode_is_dir(generic))
		return 0;

	struct tmp_inode *directory = tmp_inode_of(generic);
	list_for_each(struct tmp_entry, entry, &directory->entries, link) {
		if (entry->inode)
			return -ENOTEMPTY;
	}

	int result = overlay_list(directory, &lower);
	if (result < 0)
		return result;
	return lower.size > 0 || lower.failed ? -ENOTEMPTY : 0;
}

int tmp_remove(struct dentry *child)
{
	struct tmp_inode *directory = directory_of(child);
	struct tmp_entry *entry;

	int result = check_empty(child->inode);
	if (result == 0)
		result = entry_prepare(child, &entry);
	if (result < 0)
		return result;
	drop_link(entry_empty(directory, entry));
	entry_tidy(directory, entry);
	return 0;
}

int tmp_rename(struct dentry *from, struct dentry *to, unsigned flags)
{
	struct tmp_inode *from_directory = directory_of(from);
	struct tmp_inode *to_directory = directory_of(to);
	struct tmp_entry *source;
	struct tmp_entry *target;

	int result = flags & RENAME_EXCHANGE ? overlay_copy_up(to) : check_empty(to->inode);
	if (result == 0)
		result = overlay_copy_up(from);
	if (result == 0)
		result = entry_prepare(from, &source);
	if (result == 0)
		result = entry_prepare(to, &target);
	if (result < 0)
		return result;

	struct tmp_inode *moved = entry_empty(from_directory, source);
	struct tmp_inode *displaced = target->inode ? entry_empty(to_directory, target) : NULL;
	entry_fill(to_directory, target, moved);
	if (displaced && (flags & RENAME_EXCHANGE))
		entry_fill(from_directory, source, displaced);
	else if (displaced)
		drop_link(displaced);
	entry_tidy(from_directory, source);
	return 0;
}

int tmp_list(struct dentry *dentry, UNUSED struct task *task, struct buffer *listing)
{
	struct tmp_inode *directory = tmp_inode_of(dentry->inode);

	int result = overlay_list(directory, listing);
	if (result < 0)
		return result;
	list_for_each(struct tmp_entry, entry, &directory->entries, link) {
		if (entry->inode) {
			const struct inode_attr *attr = &entry->inode->inode.attr;

			listing_add(listing, &(struct listing_entry){ entry->name, attr->ino,
								      IFTODT(attr->mode) });
		}
	}
	return 0;
}
