/* The file tree in a snapshot. A load fills a container whose mounts are already in place.
 *
 * What lives in memory is saved whole. A host file is saved as its name and looked up again, unless
 * it has lost that name. */
#pragma once

#include <limits.h>

#include "kernel/snapshot.h"
#include "vfs/path.h"

struct fs_context;
struct mount_table;

/* The contents of the file systems in memory, and what the deny rules have followed. It comes
 * before any of the others. */
void mounts_snapshot(struct snapshot *snapshot, struct mount_table *table);

void snapshot_fs_context(struct snapshot *snapshot, struct fs_context **context);

/* Loads whole, with references of its own. The path may be zeroed, and is after a failure. */
void snapshot_path(struct snapshot *snapshot, struct path *path);

/* Finds out whether the host has taken a name in use away, as a guest's lookup would. */
void snapshot_revalidate(struct dentry *dentry);

/* For file systems. */

/* References, as snapshot_ref() takes them. */
void snapshot_mount(struct snapshot *snapshot, struct mount **mount);
void snapshot_dentry(struct snapshot *snapshot, struct dentry **dentry);

/* The way from `root` to *dentry. A load stores a new reference, or NULL if the name is absent:
 * that fails the load if it is `required`. */
void snapshot_name(struct snapshot *snapshot, struct dentry *root, struct dentry **dentry,
		   bool required);

/* One component of a path, checked to be no more than that. */
void snapshot_component(struct snapshot *snapshot, char name[NAME_MAX + 1]);

/* All but the device, which is the loading sentry's own. Checks the type. */
void snapshot_attr(struct snapshot *snapshot, struct inode_attr *attr);

/* The path and the locks of a file of this type. Returns false after any failure. */
bool snapshot_opened(struct snapshot *snapshot, struct file *file, mode_t type);
