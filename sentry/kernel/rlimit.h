/* Resource limits. Each is enforced where its resource is handed out, by task_rlimit(). Those on
 * memory, which the guest gets from the host directly, are mirrored to its host process. */
#pragma once

#include "kernel/task.h"

void rlimits_init(struct process *process);

/* setrlimit() on behalf of `caller`, with its checks. */
int rlimit_set(const struct task *caller, struct process *process, unsigned resource,
	       struct rlimit limit);

/* Puts every limit into force, after they were written directly. */
void rlimits_apply(struct process *process);
