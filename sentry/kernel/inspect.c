#include "kernel/inspect.h"

#include "kernel/scope.h"

bool task_may_inspect(const struct task *viewer, const struct task *target, enum inspect_ids ids)
{
	const struct cred *own = viewer->cred, *other = target->cred;
	bool real = ids == INSPECT_REAL_IDS;
	uint64_t caps = real ? own->cap_permitted : own->cap_effective;

	if (viewer->process == target->process)
		return true;
	if (!scope_may_inspect(viewer->process->scope, target->process->scope))
		return false;
	if (cred_capable(own, CAP_SYS_PTRACE))
		return true;
	return cred_is_wholly(other, real ? own->uid : own->fsuid, real ? own->gid : own->fsgid) &&
	       !target->process->undumpable && !(other->cap_permitted & ~caps);
}
