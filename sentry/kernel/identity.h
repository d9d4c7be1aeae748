/* Who a task is: its change of credentials, and the naming of it in calls. */
#pragma once

#include "kernel/task.h"

DEFINE_AUTO(struct cred *, cred_put)

/* Installs `cred`, taking over the caller's reference. A task that becomes someone else, or gains
 * a capability, can no longer be inspected by its old peers and forgets its parent-death signal. */
void task_set_cred(struct task *task, struct cred *cred);

/* The same for an edited copy of the struct itself, made on the stack. Returns 0 or -ENOMEM. */
int task_adopt_cred(struct task *task, const struct cred *edited);

/* For the many calls in which the id 0 names the caller. */
static inline struct task *task_find_or_self(struct task *task, pid_t tid)
{
	return tid == 0 ? task : task_find(task, tid);
}
