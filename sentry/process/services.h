/* Carries limits, scheduling, timers, filters and the like through clone, execve and exit, so that
 * the code of those need not know each service. */
#pragma once

#include <stdint.h>

struct process;
struct snapshot;
struct task;

/* Defaults for a task that has no guest parent, and for its process. */
void services_init(struct task *task);

/* Hands the limits and scheduling that were set from outside to the host. Call it before the
 * first exec. */
void services_apply_limits(struct task *task);

/* Call once child->process is set. Fills in the process too, unless flags has CLONE_THREAD.
 * Returns 0 or -ENOMEM; either way the exit functions may follow. */
int services_clone(struct task *child, struct task *parent, uint64_t flags);

/* Call at the point of no return, while the old memory can still be read. */
void services_exec(struct task *task);

/* Call for each dying task, while its memory can still be read if at all possible: this releases
 * its robust and PI futexes. */
void services_exit_task(struct task *task);

/* Call after the last task of the process has gone. */
void services_exit_process(struct process *process);

/* Call after that, once the host has filled in process->usage: completes it with the time used
 * before a restore, and adds it to the container's totals. */
void services_count_usage(struct process *process);

/* Save or load their state, which starts zeroed. The container's ipc_space is saved apart. A task
 * that is being traced cannot be saved. */
void services_snapshot_task(struct snapshot *snapshot, struct task *task);
void services_snapshot_process(struct snapshot *snapshot, struct process *process);
