/* execve(). */
#pragma once

#include "process/program.h"

/* `lookup` takes LOOKUP_FOLLOW and LOOKUP_EMPTY. */
SUSPENDS int task_execve(struct task *task, int dirfd, const char *path, unsigned lookup,
			 uaddr_t argv, uaddr_t envp);

/* Replaces the task's program. If it fails after the old one is gone, the process is killed. */
SUSPENDS int task_exec(struct task *task, struct program *program);

/* Puts handlers back to their defaults. Ignored signals stay so. */
void signal_actions_reset(struct signal_actions *actions);
