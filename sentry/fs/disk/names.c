/* Making, removing and moving names. Each is one edit, after what it touches has been raised. */
#include <stdio.h>

#include "fs/disk/node.h"
#include "kernel/task.h"
#include "vfs/directory.h"
#include "vfs/mirror.h"

/* As ext4 shows a small one. */
#define FOLDER_SIZE 4096

static struct disk_inode *folder_of(const struct dentry *child)
{
	return disk_inode_of(child->parent->inode);
}

static void count_child(struct edit *edit, struct dentry *name, const struct inode *child, int step)
{
	struct inode_attr *attr = &edit_draft(edit, folder_of(name))->attr;

	/* Some hosts give every folder one link, which says that they are not counted. */
	if (inode_is_dir(child) && attr->nlink > (step > 0 ? 1 : 2))
		attr->nlink += step;
	attr->mtime = attr->ctime = inode_now();
}

/* Has the name lead to `inode`, or to nothing. */
static void set_name(struct edit *edit, struct dentry *name, struct inode *inode)
{
	struct stored_entry entry;
	int found = disk_entry_of(name, &entry);

	if (found < 0 && found != -ENOENT) {
		edit->failure = found;
		return;
	}
	if (name->inode) {
		count_child(edit, name, name->inode, -1);
		if (found == 0)
			edit_draft(edit, disk_inode_of(name->inode))->state.names--;
	}
	entry.id = entry.ino = entry.type = 0;
	if (inode) {
		struct draft *draft = edit_draft(edit, disk_inode_of(inode));

		count_child(edit, name, inode, 1);
		draft->state.names++;
		draft->attr.ctime = inode_now();
		entry.id = draft->inode->id;
		entry.ino = draft->attr.ino;
		entry.type = draft->attr.mode & S_IFMT;
	}

	bool hides = !inode && (folder_of(name)->state.flags & STORED_MERGES) &&
		     (entry.host_mode || disk_host_has(name));
	disk_entry_put(edit, name, inode || hides ? &entry : NULL);
}

/* A host file's other names show one link fewer, and it need not be copied up for that. */
static void drop_host_link(struct edit *edit, const struct disk_inode *mirror)
{
	struct key key;

	if (inode_is_dir(&mirror->inode) || mirror->inode.attr.nlink < 2)
		return;

	uint64_t count = disk_names_deleted(mirror) + 1;
	edit_put(edit, disk_host_file_key(&key, KEY_DELETED, mirror),
		 (struct bytes){ &count, sizeof(count) });
}

/* Comes after set_name() has taken the name away. */
static void drop_link(struct edit *edit, struct inode *generic)
{
	struct disk_inode *inode = disk_inode_of(generic);
	struct key key;

	if (!inode->id) {
		drop_host_link(edit, inode);
		return;
	}

	struct draft *draft = edit_draft(edit, inode);
	struct inode_attr *attr = &draft->attr;
	attr->nlink = MAX(S_ISDIR(attr->mode) || attr->nlink == 0 ? 0 : attr->nlink - 1,
			  draft->state.names);
	attr->ctime = inode_now();
	draft->state.flags &= ~STORED_MERGES;
	if (attr->nlink == 0 && (draft->state.flags & STORED_LINKED)) {
		draft->state.flags &= ~STORED_LINKED;
		edit_put(edit, disk_host_file_key(&key, KEY_LINKED, inode),
			 (struct bytes){ "", 0 });
	}
}

/* Comes after the commit. */
static void name_lost(struct dentry *name)
{
	struct disk_inode *inode = disk_inode_of(name->inode);

	if (!inode->id)
		disk_mirror_removed(inode);
	else if (inode_is_dir(name->inode))
		disk_merge_with(inode, NULL);
}

/* A folder that the host has removed cannot always be brought back. */
static int raise_folder(struct dentry *child)
{
	return disk_raise(child->parent) ?: folder_of(child)->state.names > 0 ? 0 : -ENOENT;
}

static void describe_new(struct disk_inode *inode, const struct inode_spec *spec, bool unnamed)
{
	struct inode_attr *attr = &inode->inode.attr;

	attr->ino = OVERLAY_FIRST_INO + inode->id;
	attr->mode = spec->mode;
	attr->uid = spec->uid;
	attr->gid = spec->gid;
	attr->rdev = spec->rdev;
	attr->nlink = unnamed ? 0 : S_ISDIR(spec->mode) ? 2 : 1;
	attr->size = spec->target	   ? (int64_t)strlen(spec->target)
		     : S_ISDIR(spec->mode) ? FOLDER_SIZE
					   : 0;
	attr->atime = attr->mtime = attr->ctime = attr->btime = inode_now();
	inode->state.flags = task_current() ? STORED_CHANGED : 0;
}

int disk_create(struct dentry *child, const struct inode_spec *spec, bool unnamed,
		struct inode **made)
{
	AUTO(edit_fini) struct edit edit = { 0 };
	AUTO(buffer_fini) struct buffer xattrs = { 0 };
	int64_t id = unnamed ? 0 : raise_folder(child);

	if (id == 0 && spec->heritage)
		id = disk_xattrs_inherit(spec->heritage, &xattrs);
	id = id ?: disk_take_id();
	if (id < 0)
		return (int)id;

	struct disk_inode *inode = disk_inode_new(disk_superblock_of(folder_of(child)));
	if (!inode)
		return -ENOMEM;
	inode->id = id;
	describe_new(inode, spec, unnamed);
	inode->no_xattrs = xattrs.size == 0;

	struct draft *draft = edit_draft(&edit, inode);
	draft->target = spec->target;
	draft->xattrs = &xattrs;
	if (!unnamed)
		set_name(&edit, child, &inode->inode);

	int result = edit_commit(&edit);
	if (result < 0) {
		inode->id = 0;
		inode_put(&inode->inode);
		return result;
	}
	disk_inode_enrol(inode);
	disk_detach(child);
	*made = &inode->inode;
	return 0;
}

int disk_link(struct dentry *existing, struct dentry *child)
{
	AUTO(edit_fini) struct edit edit = { 0 };
	int result = disk_raise(existing) ?: raise_folder(child);

	if (result < 0)
		return result;
	set_name(&edit, child, existing->inode);
	edit_draft(&edit, disk_inode_of(existing->inode))->attr.nlink++;
	result = edit_commit(&edit);
	if (result == 0)
		disk_detach(child);
	return result;
}

static int check_empty(struct dentry *dentry)
{
	/* One name is enough to tell. */
	AUTO(buffer_fini) struct buffer listing = { .limit = 1 };

	if (!dentry->inode || !inode_is_dir(dentry->inode))
		return 0;
	return disk_list(dentry, NULL, &listing)
		       ?: listing.size > 0 || listing.failed ? -ENOTEMPTY
							     : 0;
}

int disk_remove(struct dentry *child)
{
	AUTO(edit_fini) struct edit edit = { .frees = true };
	int result = check_empty(child) ?: disk_raise_to_free(child->parent);

	if (result < 0)
		return result;
	set_name(&edit, child, NULL);
	drop_link(&edit, child->inode);
	result = edit_commit(&edit);
	if (result == 0)
		name_lost(child);
	return result;
}

/* A folder takes all that is below it along, so that its new place owes nothing to the host. */
static int raise_to_move(struct dentry *dentry)
{
	struct disk_inode *inode = disk_inode_of(dentry->inode);

	if (inode_is_dir(dentry->inode) && inode->lower && !inode->tree_copied)
		return disk_copy_up_and_restart(dentry);
	return disk_raise(dentry);
}

static void move_to(struct edit *edit, struct dentry *name, struct inode *inode)
{
	set_name(edit, name, inode);
	edit_draft(edit, disk_inode_of(inode))->state.flags &= ~STORED_MERGES;
}

static void moved(struct dentry *name)
{
	struct disk_inode *inode = disk_inode_of(name->inode);

	disk_detach(name);
	inode->tree_copied = false;
	if (inode_is_dir(name->inode))
		disk_merge_with(inode, NULL);
}

int disk_rename(struct dentry *from, struct dentry *to, unsigned flags)
{
	AUTO(edit_fini) struct edit edit = { 0 };
	bool exchanges = flags & RENAME_EXCHANGE;
	bool replaces = to->inode && !exchanges;

	int result = exchanges ? raise_to_move(to) : check_empty(to);
	result = result ?: raise_to_move(from) ?: raise_folder(from) ?: raise_folder(to);
	if (result < 0)
		return result;
	if (exchanges)
		move_to(&edit, from, to->inode);
	else
		set_name(&edit, from, NULL);
	move_to(&edit, to, from->inode);
	if (replaces)
		drop_link(&edit, to->inode);
	result = edit_commit(&edit);
	if (result < 0)
		return result;
	moved(from);
	if (exchanges)
		moved(to);
	else if (replaces)
		name_lost(to);
	return 0;
}
