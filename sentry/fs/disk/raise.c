/* Raising: giving a file a record and its name an entry, and the folders above it too. A guest's
 * change also marks them all as changed. Raised names take no notice of --disk: there can be no
 * more of them than the host has, and deleting a file must work on a full disk. */
#include "fs/disk/node.h"
#include "kernel/task.h"

/* Mount points are made before there is a guest, and are no part of its work. */
static uint32_t change_flag(void)
{
	return task_current() ? STORED_CHANGED : 0;
}

static bool is_raised(const struct dentry *dentry, uint32_t flags)
{
	const struct disk_inode *inode = disk_inode_of(dentry->inode);

	/* A file may have been raised by another of its names on the host. */
	return inode->id && (inode->state.flags & flags) == flags &&
	       (inode_is_dir(dentry->inode) || !dentry->private);
}

/* The host has replaced the file since a guest opened it. What the guest now writes is work all the
 * same, so its file takes the name back, unless that has been changed in the sandbox as well. */
static void take_name_back(struct dentry *dentry)
{
	const struct disk_inode *inode = disk_inode_of(dentry->inode);
	struct stored_entry entry;

	if (inode->id || inode->removed || dentry_is_removed(dentry->parent) ||
	    disk_entry_of(dentry, &entry) != -ENOENT)
		return;

	struct dentry *usurper = dentry_peek(dentry->parent, dentry->name, dentry->name_length);
	if (usurper && usurper->mounts > 0)
		return;
	if (usurper)
		dentry_drop(usurper);
	dentry_cache(dentry);
}

/* What a first record needs beside the draft, which points into it. */
struct first_record {
	struct buffer xattrs;
	char target[PATH_MAX];
};

static void first_record_fini_auto(struct first_record *first)
{
	buffer_fini(&first->xattrs);
}

static int draft_from_host(struct draft *draft, struct first_record *first,
			   const struct copied *copied)
{
	struct dentry *lower = draft->inode->lower;
	struct inode_attr *attr = &draft->attr;

	if (S_ISLNK(attr->mode)) {
		int length = lower->sb->ops->read_link(lower, NULL, first->target, PATH_MAX - 1);

		if (length <= 0)
			return length ?: -EIO;
		first->target[length] = '\0';
		draft->target = first->target;
		attr->size = length;
	} else if (S_ISREG(attr->mode)) {
		draft->state.data.blob = copied ? copied->blob : 0;
		attr->size = copied ? copied->size : 0;
		attr->mtime = copied ? copied->host.mtime : attr->mtime;
	} else if (S_ISDIR(attr->mode) && !draft->inode->removed) {
		draft->state.flags |= STORED_MERGES;
	}
	attr->sectors = draft->inode->usage / VFS_SECTOR_SIZE;
	draft->xattrs = &first->xattrs;
	return disk_xattrs_of_host(lower, &first->xattrs);
}

static void add_name(struct edit *edit, struct dentry *dentry, struct draft *draft,
		     const struct copied *copied)
{
	struct stored_entry entry;
	int found = disk_entry_of(dentry, &entry);

	if (found != -ENOENT) {
		edit->failure = found;
		return;
	}
	if (copied) {
		entry.host_size = copied->host.size;
		entry.host_mtime = stored_time_of(copied->host.mtime);
	}
	entry.id = draft->inode->id;
	entry.ino = draft->attr.ino;
	entry.type = draft->attr.mode & S_IFMT;
	disk_entry_put(edit, dentry, &entry);
	draft->state.names++;
}

/* The host's other names for the file must lead to the raised one from now on. */
static void count_links(struct edit *edit, struct draft *draft)
{
	struct disk_inode *inode = draft->inode;
	struct key key;

	if (!S_ISDIR(draft->attr.mode) && draft->attr.nlink > 1 &&
	    disk_superblock_of(inode)->root_id) {
		draft->state.flags |= STORED_LINKED;
		edit_put(edit, disk_host_file_key(&key, KEY_LINKED, inode),
			 (struct bytes){ &inode->id, sizeof(inode->id) });
	} else if (!S_ISDIR(draft->attr.mode) || draft->attr.nlink == 0 ||
		   draft->state.names == 0) {
		draft->attr.nlink = draft->state.names;
	}
}

static int make_record(struct edit *edit, struct dentry *dentry, const struct copied *copied)
{
	AUTO(first_record_fini) struct first_record first;
	struct disk_inode *inode = disk_inode_of(dentry->inode);

	first.xattrs = (struct buffer){ 0 };
	disk_refresh(dentry);

	int64_t id = disk_take_id();
	if (id < 0)
		return (int)id;
	inode->id = id;
	inode->usage = copied ? copied->usage : 0;

	struct draft *draft = edit_draft(edit, inode);
	int result = draft_from_host(draft, &first, copied);
	draft->state.flags |= copied ? STORED_CHANGED : change_flag();
	if (!dentry_is_removed(dentry))
		add_name(edit, dentry, draft, copied);
	count_links(edit, draft);
	result = result ?: edit_commit(edit);
	if (result < 0) {
		inode->id = inode->usage = 0;
		return result;
	}
	disk_inode_enrol(inode);
	if (!dentry->parent)
		disk_superblock_of(inode)->root_id = id;
	return 0;
}

static int raise_one(struct dentry *dentry, uint32_t flags, bool frees, const struct copied *copied)
{
	AUTO(edit_fini) struct edit edit = { .beyond_quota = true, .frees = frees };
	struct disk_inode *inode = disk_inode_of(dentry->inode);
	int result = inode->id ? 0 : make_record(&edit, dentry, copied);

	if (result == 0 && !is_raised(dentry, flags)) {
		AUTO(edit_fini) struct edit more = { .beyond_quota = true, .frees = frees };
		struct draft *draft = edit_draft(&more, inode);

		if (!dentry_is_removed(dentry))
			add_name(&more, dentry, draft, NULL);
		draft->state.flags |= flags;
		if (memcmp(&draft->state, &inode->state, sizeof(draft->state)) != 0)
			result = edit_commit(&more);
	}
	if (result == 0 && !inode_is_dir(dentry->inode))
		disk_detach(dentry);
	return result;
}

/* From the top down, so that a failure leaves no entry in a mirror. */
static int raise_path(struct dentry *dentry, uint32_t flags, bool frees,
		      const struct copied *copied)
{
	while (!is_raised(dentry, flags)) {
		struct dentry *top = dentry;

		while (top->parent && !is_raised(top->parent, flags))
			top = top->parent;
		if (dentry_is_removed(top))
			take_name_back(top);
		else if (top->parent && top->parent->inode->attr.nlink == 0)
			dentry_drop(top);

		int result = raise_one(top, flags, frees, top == dentry ? copied : NULL);
		if (result < 0)
			return result;
	}
	return 0;
}

int disk_raise(struct dentry *dentry)
{
	const struct disk_inode *inode = disk_inode_of(dentry->inode);

	if (!inode->id && S_ISREG(inode->inode.attr.mode)) {
		disk_refresh(dentry);
		if (inode->inode.attr.size > 0)
			return disk_copy_up_and_restart(dentry);
	}
	return raise_path(dentry, change_flag(), false, NULL);
}

int disk_raise_to_free(struct dentry *folder)
{
	return raise_path(folder, change_flag(), true, NULL);
}

int disk_raise_with(struct dentry *dentry, struct copied *copied)
{
	const struct disk_inode *inode = disk_inode_of(dentry->inode);
	bool is_first = !inode->id;
	int result = raise_path(dentry, STORED_CHANGED, false, copied);

	if (is_first && inode->id && copied)
		*copied = (struct copied){ 0 };
	return result;
}
