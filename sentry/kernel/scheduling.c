#include "kernel/scheduling.h"

#include <sched.h>
#include <sys/syscall.h>

#include "kernel/container.h"
#include "kernel/machine.h"

#define DEFAULT_TIMER_SLACK (50 * NS_PER_US)
#define REALTIME_PRIORITY_MAX 99

void scheduling_init(struct task *task)
{
	task->sched = (struct sched_settings){
		.timer_slack = DEFAULT_TIMER_SLACK,
		.default_timer_slack = DEFAULT_TIMER_SLACK,
	};
}

void scheduling_inherit(struct task *child, const struct task *parent)
{
	struct sched_settings *settings = &child->sched;

	*settings = parent->sched;
	settings->default_timer_slack = settings->timer_slack;
	if (settings->reset_on_fork)
		settings->nice = MAX(settings->nice, 0);
	settings->reset_on_fork = false;
}

/* The host refuses to make a thread less nice; the guest's own record stands all the same. */
void scheduling_apply(const struct task *task)
{
	struct sched_attributes attributes = {
		.size = sizeof(attributes),
		/* The platform has its reasons for SCHED_BATCH. */
		.policy = task->sched.policy == SCHED_OTHER ? SCHED_BATCH : task->sched.policy,
		.nice = MAX(task->sched.nice, 0),
	};

	if (!task->thread)
		return;
	syscall(SYS_sched_setattr, thread_host_tid(task->thread), &attributes, 0);
	if (attributes.policy != SCHED_BATCH || attributes.nice)
		thread_note_rescheduled(task->thread);
}

bool scheduling_may_change(const struct task *caller, const struct task *target)
{
	const struct cred *own = caller->cred, *other = target->cred;

	if (cred_capable(own, CAP_SYS_NICE))
		return true;
	return (own->euid == other->euid || own->euid == other->uid) &&
	       !(other->cap_permitted & ~own->cap_permitted);
}

static bool may_reach_nice(const struct task *caller, const struct task *target, int nice)
{
	return (uint64_t)nice_to_rank(nice) <= task_rlimit(target, RLIMIT_NICE) ||
	       cred_capable(caller->cred, CAP_SYS_NICE);
}

int scheduling_set_nice(const struct task *caller, struct task *target, int nice)
{
	nice = MIN(MAX(nice, NICE_MIN), NICE_MAX);
	if (!scheduling_may_change(caller, target))
		return -EPERM;
	if (nice < target->sched.nice && !may_reach_nice(caller, target, nice))
		return -EACCES;

	target->sched.nice = nice;
	scheduling_apply(target);
	return 0;
}

int scheduling_priority_max(int policy)
{
	switch (policy) {
	case SCHED_FIFO:
	case SCHED_RR:
		return REALTIME_PRIORITY_MAX;
	case SCHED_OTHER:
	case SCHED_BATCH:
	case SCHED_IDLE:
	case SCHED_DEADLINE:
		return 0;
	default:
		return -EINVAL;
	}
}

int scheduling_priority_min(int policy)
{
	return MIN(scheduling_priority_max(policy), 1);
}

static bool may_take_policy(const struct task *caller, const struct task *target,
			    const struct sched_settings *wanted)
{
	const struct sched_settings *old = &target->sched;
	bool leaves_idle = old->policy == SCHED_IDLE && wanted->policy != SCHED_IDLE;

	if ((leaves_idle || wanted->nice < old->nice) &&
	    !may_reach_nice(caller, target, wanted->nice))
		return false;
	if (old->reset_on_fork && !wanted->reset_on_fork)
		return cred_capable(caller->cred, CAP_SYS_NICE);
	return scheduling_may_change(caller, target);
}

int scheduling_set_policy(const struct task *caller, struct task *target,
			  const struct sched_settings *wanted)
{
	struct sched_settings *settings = &target->sched;
	int highest = scheduling_priority_max(wanted->policy);

	if (highest < 0 || wanted->priority > highest ||
	    wanted->priority < scheduling_priority_min(wanted->policy))
		return -EINVAL;
	if (highest > 0 || wanted->policy == SCHED_DEADLINE ||
	    !may_take_policy(caller, target, wanted))
		return -EPERM;

	settings->policy = wanted->policy;
	settings->nice = wanted->nice;
	settings->reset_on_fork = wanted->reset_on_fork;
	scheduling_apply(target);
	return 0;
}

struct cpu_mask scheduling_affinity(const struct task *task)
{
	struct cpu_mask all = machine_cpus(&task_container(task)->limits);
	struct cpu_mask chosen = cpu_mask_and(&all, &task->sched.affinity);

	return cpu_mask_count(&chosen) > 0 ? chosen : all;
}

int scheduling_set_affinity(const struct task *caller, struct task *target,
			    const struct cpu_mask *wanted)
{
	const struct container_limits *limits = &task_container(target)->limits;
	struct cpu_mask all = machine_cpus(limits);
	struct cpu_mask chosen = cpu_mask_and(&all, wanted);

	if (!scheduling_may_change(caller, target))
		return -EPERM;
	if (cpu_mask_count(&chosen) == 0)
		return -EINVAL;

	/* Under a quota, "all that I see" must not pin the task to those few. */
	bool everywhere = cpu_mask_count(&chosen) == cpu_mask_count(&all);
	struct cpu_mask host = everywhere ? machine_usable_cpus(limits) : chosen;
	int result = target->thread ? thread_set_cpus(target->thread, &host, sizeof(host)) : 0;
	if (result < 0)
		return result;

	target->sched.affinity = everywhere ? (struct cpu_mask){ 0 } : chosen;
	return 0;
}

void scheduling_apply_affinity(struct task *task)
{
	struct cpu_mask cpus = scheduling_affinity(task);

	if (cpu_mask_count(&task->sched.affinity) > 0)
		scheduling_set_affinity(task, task, &cpus);
}
