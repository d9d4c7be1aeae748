/* Building a container's tree from the names in its configuration.
 *
 * A mount may cover a name that does not exist. That is how a target appears on a file system that
 * cannot make it: each missing directory on the way is covered by an empty one. */
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "vfs/mount.h"
#include "vfs/synth.h"
#include "vfs/walk.h"

#define DIRECTORY_MODE (S_IFDIR | 0755)
#define FILE_MODE (S_IFREG | 0644)
#define NULL_DEVICE makedev(1, 3)

static int stat_null(UNUSED const struct synth_node *node, struct inode_attr *attr)
{
	attr->rdev = NULL_DEVICE;
	return 0;
}

static const struct synth_entry empty_root = { .name = "", .mode = DIRECTORY_MODE };
static const struct synth_entry null_root = { .name = "",
					      .mode = S_IFCHR | 0666,
					      .stat = stat_null };

static const struct synth_type empty_type = { "tmpfs", TMPFS_MAGIC, &empty_root, NULL };
static const struct synth_type null_type = { "tmpfs", TMPFS_MAGIC, &null_root, NULL };

static int cover(const struct path *point, const struct synth_type *type)
{
	AUTO(dentry_put) struct dentry *root = NULL;

	int result = synth_new(type, NULL, &root);
	return result < 0 ? result : mount_over(point, root, NULL, MOUNT_READ_ONLY);
}

static int create(struct dentry *child, const struct inode_spec *spec)
{
	const struct inode_ops *ops = child->sb->ops;

	return ops->create ? ops->create(child, spec, false, &child->inode) : -EROFS;
}

/* Makes a point to mount on. One that cannot be made is left negative, which serves as well. */
static int create_point(struct dentry *child, mode_t mode)
{
	int result = create(child, &(struct inode_spec){ .mode = mode });
	return result == -EROFS || result == -EACCES || result == -EPERM ? 0 : result;
}

static int create_parent(const struct path *missing)
{
	int result = create_point(missing->dentry, DIRECTORY_MODE);
	return result < 0 || path_inode(missing) ? result : cover(missing, &empty_type);
}

/* Resolves `target` as far as it exists. Returns 0 with the whole of it; or with a negative path,
 * 0 if that is the last component and 1 if more follow. */
static int resolve_existing(struct mount_table *table, const char *target, unsigned flags,
			    struct path *found)
{
	struct path root = mount_table_root(table);
	AUTO(walk_end) struct walk walk = { 0 };
	struct dentry *child;

	walk_begin_at(&walk, &root, &root, target, flags);
	int result = walk_finish(&walk, found);
	if (result != -ENOENT || walk.kind != WALK_NAME)
		return result;

	result = walk_child(&walk, &child);
	if (result < 0)
		return result;
	if (child->inode) {
		dentry_put(child);
		return -ENOENT;
	}
	*found = (struct path){ mount_get(walk.at.mount), child };
	return walk.rest[strspn(walk.rest, "/")] != '\0';
}

/* Stores the path of `target`, which may be negative, having made its parents. */
static int resolve_making_parents(struct mount_table *table, const char *target, unsigned flags,
				  struct path *found)
{
	for (unsigned depth = 0; depth < PATH_MAX / 2; depth++) {
		AUTO(path_put) struct path path = { 0 };

		int result = resolve_existing(table, target, flags, &path);
		if (result == 0)
			*found = path_get(&path);
		if (result <= 0)
			return result;
		result = create_parent(&path);
		if (result < 0)
			return result;
	}
	return -ENAMETOOLONG;
}

int mount_lookup(struct mount_table *table, const char *target, struct path *found)
{
	struct path root = mount_table_root(table);
	AUTO(walk_end) struct walk walk = { 0 };

	walk_begin_at(&walk, &root, &root, target, LOOKUP_FOLLOW);
	return walk_finish(&walk, found);
}

int mount_attach(struct mount_table *table, const char *target, struct dentry *root,
		 const char *source, unsigned flags)
{
	AUTO(path_put) struct path point = { 0 };

	int result = resolve_making_parents(table, target, LOOKUP_FOLLOW, &point);
	if (result == 0 && !path_inode(&point))
		result = create_point(point.dentry,
				      inode_is_dir(root->inode) ? DIRECTORY_MODE : FILE_MODE);
	return result < 0 ? result : mount_over(&point, root, source, flags);
}

int mount_bind(struct mount_table *table, const char *from, const char *target, unsigned flags)
{
	AUTO(path_put) struct path source = { 0 };

	int result = mount_lookup(table, from, &source);
	if (result < 0)
		return result;
	return mount_attach(table, target, source.dentry, source.mount->source, flags);
}

int mount_create(struct mount_table *table, const char *target, const struct inode_spec *spec)
{
	AUTO(path_put) struct path path = { 0 };

	int result = resolve_making_parents(table, target, 0, &path);
	if (result < 0)
		return result;
	return path_inode(&path) ? -EEXIST : create(path.dentry, spec);
}

static bool is_absent(int result)
{
	return result == -ENOENT || result == -ENOTDIR;
}

/* Binds a path onto itself, and moves the mounts that hang below it to the new mount. */
static int bind_in_place(const struct path *path)
{
	struct mount_table *table = path->mount->table;

	int result = mount_over(path, path->dentry, path->mount->source, path->mount->flags);
	if (result < 0)
		return result;

	struct mount *bound = list_last(&table->mounts, struct mount, link);
	list_for_each(struct mount, mount, &table->mounts, link) {
		if (mount != bound && mount->point.mount == path->mount &&
		    dentry_is_under(mount->point.dentry, path->dentry)) {
			mount_put(mount->point.mount);
			mount->point.mount = mount_get(bound);
		}
	}
	return 0;
}

int mount_make_read_only(struct mount_table *table, const char *target)
{
	AUTO(path_put) struct path path = { 0 };

	int result = mount_lookup(table, target, &path);
	if (result == 0 && path.dentry != path.mount->root)
		result = bind_in_place(&path);
	if (result < 0)
		return is_absent(result) ? 0 : result;

	list_for_each(struct mount, mount, &table->mounts, link) {
		if (path_is_under(&(struct path){ mount, mount->root }, &path))
			mount->flags |= MOUNT_READ_ONLY;
	}
	return 0;
}

int mount_mask(struct mount_table *table, const char *target)
{
	AUTO(path_put) struct path path = { 0 };

	int result = mount_lookup(table, target, &path);
	if (result < 0)
		return is_absent(result) ? 0 : result;
	return cover(&path, inode_is_dir(path_inode(&path)) ? &empty_type : &null_type);
}
