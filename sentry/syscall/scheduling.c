/* Priorities, policies and affinity. kernel/scheduling.h has the rules. */
#include "syscall/handlers.h"

#include <linux/ioprio.h>
#include <sched.h>

#include "kernel/container.h"
#include "kernel/identity.h"
#include "kernel/machine.h"
#include "kernel/scheduling.h"
#include "kernel/uaccess.h"
#include "kernel/usage.h"

#define ATTRIBUTES_SIZE_FIRST 48
#define FLAG_RESET_ON_FORK 0x01
#define FLAG_KEEP_POLICY 0x08
#define FLAG_KEEP_PARAMS 0x10
#define FLAGS_CLAMPS 0x60
#define FLAGS_ALL 0x7f
#define FAIR_TIME_SLICE (3 * NS_PER_MS)
#define IO_LEVELS 8

long sys_sched_yield(struct task *task UNUSED)
{
	fiber_yield();
	return 0;
}

long sys_getcpu(struct task *task, uaddr_t cpu, uaddr_t node)
{
	const unsigned last = task_host_stat(task, USAGE_OF_TASK).cpu, only_node = 0;

	if (cpu.value && copy_to_guest(task, cpu, &last, sizeof(last)) < 0)
		return -EFAULT;
	return node.value ? copy_to_guest(task, node, &only_node, sizeof(only_node)) : 0;
}

/* Folds one more task into `result`, which starts as -ESRCH. */
typedef int priority_visit_fn(const struct task *caller, struct task *target, int value,
			      int result);

static bool is_chosen(const struct task *task, const struct task *target, int which, int who)
{
	if (which == PRIO_USER)
		return target->cred->uid == (who ? (uid_t)who : task->cred->uid);
	return target->process->group ==
	       (who ? pid_find(task->pid->space, who) : task->process->group);
}

static int visit_chosen(struct task *task, int which, int who, priority_visit_fn *visit, int value)
{
	int result = -ESRCH;

	if (which == PRIO_PROCESS) {
		struct task *target = task_find_or_self(task, who);

		return target ? visit(task, target, value, result) : result;
	}
	if (which != PRIO_PGRP && which != PRIO_USER)
		return -EINVAL;
	hash_for_each(struct pid, pid, &task->pid->space->pids, link)
		if (pid->task && is_chosen(task, pid->task, which, who))
			result = visit(task, pid->task, value, result);
	return result;
}

/* Any failure is reported, though the other tasks are changed. */
static int worse_of(int so_far, int latest)
{
	return latest < 0 || so_far == -ESRCH ? latest : so_far;
}

static int get_nice(const struct task *caller UNUSED, struct task *target, int value UNUSED,
		    int result)
{
	return MAX(result, nice_to_rank(target->sched.nice));
}

static int set_nice(const struct task *caller, struct task *target, int value, int result)
{
	return worse_of(result, scheduling_set_nice(caller, target, value));
}

long sys_getpriority(struct task *task, int which, int who)
{
	return visit_chosen(task, which, who, get_nice, 0);
}

long sys_setpriority(struct task *task, int which, int who, int nice)
{
	return visit_chosen(task, which, who, set_nice, nice);
}

static int get_io_priority(const struct task *caller UNUSED, struct task *target, int value UNUSED,
			   int result)
{
	int priority = target->sched.io_priority;

	return result < 0 ? priority : MIN(result, priority);
}

static int set_io_priority(const struct task *caller, struct task *target, int value, int result)
{
	if (!scheduling_may_change(caller, target))
		return -EPERM;
	target->sched.io_priority = value;
	return worse_of(result, 0);
}

long sys_ioprio_get(struct task *task, int which, int who)
{
	return visit_chosen(task, (int)((unsigned)which - IOPRIO_WHO_PROCESS), who, get_io_priority,
			    0);
}

long sys_ioprio_set(struct task *task, int which, int who, int priority)
{
	unsigned class = IOPRIO_PRIO_CLASS(priority);

	priority &= UINT16_MAX;
	if (class > IOPRIO_CLASS_IDLE || (class == IOPRIO_CLASS_NONE && priority % IO_LEVELS))
		return -EINVAL;
	if (class != IOPRIO_CLASS_IDLE && IOPRIO_PRIO_DATA(priority) >= IO_LEVELS)
		return -EINVAL;
	if (class == IOPRIO_CLASS_RT && !cred_capable(task->cred, CAP_SYS_NICE) &&
	    !cred_capable(task->cred, CAP_SYS_ADMIN))
		return -EPERM;
	return visit_chosen(task, (int)((unsigned)which - IOPRIO_WHO_PROCESS), who, set_io_priority,
			    priority);
}

long sys_sched_getaffinity(struct task *task, int tid, unsigned size, uaddr_t mask)
{
	const size_t needed = align_up(machine_cpu_range(), 64) / 8;
	const struct task *target = task_find_or_self(task, tid);

	if (size < needed || size % sizeof(uint64_t) != 0)
		return -EINVAL;
	if (!target)
		return -ESRCH;

	struct cpu_mask cpus = scheduling_affinity(target);
	return copy_to_guest(task, mask, &cpus, needed) ?: (long)needed;
}

long sys_sched_setaffinity(struct task *task, int tid, unsigned size, uaddr_t mask)
{
	struct task *target = task_find_or_self(task, tid);
	struct cpu_mask cpus = { 0 };

	if (size > 0 && copy_from_guest(task, &cpus, mask, MIN(size, sizeof(cpus))) < 0)
		return -EFAULT;
	return target ? scheduling_set_affinity(task, target, &cpus) : -ESRCH;
}

static int find_target(struct task *task, int tid, struct task **target)
{
	if (tid < 0)
		return -EINVAL;
	*target = task_find_or_self(task, tid);
	return *target ? 0 : -ESRCH;
}

long sys_sched_getscheduler(struct task *task, int tid)
{
	struct task *target = NULL;
	int result = find_target(task, tid, &target);

	if (result < 0)
		return result;
	return target->sched.policy | (target->sched.reset_on_fork ? SCHED_RESET_ON_FORK : 0);
}

long sys_sched_setscheduler(struct task *task, int tid, int policy, uaddr_t param)
{
	struct task *target = NULL;
	int priority;

	if (policy < 0 || tid < 0 || param.value == 0)
		return -EINVAL;

	int result = copy_from_guest(task, &priority, param, sizeof(priority));
	if (result == 0)
		result = find_target(task, tid, &target);
	if (result < 0)
		return result;

	struct sched_settings wanted = target->sched;
	wanted.policy = policy & ~SCHED_RESET_ON_FORK;
	wanted.reset_on_fork = policy & SCHED_RESET_ON_FORK;
	wanted.priority = priority;
	return scheduling_set_policy(task, target, &wanted);
}

long sys_sched_getparam(struct task *task, int tid, uaddr_t param)
{
	struct task *target = NULL;
	int result = param.value ? find_target(task, tid, &target) : -EINVAL;

	return result ?: copy_to_guest(task, param, &target->sched.priority, sizeof(int));
}

long sys_sched_setparam(struct task *task, int tid, uaddr_t param)
{
	long policy = param.value ? sys_sched_getscheduler(task, tid) : -EINVAL;

	return policy < 0 ? policy : sys_sched_setscheduler(task, tid, (int)policy, param);
}

long sys_sched_getattr(struct task *task, int tid, uaddr_t attr, unsigned size, unsigned flags)
{
	struct task *target = NULL;

	if (attr.value == 0 || flags != 0 || size < ATTRIBUTES_SIZE_FIRST || size > PAGE_SIZE)
		return -EINVAL;

	int result = find_target(task, tid, &target);
	if (result < 0)
		return result;

	const struct sched_attributes answer = {
		.size = MIN(size, sizeof(answer)),
		.policy = target->sched.policy,
		.flags = target->sched.reset_on_fork ? FLAG_RESET_ON_FORK : 0,
		.nice = target->sched.nice,
	};
	return copy_to_guest(task, attr, &answer, answer.size);
}

static int read_attributes(struct task *task, uaddr_t from, struct sched_attributes *attributes)
{
	const uint32_t known = sizeof(*attributes);

	if (copy_from_guest(task, attributes, from, ATTRIBUTES_SIZE_FIRST) < 0)
		return -EFAULT;
	if (attributes->size != 0 &&
	    (attributes->size < ATTRIBUTES_SIZE_FIRST || attributes->size > PAGE_SIZE)) {
		copy_to_guest(task, from, &known, sizeof(known));
		return -E2BIG;
	}
	if (attributes->flags & ~FLAGS_ALL)
		return -EINVAL;
	return attributes->flags & FLAGS_CLAMPS ? -EOPNOTSUPP : 0;
}

long sys_sched_setattr(struct task *task, int tid, uaddr_t attr, unsigned flags)
{
	struct sched_attributes given;
	struct task *target = NULL;

	if (attr.value == 0 || tid < 0 || flags != 0)
		return -EINVAL;

	int result = read_attributes(task, attr, &given) ?: find_target(task, tid, &target);
	if (result < 0)
		return result;

	struct sched_settings wanted = target->sched;
	if (!(given.flags & FLAG_KEEP_POLICY)) {
		wanted.policy = (int)given.policy;
		wanted.reset_on_fork = given.flags & FLAG_RESET_ON_FORK;
	}
	if (!(given.flags & FLAG_KEEP_PARAMS)) {
		wanted.priority = (int)given.priority;
		wanted.nice = MIN(MAX(given.nice, NICE_MIN), NICE_MAX);
	}
	return scheduling_set_policy(task, target, &wanted);
}

long sys_sched_get_priority_max(struct task *task UNUSED, int policy)
{
	return scheduling_priority_max(policy);
}

long sys_sched_get_priority_min(struct task *task UNUSED, int policy)
{
	return scheduling_priority_min(policy);
}

long sys_sched_rr_get_interval(struct task *task, int tid, uaddr_t interval)
{
	struct task *target = NULL;
	int result = find_target(task, tid, &target);

	return result ?: copy_timespec_to_guest(task, interval, FAIR_TIME_SLICE);
}
