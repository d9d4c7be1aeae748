/* A task's place in the file tree: root, working directory and umask. CLONE_FS shares it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "vfs/path.h"

struct mount_table;

struct fs_context {
	unsigned references;
	struct mount_table *mounts; /* borrowed from the container */
	struct path root;
	struct path cwd;
	mode_t umask;
};

/* At the table's root, with umask 022. Both return NULL when memory is short. */
struct fs_context *fs_context_new(struct mount_table *mounts);
struct fs_context *fs_context_copy(const struct fs_context *context);

struct fs_context *fs_context_share(struct fs_context *context);

/* Takes NULL. */
void fs_context_put(struct fs_context *context);

/* Replaces *context with a private copy if it is shared. */
int fs_context_unshare(struct fs_context **context);

/* chdir() and chroot(), with their checks. */
int fs_change_directory(struct task *task, const struct path *path);
int fs_change_root(struct task *task, const struct path *path);
