#include "kernel/identity.h"

void task_set_cred(struct task *task, struct cred *cred)
{
	struct cred *old = task->cred;

	if (old->euid != cred->euid || old->egid != cred->egid || old->fsuid != cred->fsuid ||
	    old->fsgid != cred->fsgid || (cred->cap_permitted & ~old->cap_permitted)) {
		task->process->undumpable = true;
		task->parent_death_signal = 0;
	}
	task->cred = cred;
	cred_put(old);
}

int task_adopt_cred(struct task *task, const struct cred *edited)
{
	struct cred *cred = cred_copy(edited);

	if (!cred)
		return -ENOMEM;
	task_set_cred(task, cred);
	return 0;
}
