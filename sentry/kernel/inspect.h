/* Whether one task may reach into another: by ptrace, process_vm_readv(), pidfd_getfd() or the
 * private files of /proc. */
#pragma once

#include "kernel/task.h"

/* Which of the viewer's credentials count. */
enum inspect_ids {
	INSPECT_REAL_IDS, /* for a call that names a process */
	INSPECT_FS_IDS, /* for a file in /proc */
};

/* Applies Linux's ptrace access check. Beyond that, no capability lets a narrowed process reach a
 * wider one. */
bool task_may_inspect(const struct task *viewer, const struct task *target, enum inspect_ids ids);
