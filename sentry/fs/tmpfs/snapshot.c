/* tmpfs and the overlay in a snapshot.
 *
 * The tree is saved as its entries, depth first. An overlay saves only what it has of its own, and
 * the names of its lower files. A load lays those entries over the fresh file system, and keeps the
 * directories that were made there for mount points.
 *
 * Other files than directories may have several names or none, so they are shared objects. */
#include <stdio.h>
#include <string.h>

#include "fs/tmpfs/inode.h"
#include "fs/tmpfs/memfd.h"
#include "kernel/container.h"
#include "vfs/mount.h"
#include "vfs/snapshot.h"

enum record {
	RECORD_END, /* of a directory */
	RECORD_WHITEOUT,
	RECORD_FILE,
	RECORD_DIRECTORY, /* its own records follow */
};

static uint8_t visit_record(struct snapshot *snapshot, uint8_t record, char name[NAME_MAX + 1])
{
	SNAPSHOT_FIELD(snapshot, "tmpfs.record", record);
	if (record != RECORD_END)
		snapshot_component(snapshot, name);
	return snapshot_check(snapshot, record <= RECORD_DIRECTORY, "a folder") ? record
										: RECORD_END;
}

/* It follows every record but the last of a directory. */
static void visit_base(struct snapshot *snapshot, struct change_base *base)
{
	if (snapshot_has(snapshot, "tmpfs.base"))
		SNAPSHOT_FIELD(snapshot, "tmpfs.base", *base);
}

/* A load stores a new reference. Only a file whose data is still there needs its lower one. */
static void visit_lower(struct snapshot *snapshot, struct tmp_superblock *fs, struct dentry **lower,
			bool required)
{
	bool present = *lower && (required || !dentry_is_removed(*lower));

	snapshot_bool(snapshot, &present);
	snapshot_bool(snapshot, &required);
	if (present && snapshot_check(snapshot, fs->lower_mount, "an overlay"))
		snapshot_name(snapshot, fs->lower_mount->root, lower,
			      required && !snapshot_is_for_files(snapshot));
}

static void visit_attributes(struct snapshot *snapshot, struct tmp_inode *inode)
{
	struct tmp_superblock *fs = tmp_superblock_of(inode);
	uint64_t sectors = inode->inode.attr.sectors;

	snapshot_attr(snapshot, &inode->inode.attr);
	snapshot_bool(snapshot, &inode->changed);
	snapshot_bool(snapshot, &inode->inode.linkable);
	tmp_xattrs_snapshot(snapshot, inode);
	if (snapshot_has(snapshot, "tmpfs.copied"))
		snapshot_bool(snapshot, &inode->copied);
	if (!snapshot_is_loading(snapshot))
		return;
	inode->inode.attr.sectors = sectors;
	inode->raised = true;
	if (!inode->lower)
		fs->last_ino = MAX(fs->last_ino, inode->inode.attr.ino);
}

/* Returns a new reference to an inode that no record has described yet, or NULL. */
static struct tmp_inode *inode_load(struct snapshot *snapshot, struct tmp_superblock *fs,
				    struct dentry *lower, const struct inode_spec *spec)
{
	struct tmp_inode *inode = NULL;

	if (lower && (lower->inode->attr.mode & S_IFMT) == spec->mode)
		overlay_mirror(fs, lower, &inode);
	else
		inode = tmp_inode_new(fs, spec);
	if (snapshot_check_memory(snapshot, inode) &&
	    snapshot_check(snapshot, !inode->lower || !inode->raised, "a file appears twice"))
		return inode;
	if (inode)
		inode_put(&inode->inode);
	return NULL;
}

static struct mount *mount_of(struct snapshot *snapshot, const struct superblock *sb)
{
	list_for_each(struct mount, mount, &snapshot_container(snapshot)->mounts->mounts, link) {
		if (mount->root->sb == sb)
			return mount;
	}
	return memfd_mount();
}

static void file_save(struct snapshot *snapshot, void *object)
{
	struct tmp_inode *inode = object;
	struct mount *mount = mount_of(snapshot, inode->inode.sb);
	mode_t type = inode->inode.attr.mode & S_IFMT;
	char target[PATH_MAX] = "";

	if (type == S_IFLNK)
		tmp_target(inode, target, sizeof(target) - 1);
	snapshot_mount(snapshot, &mount);
	SNAPSHOT_FIELD(snapshot, "tmpfs.type", type);
	snapshot_text(snapshot, target, sizeof(target));
	visit_lower(snapshot, tmp_superblock_of(inode), &inode->lower,
		    inode->data.place == DATA_LOWER);
	visit_attributes(snapshot, inode);
	if (type == S_IFREG)
		tmp_data_snapshot(snapshot, inode);
}

static struct tmp_superblock *load_file_system(struct snapshot *snapshot)
{
	struct mount *mount = NULL;

	snapshot_mount(snapshot, &mount);

	struct inode *root = mount ? mount->root->inode : NULL;
	mount_put(mount);
	if (!snapshot_check(snapshot, root && root->sb->ops == &tmpfs_ops, "a file in memory"))
		return NULL;
	return tmp_superblock_of(tmp_inode_of(root));
}

static void *file_load(struct snapshot *snapshot)
{
	struct tmp_superblock *fs = load_file_system(snapshot);
	AUTO(dentry_put) struct dentry *lower = NULL;
	struct inode_spec spec = { 0 };
	char target[PATH_MAX] = "";

	if (!fs)
		return NULL;
	SNAPSHOT_FIELD(snapshot, "tmpfs.type", spec.mode);
	snapshot_text(snapshot, target, sizeof(target));
	visit_lower(snapshot, fs, &lower, false);
	spec.target = S_ISLNK(spec.mode) ? target : NULL;
	if (!snapshot_check(snapshot, spec.mode & S_IFMT, "a file's type"))
		return NULL;

	/* The only directories that come this way have been removed, and are empty. */
	struct tmp_inode *inode =
		inode_load(snapshot, fs, S_ISDIR(spec.mode) ? NULL : lower, &spec);
	if (!inode)
		return NULL;
	if (spec.target)
		snapshot_check(snapshot, overlay_keep_target(inode, target) == 0, "a link");
	visit_attributes(snapshot, inode);
	if (S_ISREG(spec.mode))
		tmp_data_snapshot(snapshot, inode);
	else if (S_ISDIR(spec.mode))
		inode->inode.attr.nlink = 0;
	if (inode->lower && inode->inode.attr.nlink > 0 && inode->lower->inode->attr.nlink > 1)
		overlay_pin(inode);
	return inode;
}

static void file_take(void *object)
{
	inode_get(&((struct tmp_inode *)object)->inode);
}

static void file_drop(void *object)
{
	inode_put(&((struct tmp_inode *)object)->inode);
}

static const struct snapshot_kind file_kind = {
	"file in memory", .save = file_save, .load = file_load, .get = file_take, .put = file_drop,
};

/* Returns a new reference, or NULL. */
static struct tmp_inode *load_file_of(struct snapshot *snapshot, const struct superblock *sb)
{
	struct tmp_inode *inode = NULL;

	snapshot_link(snapshot, &file_kind, &inode);
	if (!snapshot_check(snapshot, inode && inode->inode.sb == sb, "a file in memory"))
		return NULL;
	file_take(inode);
	return inode;
}

void tmp_snapshot_unlisted(struct snapshot *snapshot, struct dentry *dentry)
{
	struct tmp_inode *inode = dentry->inode ? tmp_inode_of(dentry->inode) : NULL;

	if (inode)
		snapshot_link(snapshot, &file_kind, &inode);
	else if ((inode = load_file_of(snapshot, dentry->sb)))
		dentry->inode = &inode->inode;
}

/* Returns the directory that the entry names, whose entries must come next, or NULL. */
static struct tmp_inode *save_entry(struct snapshot *snapshot, struct tmp_entry *entry)
{
	struct tmp_inode *inode = entry->inode;
	char name[NAME_MAX + 1];

	memcpy(name, entry->name, strlen(entry->name) + 1);
	if (!inode) {
		visit_record(snapshot, RECORD_WHITEOUT, name);
		visit_base(snapshot, &entry->base);
		return NULL;
	}
	if (!inode_is_dir(&inode->inode)) {
		visit_record(snapshot, RECORD_FILE, name);
		visit_base(snapshot, &entry->base);
		snapshot_link(snapshot, &file_kind, &inode);
		return NULL;
	}
	visit_record(snapshot, RECORD_DIRECTORY, name);
	visit_base(snapshot, &entry->base);
	visit_lower(snapshot, tmp_superblock_of(inode), &inode->lower, false);
	visit_attributes(snapshot, inode);
	return inode;
}

static void save_tree(struct snapshot *snapshot, struct tmp_inode *root)
{
	struct place {
		struct list *head, *next;
	} at = { &root->entries, root->entries.next };
	AUTO(buffer_fini) struct buffer above = { 0 };

	while (snapshot_check_memory(snapshot, above.failed ? NULL : &above)) {
		if (at.next == at.head) {
			visit_record(snapshot, RECORD_END, NULL);
			if (above.size == 0)
				return;
			above.size -= sizeof(at);
			memcpy(&at, above.data + above.size, sizeof(at));
			continue;
		}

		struct tmp_inode *below =
			save_entry(snapshot, container_of(at.next, struct tmp_entry, link));
		at.next = at.next->next;
		if (below) {
			buffer_add(&above, &at, sizeof(at));
			at = (struct place){ &below->entries, below->entries.next };
		}
	}
}

/* Borrows the directory that setting up the container made or raised under this name, or NULL. */
static struct tmp_inode *prepared_directory(const struct dentry *directory, const char *name)
{
	const struct tmp_entry *entry = tmp_entry_find(tmp_inode_of(directory->inode), name);

	return entry && entry->inode && inode_is_dir(&entry->inode->inode) ? entry->inode : NULL;
}

/* Takes the caller's reference to `inode`, which is NULL for a whiteout. */
static void install(struct snapshot *snapshot, struct dentry *directory, const char *name,
		    struct tmp_inode *inode)
{
	struct tmp_inode *parent = tmp_inode_of(directory->inode);
	struct tmp_entry *entry = tmp_entry_find(parent, name);
	struct dentry *cached = dentry_peek(directory, name, strlen(name));
	AUTO(inode_put) struct inode *unused = inode ? &inode->inode : NULL;

	if (prepared_directory(directory, name) || (cached && cached->mounts > 0))
		return;
	if (!entry)
		entry = tmp_entry_add(parent, name, true);
	if (!snapshot_check_memory(snapshot, entry))
		return;
	unused = entry->inode ? &entry->inode->inode : NULL;
	entry->inode = inode;
	if (cached)
		dentry_drop(cached);
}

/* Returns a new reference to the directory's dentry, or NULL. */
static struct dentry *load_directory(struct snapshot *snapshot, struct dentry *parent,
				     const char *name)
{
	struct tmp_superblock *fs = tmp_superblock_of(tmp_inode_of(parent->inode));
	AUTO(dentry_put) struct dentry *lower = NULL;
	AUTO(dentry_put) struct dentry *child = NULL;
	struct dentry *cached = dentry_peek(parent, name, strlen(name));

	visit_lower(snapshot, fs, &lower, false);
	if (!prepared_directory(parent, name) && !(cached && cached->mounts > 0))
		install(snapshot, parent, name,
			inode_load(snapshot, fs, lower, &(struct inode_spec){ .mode = S_IFDIR }));

	bool found = dentry_lookup(parent, name, strlen(name), NULL, &child) == 0 && child->inode &&
		     inode_is_dir(child->inode) && overlay_raise(child) == 0;
	if (!snapshot_check(snapshot, found, "a folder is in the way of a mount"))
		return NULL;
	visit_attributes(snapshot, tmp_inode_of(child->inode));
	return TAKE(child);
}

static void report_lost(struct snapshot *snapshot, struct dentry *directory, const char *name)
{
	struct path path = { mount_of(snapshot, directory->sb), directory };
	char text[PATH_MAX + NAME_MAX + 1] = "";
	int length = MAX(path_format(&path, &(struct path){ 0 }, text, PATH_MAX), 0);

	snprintf(text + length, sizeof(text) - length, "%s%s", length > 1 ? "/" : "", name);
	snapshot_omit(snapshot, text);
}

static void load_file_entry(struct snapshot *snapshot, struct dentry *directory, const char *name)
{
	struct tmp_inode *inode = load_file_of(snapshot, directory->sb);

	if (!inode || !snapshot_check(snapshot, !inode_is_dir(&inode->inode), "a folder's entry"))
		return;
	if (inode->data.lost) {
		report_lost(snapshot, directory, name);
		inode_put(&TAKE(inode)->inode);
	}
	install(snapshot, directory, name, inode);
}

static void load_tree(struct snapshot *snapshot, struct dentry *root)
{
	struct dentry *at = dentry_get(root);
	char name[NAME_MAX + 1] = "";

	while (at) {
		AUTO(dentry_put) struct dentry *directory = at;
		uint8_t record = visit_record(snapshot, RECORD_END, name);
		struct change_base base = { 0 };

		if (record != RECORD_END)
			visit_base(snapshot, &base);
		if (record == RECORD_WHITEOUT)
			install(snapshot, directory, name, NULL);
		else if (record == RECORD_FILE)
			load_file_entry(snapshot, directory, name);

		if (record == RECORD_DIRECTORY)
			at = load_directory(snapshot, directory, name);
		else if (record == RECORD_END)
			at = directory == root ? NULL : dentry_get(directory->parent);
		else
			at = dentry_get(directory);

		struct tmp_entry *entry = tmp_entry_find(tmp_inode_of(directory->inode), name);
		if (entry && record != RECORD_END)
			entry->base = base;
	}
}

/* Files that only lower directories have a name for. A load pins them by itself. */
static void visit_pinned(struct snapshot *snapshot, struct tmp_superblock *fs)
{
	struct tmp_inode *loaded = NULL;

	if (snapshot_is_loading(snapshot)) {
		do
			snapshot_link(snapshot, &file_kind, &loaded);
		while (loaded);
		return;
	}
	list_for_each(struct tmp_inode, inode, &fs->inodes, link) {
		if (inode->pinned)
			snapshot_link(snapshot, &file_kind, &inode);
	}
	snapshot_link(snapshot, &file_kind, &loaded);
}

void tmp_snapshot(struct snapshot *snapshot, struct mount *mount)
{
	struct tmp_inode *root = tmp_inode_of(mount->root->inode);
	bool raised = root->raised;

	snapshot_bool(snapshot, &raised);
	if (raised)
		visit_attributes(snapshot, root);
	if (raised && S_ISREG(root->inode.attr.mode))
		tmp_data_snapshot(snapshot, root);
	if (!raised || !inode_is_dir(&root->inode))
		return;

	if (snapshot_is_loading(snapshot))
		load_tree(snapshot, mount->root);
	else
		save_tree(snapshot, root);
	visit_pinned(snapshot, tmp_superblock_of(root));
}
