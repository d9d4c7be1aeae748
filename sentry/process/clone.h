/* fork(), vfork() and clone(). */
#pragma once

#include "kernel/task.h"

struct clone_request {
	uint64_t flags; /* without the exit signal */
	int exit_signal;
	uint64_t stack; /* the child's stack pointer, or 0 for the parent's */
	uint64_t tls;
	uaddr_t parent_tid, child_tid, pidfd;
};

/* Returns the child's id. */
SUSPENDS long task_clone(struct task *parent, const struct clone_request *request);

long task_unshare(struct task *task, uint64_t flags);
