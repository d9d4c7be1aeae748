/* Where a lower tree shows through; inode.h has the design.
 *
 * A dentry whose name was answered by the lower directory keeps the lower dentry as its private
 * data, and is current for as long as that one is. */
#include <string.h>

#include "fs/tmpfs/inode.h"
#include "kernel/charge.h"
#include "kernel/task.h"
#include "vfs/directory.h"
#include "vfs/mirror.h"
#include "vfs/mount.h"

static void reflect(struct tmp_inode *inode)
{
	const struct inode_attr *lower = &inode->lower->inode->attr;
	struct inode_attr *attr = &inode->inode.attr;

	if (!inode->raised) {
		mirror_reflect(&inode->inode, tmp_superblock_of(inode)->lower_mount, inode->lower);
	} else if (inode->data.place == DATA_LOWER) {
		attr->size = lower->size;
		attr->sectors = lower->sectors;
	}
}

static struct tmp_inode *find_mirror(const struct tmp_superblock *fs, const struct dentry *lower)
{
	const void *key = mirror_key(lower);

	hash_for_each_match(struct tmp_inode, inode, &fs->mirrors, mirror,
			    hash_number((uintptr_t)key)) {
		if (mirror_key(inode->lower) == key)
			return inode;
	}
	return NULL;
}

static struct tmp_inode *mirror_new(struct tmp_superblock *fs, struct dentry *lower)
{
	struct tmp_inode *inode = tmp_inode_new(fs, &(struct inode_spec){ 0 });
	if (!inode)
		return NULL;

	charged_hand_over(inode, NULL);
	inode->lower = dentry_get(lower);
	inode->inode.origin = lower->inode->origin ? lower->inode->origin : lower->inode;
	inode->raised = inode->own_xattrs = false;
	if (S_ISREG(lower->inode->attr.mode))
		inode->data.place = DATA_LOWER;
	hash_add(&fs->mirrors, &inode->mirror, hash_number((uintptr_t)mirror_key(lower)));
	return inode;
}

int overlay_mirror(struct tmp_superblock *fs, struct dentry *lower, struct tmp_inode **found)
{
	struct tmp_inode *inode = find_mirror(fs, lower);

	if (inode)
		inode_get(&inode->inode);
	else if (!(inode = mirror_new(fs, lower)))
		return -ENOMEM;

	/* The name by which it was first found may be gone. */
	if (inode->lower != lower && list_is_empty(&inode->inode.watches)) {
		dentry_put(inode->lower);
		inode->lower = dentry_get(lower);
	}
	reflect(inode);
	*found = inode;
	return 0;
}

void overlay_unmirror(struct tmp_inode *inode)
{
	if (!inode->lower)
		return;
	hash_remove(&tmp_superblock_of(inode)->mirrors, &inode->mirror);
	dentry_put(inode->lower);
	charged_free(inode->target);
}

static int lookup_lower(const struct tmp_inode *directory, const char *name, struct dentry **found)
{
	return dentry_lookup(directory->lower, name, strlen(name), NULL, found);
}

int overlay_lookup(struct dentry *child, struct inode **found)
{
	struct tmp_inode *directory = tmp_inode_of(child->parent->inode);
	AUTO(dentry_put) struct dentry *lower = NULL;
	struct tmp_inode *inode;

	int result = lookup_lower(directory, child->name, &lower);
	if (result == 0)
		result = lower->inode ? overlay_mirror(tmp_superblock_of(directory), lower, &inode)
				      : -ENOENT;
	if (result == 0)
		*found = &inode->inode;
	if (result == 0 || result == -ENOENT)
		child->private = TAKE(lower);
	else if (child->cached)
		dentry_drop(child);
	return result;
}

void overlay_detach(struct dentry *dentry)
{
	dentry_put(TAKE(dentry->private));
}

bool overlay_is_current(struct dentry *child, struct task *task)
{
	struct dentry *lower = child->private;

	if (!lower)
		return true;
	if (!lower->cached || !lower->inode != !child->inode || !dentry_is_current(lower, task))
		return false;
	if (child->inode && !mirror_has_same_rights(child->inode, lower))
		reflect(tmp_inode_of(child->inode));
	return true;
}

int overlay_refresh(struct dentry *dentry)
{
	struct tmp_inode *inode = tmp_inode_of(dentry->inode);

	if (inode->raised && inode->data.place != DATA_LOWER)
		return 0;

	int result = dentry_refresh(inode->lower);
	if (result == 0)
		reflect(inode);
	return inode->raised ? 0 : result;
}

bool overlay_hides(const struct tmp_inode *directory, const char *name)
{
	AUTO(dentry_put) struct dentry *lower = NULL;

	return tmp_merged_with(directory) &&
	       (lookup_lower(directory, name, &lower) < 0 || lower->inode);
}

int overlay_list(struct tmp_inode *directory, struct buffer *listing)
{
	AUTO(buffer_fini) struct buffer lower = { 0 };
	struct listing_entry entry;

	if (!tmp_merged_with(directory))
		return 0;

	int result = directory_list(directory->lower, NULL, &lower);
	if (result < 0)
		return result == -ENOENT ? 0 : result;
	for (size_t at = 0; listing_next(&lower, &at, &entry);) {
		entry.ino = mirror_ino(tmp_superblock_of(directory)->lower_mount,
				       directory->lower->inode->attr.dev, entry.ino);
		if (!tmp_entry_find(directory, entry.name))
			listing_add(listing, &entry);
	}
	return 0;
}

static void take_attributes(struct dentry *dentry)
{
	struct tmp_inode *inode = tmp_inode_of(dentry->inode);

	if (inode->raised)
		return;
	overlay_refresh(dentry);
	inode->raised = true;
	/* A mode and an access list belong together. If there is no room, the host's go on showing.
	 */
	tmp_xattrs_copy_up(inode);
	if (!inode_is_dir(dentry->inode) && dentry->inode->attr.nlink > 1)
		overlay_pin(inode);
}

static void record_base(struct change_base *base, struct dentry *lower)
{
	dentry_refresh(lower);
	base->mode = lower->inode->attr.mode;
	base->size = lower->inode->attr.size;
	base->mtime = lower->inode->attr.mtime;
}

static void note_change(struct dentry *dentry)
{
	if (!task_current())
		return;
	do {
		tmp_inode_of(dentry->inode)->changed = true;
		dentry = dentry->parent;
	} while (dentry && !tmp_inode_of(dentry->inode)->changed);
}

/* The entries take no notice of the limits: there can be no more of them than there are lower
 * names, and deleting a file must work on a full disk. */
int overlay_raise_unchanged(struct dentry *dentry)
{
	while (dentry->private && dentry->cached) {
		/* From the top down, so that a failure leaves no entry in a mere mirror. */
		struct dentry *top = dentry;

		while (top->parent->private && top->parent->cached)
			top = top->parent;
		take_attributes(top->parent);

		struct tmp_entry *entry =
			tmp_entry_add(tmp_inode_of(top->parent->inode), top->name, true);
		if (!entry)
			return -ENOSPC;
		entry->inode = tmp_inode_of(inode_get(top->inode));
		take_attributes(top);
		record_base(&entry->base, top->private);
		overlay_detach(top);
	}
	take_attributes(dentry);
	return 0;
}

int overlay_raise(struct dentry *dentry)
{
	int result = overlay_raise_unchanged(dentry);

	if (result == 0)
		note_change(dentry);
	return result;
}

void overlay_pin(struct tmp_inode *inode)
{
	inode->pinned = true;
	inode_get(&inode->inode);
}

void overlay_unpin(struct tmp_inode *inode)
{
	if (!inode->pinned)
		return;
	inode->pinned = false;
	inode_put(&inode->inode);
}

int overlay_watch(struct dentry *dentry, bool begin)
{
	struct dentry *lower = tmp_inode_of(dentry->inode)->lower;

	return lower ? mirror_watch(dentry->inode, lower, begin) : 0;
}
