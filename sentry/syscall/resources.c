/* Limits on what a process may use, and accounts of what it has used. */
#include "syscall/handlers.h"

#include <sys/times.h>

#include "kernel/identity.h"
#include "kernel/rlimit.h"
#include "kernel/uaccess.h"
#include "kernel/usage.h"

static bool may_limit(const struct task *task, const struct task *target)
{
	return task == target || cred_capable(task->cred, CAP_SYS_RESOURCE) ||
	       cred_is_wholly(target->cred, task->cred->uid, task->cred->gid);
}

static long exchange_limit(struct task *task, struct process *process, unsigned resource,
			   const struct rlimit *wanted, uaddr_t old)
{
	if (resource >= RLIM_NLIMITS)
		return -EINVAL;

	struct rlimit previous = process->limits[resource];
	int result = wanted ? rlimit_set(task, process, resource, *wanted) : 0;
	return result == 0 && old.value ? copy_to_guest(task, old, &previous, sizeof(previous))
					: result;
}

long sys_prlimit64(struct task *task, int pid, int resource, uaddr_t limit, uaddr_t old)
{
	const struct task *target = task_find_or_self(task, pid);
	struct rlimit wanted;

	if (limit.value && copy_from_guest(task, &wanted, limit, sizeof(wanted)) < 0)
		return -EFAULT;
	if (!target)
		return -ESRCH;
	if (!may_limit(task, target))
		return -EPERM;
	return exchange_limit(task, target->process, resource, limit.value ? &wanted : NULL, old);
}

long sys_getrlimit(struct task *task, int resource, uaddr_t limit)
{
	return sys_prlimit64(task, 0, resource, uaddr(0), limit) ?: limit.value ? 0 : -EFAULT;
}

long sys_setrlimit(struct task *task, int resource, uaddr_t limit)
{
	return limit.value ? sys_prlimit64(task, 0, resource, limit, uaddr(0)) : -EFAULT;
}

long sys_getrusage(struct task *task, int who, uaddr_t usage)
{
	struct rusage answer = task->process->children_usage;

	if (who == RUSAGE_SELF || who == RUSAGE_THREAD)
		answer = task_usage(task, who == RUSAGE_SELF ? USAGE_OF_PROCESS : USAGE_OF_TASK);
	else if (who != RUSAGE_CHILDREN)
		return -EINVAL;
	return copy_to_guest(task, usage, &answer, sizeof(answer));
}

long sys_times(struct task *task, uaddr_t times)
{
	if (times.value) {
		struct cpu_time own = process_cpu_time(task->process);
		struct cpu_time children = rusage_cpu_time(&task->process->children_usage);
		const struct tms answer = {
			.tms_utime = own.user / NS_PER_TICK,
			.tms_stime = own.system / NS_PER_TICK,
			.tms_cutime = children.user / NS_PER_TICK,
			.tms_cstime = children.system / NS_PER_TICK,
		};

		if (copy_to_guest(task, times, &answer, sizeof(answer)) < 0)
			return -EFAULT;
	}
	return clock_now() / NS_PER_TICK;
}
