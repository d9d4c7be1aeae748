#include "kernel/guest_clock.h"

#include "kernel/machine.h"
#include "kernel/uaccess.h"
#include "kernel/usage.h"

/* The shortest wait between two looks at a CPU clock. */
#define CPU_CLOCK_STEP NS_PER_MS

static int find_cpu_clock(const struct task *task, clockid_t id, struct guest_clock *clock)
{
	pid_t number = ~(id >> CPU_CLOCK_PID_SHIFT);
	int measure = id & CPU_CLOCK_MEASURE_MASK;
	const struct task *owner = number == 0 ? task : task_find(task, number);

	if (measure > CPU_CLOCK_EXACT || !owner)
		return -EINVAL;

	clock->of_thread = id & CPU_CLOCK_OF_THREAD;
	clock->user_only = measure == CPU_CLOCK_USER;
	clock->owner = clock->of_thread ? owner->pid : owner->process->pid;
	if (clock->of_thread)
		return owner->process == task->process ? 0 : -EINVAL;
	return owner == task || owner->pid == clock->owner ? 0 : -EINVAL;
}

int guest_clock_find(const struct task *task, clockid_t id, struct guest_clock *clock)
{
	const clockid_t own = cpu_clock_id(0, CPU_CLOCK_EXACT);

	*clock = (struct guest_clock){ .id = id };
	switch (id) {
	case CLOCK_REALTIME:
	case CLOCK_REALTIME_COARSE:
	case CLOCK_MONOTONIC:
	case CLOCK_MONOTONIC_COARSE:
	case CLOCK_MONOTONIC_RAW:
	case CLOCK_BOOTTIME:
	case CLOCK_TAI:
		return 0;
	case CLOCK_REALTIME_ALARM:
	case CLOCK_BOOTTIME_ALARM:
		return -EINVAL; /* as on a machine with no real-time clock */
	case CLOCK_PROCESS_CPUTIME_ID:
		return find_cpu_clock(task, own, clock);
	case CLOCK_THREAD_CPUTIME_ID:
		return find_cpu_clock(task, own | CPU_CLOCK_OF_THREAD, clock);
	default:
		return id < 0 ? find_cpu_clock(task, id, clock) : -EINVAL;
	}
}

int guest_clock_check_waitable(const struct guest_clock *clock)
{
	bool read_only = clock->id == CLOCK_REALTIME_COARSE ||
			 clock->id == CLOCK_MONOTONIC_COARSE || clock->id == CLOCK_MONOTONIC_RAW;

	return read_only ? -EOPNOTSUPP : 0;
}

int64_t guest_clock_read(const struct guest_clock *clock)
{
	if (!clock->owner)
		return clock_read(clock->id);

	struct task *task = clock->owner->task;
	struct process *process = clock->owner->process;

	if (clock->of_thread && task)
		return clock->user_only ? task_cpu_time(task).user : task_cpu_total(task);
	if (!clock->of_thread && process)
		return clock->user_only ? process_cpu_time(process).user
					: process_cpu_total(process);
	return -ESRCH;
}

int64_t wall_clock_deadline(clockid_t id, int64_t target)
{
	if (id == CLOCK_MONOTONIC || target == NO_DEADLINE)
		return target;

	/* In this order, the time between the two readings makes the deadline late, never early. */
	int64_t left = target - clock_read(id);
	return ns_add(clock_now(), MAX(left, 0));
}

int64_t guest_clock_deadline(const struct guest_clock *clock, int64_t target)
{
	if (!clock->owner)
		return wall_clock_deadline(clock->id, target);

	int64_t now = guest_clock_read(clock);
	if (now < 0)
		return NO_DEADLINE;

	/* It runs fastest when every CPU works for its owner. */
	int64_t speed = clock->of_thread ? 1 : machine_cpu_range();
	return ns_add(clock_now(), MAX((target - now) / speed, CPU_CLOCK_STEP));
}

int copy_deadline_from_guest(struct task *task, int64_t *deadline, uaddr_t from, clockid_t id)
{
	int64_t target = NO_DEADLINE;
	int result = from.value ? copy_timespec_from_guest(task, &target, from) : 0;

	*deadline = wall_clock_deadline(id, target);
	if (id == CLOCK_REALTIME && *deadline != NO_DEADLINE) {
		task->real_timeout.deadline = *deadline;
		task->real_timeout.target = target;
	}
	return result;
}
