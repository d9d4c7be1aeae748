/* Making and freeing the records of tasks and processes. What they hold of the layers above
 * (memory, descriptors, the host thread) is process/'s to give and to take away. */
#pragma once

#include "kernel/task.h"

/* A task on its own, named by `pid`, of which it takes a reference. NULL if memory is short. */
struct task *task_new(struct pid *pid, struct cred *cred);
void task_free(struct task *task);

/* A process in no container, with no task, group, session or parent yet. It shares `actions`. */
struct process *process_new(struct pid *pid, struct scope *scope, struct signal_actions *actions);
/* For one that process_publish() has not seen. */
void process_free(struct process *process);

/* These make each visible: by its id, in its lists and in the counts. */
void process_publish(struct process *process, struct container *container);
void task_publish(struct task *task, struct process *process);

/* `parent_task` may be NULL, to leave it with no parent. */
void process_set_parent(struct process *process, struct task *parent_task);

/* Frees a dead task that is not its process's leader. */
void task_reap(struct task *task);
/* Frees a zombie and its leader. */
void process_reap(struct process *process);

/* With the defaults, or a copy of `old`. NULL if memory is short. */
struct signal_actions *signal_actions_new(const struct signal_actions *old);
void signal_actions_put(struct signal_actions *actions);
DEFINE_AUTO(struct signal_actions *, signal_actions_put)
