#include "vfs/snapshot.h"

#include <string.h>

#include "kernel/container.h"
#include "kernel/upcalls.h"
#include "vfs/anon_inode.h"
#include "vfs/context.h"
#include "vfs/deny.h"
#include "vfs/file_snapshot.h"
#include "vfs/lock.h"
#include "vfs/mount.h"
#include "vfs/open.h"

#define TYPE_NAME_SIZE 32
#define DEPTH_MAX (1 << 20)

/* A mount is known by its place and type, since a restore may have more mounts or fewer. */
struct mount_name {
	char point[PATH_MAX]; /* empty for the hidden mount */
	char type[TYPE_NAME_SIZE];
	uint32_t earlier; /* how many others of the same place and type it covers */
};

static struct mount_table *table_of(const struct snapshot *snapshot)
{
	return snapshot_container(snapshot)->mounts;
}

static void format_point(struct mount *mount, char point[PATH_MAX])
{
	if (!mount->table || path_format_name(&(struct path){ mount, mount->root },
					      &(struct path){ 0 }, point, PATH_MAX) < 0)
		point[0] = '\0';
}

static bool has_name(struct mount *mount, const struct mount_name *name)
{
	char point[PATH_MAX];

	format_point(mount, point);
	return strcmp(point, name->point) == 0 && strcmp(mount->root->sb->type, name->type) == 0;
}

static void visit_mount_name(struct snapshot *snapshot, struct mount_name *name)
{
	snapshot_text(snapshot, name->point, sizeof(name->point));
	snapshot_text(snapshot, name->type, sizeof(name->type));
	SNAPSHOT_FIELD(snapshot, "vfs.earlier", name->earlier);
}

static void mount_save(struct snapshot *snapshot, void *object)
{
	struct mount *mount = object;
	struct mount_name name = { 0 };

	if (anon_inode_file(mount->root->inode))
		snapshot_fail(snapshot, -EOPNOTSUPP,
			      "an O_PATH descriptor leads to a pipe or a socket");
	else if (mount->table != table_of(snapshot) && mount != upcalls.hidden_mount())
		snapshot_fail(snapshot, -EOPNOTSUPP, "a file of another container is open");

	format_point(mount, name.point);
	*stpncpy(name.type, mount->root->sb->type, sizeof(name.type) - 1) = '\0';
	list_for_each(struct mount, other, &table_of(snapshot)->mounts, link) {
		if (other == mount)
			break;
		name.earlier += has_name(other, &name);
	}
	visit_mount_name(snapshot, &name);
}

static void *mount_load(struct snapshot *snapshot)
{
	struct mount_name name = { 0 };

	visit_mount_name(snapshot, &name);
	if (!name.point[0]) {
		struct mount *hidden = upcalls.hidden_mount();

		return hidden ? mount_get(hidden) : NULL;
	}
	list_for_each(struct mount, mount, &table_of(snapshot)->mounts, link) {
		if (has_name(mount, &name) && name.earlier-- == 0)
			return mount_get(mount);
	}
	snapshot_fail(snapshot, -ENOENT, "it needs a mount of type %s at %s", name.type,
		      name.point);
	return NULL;
}

static void mount_take(void *object)
{
	mount_get(object);
}

static void mount_drop(void *object)
{
	mount_put(object);
}

void snapshot_mount(struct snapshot *snapshot, struct mount **mount)
{
	static const struct snapshot_kind kind = {
		"mount",	   .save = mount_save, .load = mount_load,
		.get = mount_take, .put = mount_drop,
	};

	snapshot_ref(snapshot, &kind, mount);
}

void snapshot_component(struct snapshot *snapshot, char name[NAME_MAX + 1])
{
	snapshot_text(snapshot, name, NAME_MAX + 1);
	snapshot_check(snapshot,
		       name[0] && !strchr(name, '/') && strcmp(name, ".") != 0 &&
			       strcmp(name, "..") != 0,
		       "a file's name");
}

void snapshot_attr(struct snapshot *snapshot, struct inode_attr *attr)
{
	struct inode_attr saved = *attr;

	SNAPSHOT_FIELD(snapshot, "vfs.mount", saved);
	saved.dev = attr->dev;

	mode_t mode = saved.mode;
	bool has_type = S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode) || S_ISFIFO(mode) ||
			S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode);
	bool keeps_type = attr->mode == 0 || (attr->mode & S_IFMT) == (mode & S_IFMT);
	if (snapshot_check(snapshot, has_type && keeps_type && saved.size >= 0,
			   "a file's attributes"))
		*attr = saved;
}

/* A removed name is never looked up, so it may be anything: a memfd's has slashes. */
static void visit_step(struct snapshot *snapshot, char name[NAME_MAX + 1], bool *removed)
{
	snapshot_bool(snapshot, removed);
	if (*removed)
		snapshot_text(snapshot, name, NAME_MAX + 1);
	else
		snapshot_component(snapshot, name);
}

static void save_name(struct snapshot *snapshot, struct dentry *root, struct dentry *dentry)
{
	AUTO(buffer_fini) struct buffer chain = { 0 };

	for (; dentry != root && dentry->parent; dentry = dentry->parent)
		buffer_add(&chain, &dentry, sizeof(dentry));
	if (!snapshot_check_memory(snapshot, chain.failed ? NULL : &chain))
		return;

	struct dentry **steps = (struct dentry **)chain.data;
	for (size_t left = snapshot_count(snapshot, chain.size / sizeof(*steps), DEPTH_MAX);
	     left > 0; left--) {
		struct dentry *step = steps[left - 1];
		bool removed = dentry_is_removed(step);
		char name[NAME_MAX + 1];

		memcpy(name, step->name, step->name_length + 1);
		visit_step(snapshot, name, &removed);
		if (removed || step->sb->synthetic)
			step->sb->ops->snapshot(snapshot, step);
		else if (!step->inode)
			snapshot_fail(snapshot, -ENOENT, "a mount covers the absent %s", name);
	}
}

/* A name that cannot be looked up, or not yet: its file system saved the inode along with it. */
static struct dentry *load_unlisted(struct snapshot *snapshot, struct dentry *parent,
				    const char *name, bool removed)
{
	AUTO(dentry_put) struct dentry *dentry = dentry_new(parent, name, strlen(name), NULL);

	if (!snapshot_check_memory(snapshot, dentry))
		return NULL;
	parent->sb->ops->snapshot(snapshot, dentry);
	if (!snapshot_check(snapshot, dentry->inode, "a file with no name"))
		return NULL;
	if (removed)
		return TAKE(dentry);

	struct dentry *known = dentry_peek(parent, name, strlen(name));
	if (known && known->inode)
		return dentry_get(known);
	if (!known)
		dentry_cache(dentry);
	return TAKE(dentry);
}

/* Returns a new reference, or NULL. `parent` is NULL if an earlier step was absent. */
static struct dentry *load_step(struct snapshot *snapshot, struct dentry *parent, bool required)
{
	AUTO(dentry_put) struct dentry *child = NULL;
	char name[NAME_MAX + 1] = "";
	bool removed = false;

	visit_step(snapshot, name, &removed);

	bool searchable = parent && inode_is_dir(parent->inode);
	if (!snapshot_check(snapshot, searchable || !removed, "a removed file's folder"))
		return NULL;
	if (searchable && (removed || parent->sb->synthetic))
		return load_unlisted(snapshot, parent, name, removed);
	if (searchable && dentry_lookup(parent, name, strlen(name), NULL, &child) == 0 &&
	    child->inode)
		return TAKE(child);
	if (required)
		snapshot_fail(snapshot, -ENOENT, "\"%s\", on the way to a file in use, is gone",
			      name);
	return NULL;
}

void snapshot_name(struct snapshot *snapshot, struct dentry *root, struct dentry **dentry,
		   bool required)
{
	if (!snapshot_is_loading(snapshot)) {
		save_name(snapshot, root, *dentry);
		return;
	}

	*dentry = dentry_get(root);
	for (size_t left = snapshot_count(snapshot, 0, DEPTH_MAX); left > 0; left--) {
		AUTO(dentry_put) struct dentry *parent = *dentry;

		*dentry = load_step(snapshot, parent, required);
	}
}

void snapshot_revalidate(struct dentry *dentry)
{
	for (; dentry->parent && !dentry->sb->synthetic; dentry = dentry->parent) {
		AUTO(dentry_put) struct dentry *current = NULL;

		if (dentry->cached)
			dentry_lookup(dentry->parent, dentry->name, dentry->name_length, NULL,
				      &current);
	}
}

static void dentry_save(struct snapshot *snapshot, void *object)
{
	struct dentry *dentry = object;
	struct mount *home = NULL;

	snapshot_revalidate(dentry);
	list_for_each(struct mount, mount, &table_of(snapshot)->mounts, link) {
		if (!home && mount->root->sb == dentry->sb && dentry_is_under(dentry, mount->root))
			home = mount;
	}
	if (!home)
		home = upcalls.hidden_mount();
	if (!snapshot_check_memory(snapshot, home))
		return;
	if (!dentry_is_under(dentry, home->root))
		snapshot_fail(snapshot, -EOPNOTSUPP,
			      "a file outside the container's mounts is open");
	snapshot_mount(snapshot, &home);
	snapshot_name(snapshot, home->root, &dentry, true);
}

static void *dentry_load(struct snapshot *snapshot)
{
	struct dentry *dentry = NULL;
	struct mount *home = NULL;

	snapshot_mount(snapshot, &home);
	if (snapshot_check(snapshot, home, "a file's mount"))
		snapshot_name(snapshot, home->root, &dentry, true);
	mount_put(home);
	return dentry;
}

static void dentry_take(void *object)
{
	dentry_get(object);
}

static void dentry_release(void *object)
{
	dentry_put(object);
}

void snapshot_dentry(struct snapshot *snapshot, struct dentry **dentry)
{
	static const struct snapshot_kind kind = {
		"file name",	    .save = dentry_save,   .load = dentry_load,
		.get = dentry_take, .put = dentry_release,
	};

	snapshot_ref(snapshot, &kind, dentry);
}

void snapshot_path(struct snapshot *snapshot, struct path *path)
{
	snapshot_mount(snapshot, &path->mount);
	snapshot_dentry(snapshot, &path->dentry);
	if (!snapshot_is_loading(snapshot) || (!path->mount && !path->dentry))
		return;

	/* A mount's flags must not be lent to a file of another. */
	if (!snapshot_check(snapshot,
			    path->mount && path->dentry &&
				    dentry_is_under(path->dentry, path->mount->root),
			    "a path"))
		path_put(path);
}

bool snapshot_opened(struct snapshot *snapshot, struct file *file, mode_t type)
{
	snapshot_file_path(snapshot, file);
	if (!snapshot_check(snapshot, (file->mode & FILE_OPENED) && file_type(file) == type,
			    "an open file"))
		return false;
	lock_snapshot(snapshot, file);
	return !snapshot_has_failed(snapshot);
}

static void visit_directory(struct snapshot *snapshot, struct path *path)
{
	if (snapshot_is_loading(snapshot))
		path_put(path);
	snapshot_path(snapshot, path);
	snapshot_check(snapshot, path->dentry && inode_is_dir(path_inode(path)),
		       "a root or working directory");
}

static void *context_create(struct snapshot *snapshot)
{
	return fs_context_new(table_of(snapshot));
}

static void context_visit(struct snapshot *snapshot, void *object)
{
	struct fs_context *context = object;

	visit_directory(snapshot, &context->root);
	visit_directory(snapshot, &context->cwd);
	SNAPSHOT_FIELD(snapshot, "vfs.umask", context->umask);
	snapshot_check(snapshot, !(context->umask & ~ACCESSPERMS), "a umask");
}

static void context_take(void *object)
{
	fs_context_share(object);
}

static void context_drop(void *object)
{
	fs_context_put(object);
}

void snapshot_fs_context(struct snapshot *snapshot, struct fs_context **context)
{
	static const struct snapshot_kind kind = {
		"working directory", context_create,	  context_visit,
		.get = context_take, .put = context_drop,
	};

	snapshot_ref(snapshot, &kind, context);
}

static bool has_contents(const struct mount *mount)
{
	return mount->root->sb->snapshot && !mount->root->parent;
}

static void visit_contents(struct snapshot *snapshot, struct mount *mount)
{
	snapshot_mount(snapshot, &mount);
	if (snapshot_check(snapshot, mount && mount->table && has_contents(mount), "a mount"))
		mount->root->sb->snapshot(snapshot, mount);
	if (snapshot_is_loading(snapshot))
		mount_put(mount);
}

void mounts_snapshot(struct snapshot *snapshot, struct mount_table *table)
{
	size_t count = 0;

	list_for_each(struct mount, mount, &table->mounts, link)
		count += has_contents(mount);
	count = snapshot_count(snapshot, count, SIZE_MAX);

	if (snapshot_is_loading(snapshot)) {
		while (count-- > 0)
			visit_contents(snapshot, NULL);
	} else {
		list_for_each(struct mount, mount, &table->mounts, link) {
			if (has_contents(mount))
				visit_contents(snapshot, mount);
		}
	}
	deny_snapshot(snapshot, table);
}
