/* Core dumps. */
#pragma once

#include "kernel/task.h"

/* Ends the task's process by this signal. If RLIMIT_CORE and the process's standing allow it, first
 * writes `core` in its working directory, with its own credentials. */
SUSPENDS void core_terminate(struct task *task, const siginfo_t *info);
