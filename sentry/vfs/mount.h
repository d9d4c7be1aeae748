/* Mounts. Each container has a table of them, which the sentry builds and the guest cannot change.
 *
 * A file system's constructor (hostfs_new(), tmpfs_new(), synth_new()...) yields its root dentry.
 * The functions here attach such a dentry to a tree, taking a reference of their own. They resolve
 * `target` inside the table's root, with every privilege, so that no link leads out of it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/list.h"
#include "vfs/path.h"

struct buffer;

enum mount_flags {
	MOUNT_READ_ONLY = 1 << 0,
	MOUNT_NOSUID = 1 << 1,
	MOUNT_NODEV = 1 << 2,
	MOUNT_NOEXEC = 1 << 3,
	MOUNT_NOATIME = 1 << 4,
	MOUNT_STRICTATIME = 1 << 5,
	MOUNT_NODIRATIME = 1 << 6,
	MOUNT_NOSYMFOLLOW = 1 << 7,
};

struct mount {
	unsigned references;
	unsigned id;
	unsigned flags; /* enum mount_flags */
	struct dentry *root;
	struct path point; /* what it covers; zeroed at the top of a tree */
	char *source; /* for show only */
	struct mount_table *table; /* NULL if it is in none */
	struct list link;
};

struct mount_table {
	struct list mounts; /* in the order of mounting */
	struct mount *root;
	unsigned count;
};

/* Returns NULL when memory is short. */
struct mount_table *mount_table_new(struct dentry *root, const char *source, unsigned flags);

/* Borrows the top of the tree. */
struct path mount_table_root(const struct mount_table *table);

/* Takes NULL. Open files keep their mounts alive. */
void mount_table_free(struct mount_table *table);

/* Mounts `root`, a directory or not, at `target`, making that and its parents if they are absent.
 * Where the file system below is read-only or synthetic, they exist in the sentry alone. */
int mount_attach(struct mount_table *table, const char *target, struct dentry *root,
		 const char *source, unsigned flags);

/* Mounts what is at `from` at `target` as well, without the mounts below it. */
int mount_bind(struct mount_table *table, const char *from, const char *target, unsigned flags);

/* Makes `target` and the mounts below it read-only. An absent target is no error. */
int mount_make_read_only(struct mount_table *table, const char *target);

/* Hides a directory behind an empty read-only one, and a file behind the null device. An absent
 * target is no error. */
int mount_mask(struct mount_table *table, const char *target);

/* Makes a file of any type and its missing parents, whatever the mount's flags: the nodes and links
 * of /dev, a working directory. Gives -EEXIST if the name is taken. */
int mount_create(struct mount_table *table, const char *target, const struct inode_spec *spec);

/* Stores the path of `target`, following links. */
int mount_lookup(struct mount_table *table, const char *target, struct path *found);

/* Mounts `root` over a path of the table, which may be negative. */
int mount_over(const struct path *point, struct dentry *root, const char *source, unsigned flags);

/* A mount in no table, for files that have no name in any tree. NULL when memory is short. */
struct mount *mount_new(struct dentry *root, const char *source, unsigned flags);

static inline struct mount *mount_get(struct mount *mount)
{
	mount->references++;
	return mount;
}

/* Takes NULL. */
void mount_put(struct mount *mount);

/* Borrows the mount that covers `path`, or returns NULL. */
struct mount *mount_covering(const struct path *path);

enum mount_format {
	MOUNT_FORMAT_MOUNTS,
	MOUNT_FORMAT_MOUNTINFO,
};

/* Appends /proc/PID/mounts or /proc/PID/mountinfo for a task whose root is `root`. */
int mount_table_show(const struct path *root, enum mount_format format, struct buffer *out);
