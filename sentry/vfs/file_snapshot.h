/* Open files and descriptor tables in a snapshot.
 *
 * This layer saves what every file has: its kind, flags, offset, owner and lease. The rest is for
 * the kind's `snapshot` operation, and FILE_KIND() lets a load find the kind by name:
 *
 *	static const struct file_ops eventfd_ops = { .name = "eventfd", .snapshot = ... };
 *	FILE_KIND(eventfd_ops);
 */
#pragma once

#include "kernel/snapshot.h"
#include "vfs/file.h"

struct fdtable;

#define FILE_KIND(ops)                                      \
	static const struct file_ops *const file_kind_##ops \
		__attribute__((used, section("file_kinds"))) = &(ops)

/* A reference, or NULL. A loaded file is empty until SNAPSHOT_CONNECT; check its kind then. The
 * container's standard streams are not saved: they load as those that snapshot_stdio() gives. */
void snapshot_file(struct snapshot *snapshot, struct file **file);
void snapshot_fdtable(struct snapshot *snapshot, struct fdtable **table);

/* For `snapshot` operations. */

/* Saves or loads the file's mount, dentry and inode, if it has them. Opens nothing. */
void snapshot_file_path(struct snapshot *snapshot, struct file *file);

/* Returns file->private. A load first makes it: `size` zeroed and charged bytes, or NULL. */
void *snapshot_file_state(struct snapshot *snapshot, struct file *file, size_t size);
