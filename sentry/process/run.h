/* A task's fiber. */
#pragma once

#include "kernel/task.h"

/* The body of the fiber of a task that is ready to run; `task` is its argument. It ends the task.
 */
SUSPENDS void task_run(void *task);

/* If the task has been stopped inside the vDSO, lets it run to its way out. A snapshot may be
 * restored under another vDSO, where only the entry points of this one still work. */
SUSPENDS void task_leave_vdso(struct task *task);

/* process/deliver.c: holds the task while it must not run, then acts on its signals and on a
 * restart code. */
SUSPENDS void signal_deliver(struct task *task);

/* A task that exits may be the last that a group stop was waiting for. */
void group_stop_check(struct process *process);

/* process/exit.c: for the task's own fiber. Frees the task, or leaves it as a dead leader. */
SUSPENDS void task_exit(struct task *task);

/* Frees a task that was never published, and its process if that was not either. */
SUSPENDS void task_discard(struct task *task);
DEFINE_AUTO(struct task *, task_discard)

/* Lets a vfork parent go on, and clears and wakes the task's id in memory that others share. */
void task_leave_memory(struct task *task);
