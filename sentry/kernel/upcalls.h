/* Every call from a lower layer of the sentry to a higher one, which it may not include.
 * control/upcalls.c says which function each is. */
#pragma once

#include "base/macro.h"

struct file;
struct inode;
struct mount;
struct task;

struct upcalls {
	/* Serves task->call, and returns its result. */
	SUSPENDS long (*serve_call)(struct task *task);

	/* A program has been started from outside the sandbox, or could not be. */
	void (*program_spawned)(struct task *task, const char *path, char *const *argv,
				long result);

	/* Hears of each audit_task_limit(), even where there is no log. */
	void (*limit_met)(struct task *task, const char *limit);

	/* These give a file its operations. file->inode->attr.rdev says which character device it
	 * is, and one that the sentry does not serve gives -ENXIO: host devices are never opened.
	 */
	SUSPENDS int (*open_device)(struct file *file, struct task *task);
	SUSPENDS int (*open_fifo)(struct file *file, struct task *task);

	/* A file has neither names nor open files any more. It may still be mapped. */
	void (*inode_gone)(struct inode *inode);

	/* The mount of the files that are in no tree, or NULL when memory is short. */
	struct mount *(*hidden_mount)(void);
};

extern const struct upcalls upcalls;
