/* A memory barrier on other threads, for membarrier().
 *
 * The host's own call is not on offer, and not needed. A thread that is in the sentry or asleep on
 * the host has passed a barrier since its last instruction, and will pass another before its next.
 * So those that are running are interrupted, and the caller waits until each has come in. */
#pragma once

#include "kernel/task.h"

/* Covers the tasks that use `mm`, or all in the sandbox if that is NULL. Returns 0 or
 * -ERESTARTNOINTR. */
SUSPENDS int barrier_impose(struct task *task, const struct mm *mm);

/* For the task's own fiber, each time that its thread has come in. */
void barrier_pass(struct task *task);
