/* Scheduling policy, niceness and affinity.
 *
 * The host schedules. The sentry applies Linux's rules to a request, records it, and passes on as
 * much as an unprivileged process may: a guest can yield its share of the CPUs, but never claim
 * more. So the real-time policies are refused, as in a cgroup with no real-time budget. */
#pragma once

#include "kernel/task.h"

#define NICE_MIN (-20)
#define NICE_MAX 19

/* Maps niceness to the scale of RLIMIT_NICE and getpriority(), 40 to 1. */
static inline int nice_to_rank(int nice)
{
	return NICE_MAX + 1 - nice;
}

void scheduling_init(struct task *task);
void scheduling_inherit(struct task *child, const struct task *parent);

/* Tells the host of settings that were written directly. */
void scheduling_apply(const struct task *task);

/* The same for the affinity, keeping what the task's container still allows of it. */
void scheduling_apply_affinity(struct task *task);

/* Whether `caller` may change how `target` is scheduled at all. */
bool scheduling_may_change(const struct task *caller, const struct task *target);

/* setpriority(), sched_setattr() and sched_setaffinity(), with their checks. */
int scheduling_set_nice(const struct task *caller, struct task *target, int nice);
int scheduling_set_policy(const struct task *caller, struct task *target,
			  const struct sched_settings *wanted);
int scheduling_set_affinity(const struct task *caller, struct task *target,
			    const struct cpu_mask *wanted);

struct cpu_mask scheduling_affinity(const struct task *task);

/* The bounds of a policy's static priority, or -EINVAL. */
int scheduling_priority_min(int policy);
int scheduling_priority_max(int policy);

/* The kernel's struct sched_attr. */
struct sched_attributes {
	uint32_t size;
	uint32_t policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t runtime, deadline, period;
	uint32_t utilization_min, utilization_max;
};
