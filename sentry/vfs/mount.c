/* The mount table. It is short and fixed once the container starts, so it is a plain list; only
 * dentries that are covered somewhere cause a search of it. */
#include "vfs/mount.h"

#include <limits.h>
#include <string.h>
#include <sys/sysmacros.h>

#include "base/buffer.h"

#define MOUNTS_MAX 4096

struct mount *mount_new(struct dentry *root, const char *source, unsigned flags)
{
	struct mount *mount = calloc(1, sizeof(*mount));
	if (!mount)
		return NULL;

	mount->source = strdup(source && source[0] ? source : root->sb->type);
	if (!mount->source) {
		free(mount);
		return NULL;
	}
	mount->references = 1;
	mount->flags = flags;
	mount->root = dentry_get(root);
	return mount;
}

void mount_put(struct mount *mount)
{
	if (!mount || --mount->references > 0)
		return;

	/* Cached names would keep the file system and its host descriptors alive. */
	if (!list_is_empty(&mount->root->children))
		dentry_evict_all(mount->root->sb);
	dentry_put(mount->root);
	free(mount->source);
	free(mount);
}

static void table_add(struct mount_table *table, struct mount *mount)
{
	static unsigned last_id;

	mount->id = ++last_id;
	mount->table = table;
	list_append(&table->mounts, &mount->link);
	table->count++;
}

struct mount_table *mount_table_new(struct dentry *root, const char *source, unsigned flags)
{
	AUTO(free) struct mount_table *table = calloc(1, sizeof(*table));
	struct mount *mount = table ? mount_new(root, source, flags) : NULL;
	if (!mount)
		return NULL;

	list_init(&table->mounts);
	table_add(table, mount);
	table->root = mount;
	return TAKE(table);
}

void mount_table_free(struct mount_table *table)
{
	struct mount *mount;

	if (!table)
		return;
	while ((mount = list_last(&table->mounts, struct mount, link))) {
		list_remove(&mount->link);
		mount->table = NULL;
		if (mount->point.dentry)
			mount->point.dentry->mounts--;
		path_put(&mount->point);
		mount_put(mount);
	}
	free(table);
	/* What the overlays had kept in use, the host's side of them, is idle only now. */
	while (dentry_evict_one())
		continue;
}

struct path mount_table_root(const struct mount_table *table)
{
	struct path top = { table->root, table->root->root };

	for (struct mount *mount; (mount = mount_covering(&top));)
		top = (struct path){ mount, mount->root };
	return top;
}

int mount_over(const struct path *point, struct dentry *root, const char *source, unsigned flags)
{
	struct mount_table *table = point->mount->table;
	struct inode *covered = path_inode(point);

	if (!table)
		return -EINVAL;
	if (covered && inode_is_dir(covered) != inode_is_dir(root->inode))
		return -ENOTDIR;
	if (table->count >= MOUNTS_MAX)
		return -ENOSPC;

	struct mount *mount = mount_new(root, source, flags);
	if (!mount)
		return -ENOMEM;
	mount->point = path_get(point);
	point->dentry->mounts++;
	table_add(table, mount);
	return 0;
}

struct mount *mount_covering(const struct path *path)
{
	if (!path->mount->table)
		return NULL;
	list_for_each(struct mount, mount, &path->mount->table->mounts, link) {
		if (path_equal(&mount->point, path))
			return mount;
	}
	return NULL;
}

static void show_escaped(struct buffer *out, const char *text)
{
	for (; *text; text++) {
		if (strchr(" \t\n\\", *text))
			buffer_printf(out, "\\%03o", *text);
		else
			buffer_add(out, text, 1);
	}
	buffer_add_text(out, " ");
}

static const char *access_word(const struct mount *mount)
{
	return mount->flags & MOUNT_READ_ONLY ? "ro" : "rw";
}

static void show_options(struct buffer *out, const struct mount *mount)
{
	static const struct {
		unsigned mask, flags;
		const char *word;
	} words[] = {
		{ MOUNT_NOSUID, MOUNT_NOSUID, ",nosuid" },
		{ MOUNT_NODEV, MOUNT_NODEV, ",nodev" },
		{ MOUNT_NOEXEC, MOUNT_NOEXEC, ",noexec" },
		{ MOUNT_NOATIME, MOUNT_NOATIME, ",noatime" },
		{ MOUNT_NODIRATIME, MOUNT_NODIRATIME, ",nodiratime" },
		{ MOUNT_NOATIME | MOUNT_STRICTATIME, 0, ",relatime" },
		{ MOUNT_NOSYMFOLLOW, MOUNT_NOSYMFOLLOW, ",nosymfollow" },
	};

	buffer_add_text(out, access_word(mount));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		if ((mount->flags & words[i].mask) == words[i].flags)
			buffer_add_text(out, words[i].word);
	}
}

static void show_mounts_line(struct buffer *out, const struct mount *mount, const char *point)
{
	show_escaped(out, mount->source);
	show_escaped(out, point);
	show_escaped(out, mount->root->sb->type);
	show_options(out, mount);
	buffer_add_text(out, " 0 0\n");
}

static void show_mountinfo_line(struct buffer *out, const struct mount *mount, const char *point)
{
	const struct mount *parent = mount->point.mount ? mount->point.mount : mount;
	dev_t dev = mount->root->inode->attr.dev;
	struct mount whole = { 0 };
	char inner[PATH_MAX];

	/* A mount with no root of its own names the dentry from the top of its file system. */
	if (path_format_name(&(struct path){ &whole, mount->root }, &(struct path){ 0 }, inner,
			     sizeof(inner)) < 0)
		return;
	buffer_printf(out, "%u %u %u:%u ", mount->id, parent->id, major(dev), minor(dev));
	show_escaped(out, inner);
	show_escaped(out, point);
	show_options(out, mount);
	buffer_printf(out, " - %s ", mount->root->sb->type);
	show_escaped(out, mount->source);
	buffer_printf(out, "%s\n", access_word(mount));
}

int mount_table_show(const struct path *root, enum mount_format format, struct buffer *out)
{
	char point[PATH_MAX];

	if (!root->mount->table)
		return 0;
	list_for_each(struct mount, mount, &root->mount->table->mounts, link) {
		struct path top = { mount, mount->root };

		if (!path_is_under(&top, root) ||
		    path_format_name(&top, root, point, sizeof(point)) < 0)
			continue;
		if (format == MOUNT_FORMAT_MOUNTS)
			show_mounts_line(out, mount, point);
		else
			show_mountinfo_line(out, mount, point);
	}
	return out->failed ? -ENOMEM : 0;
}
