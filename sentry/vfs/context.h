/* A task's place in the file tree: root, working directory, umask and scope. CLONE_FS shares it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "vfs/path.h"

struct mount_table;
struct path_scope;

struct fs_context {
	unsigned references;
	struct mount_table *mounts; /* borrowed from the container */
	struct path root;
	struct path cwd;
	mode_t umask;
	struct path_scope *scope; /* NULL: nothing is denied */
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

/* What a sandbox, or one exec in it, may not do with files. The lists end with NULL, or are NULL.
 */
struct scope_rules {
	char *const *deny_paths;
	char *const *deny_execs;
	bool read_only;
};

/* Narrows a context that is not shared yet, and all that are copied from it; it never widens.
 * Copies the rules. Call it when the mounts are in place. */
int fs_context_narrow(struct fs_context *context, const struct scope_rules *rules);

/* Whether `context` is subject to every rule that `other` is: the wider may reach into the
 * narrower, by ptrace or /proc, and not the reverse. */
bool fs_context_is_within(const struct fs_context *context, const struct fs_context *other);
