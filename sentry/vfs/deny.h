/* What --deny-path, --deny-exec and --read-only keep from a task: the file side of its scope
 * (kernel/scope.h). A scope's rules take effect when a task of it first uses a path, which is to
 * find its program. */
#pragma once

#include "vfs/path.h"

struct mount_table;

/* Whether the task may use `path`, which may be negative, and with `changes` alter it. A refusal
 * marks the call for the audit log. */
int deny_check(struct task *task, const struct path *path, bool changes);

/* Whether the task may run `path`, which it asked for as `name`. */
int deny_check_exec(struct task *task, const struct path *path, const char *name);

/* `path` is about to get another name, from any task: makes what is denied there stay denied. On
 * failure the rename or link must not happen. */
int deny_before_move(const struct path *path);

/* Saves or loads the files that rules have followed to other names. After a load they are denied by
 * each rule that is spelled the same. */
void deny_snapshot(struct snapshot *snapshot, struct mount_table *table);
