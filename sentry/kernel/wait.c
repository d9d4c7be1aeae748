#include "kernel/wait.h"

#include "kernel/clock_step.h"
#include "kernel/guest_clock.h"
#include "kernel/signal.h"

static int sleep_until(struct task *task, int64_t deadline)
{
	audit_call_sleeps(&task->audit, task);
	task->state = TASK_SLEEPING;

	bool in_time = fiber_suspend_until(deadline);
	task->state = TASK_RUNNING;
	return in_time ? 0 : -ETIMEDOUT;
}

/* A signal that comes during the sleep gives 0 first, so that what was waited for wins if it has
 * happened too, as on Linux. */
static int sleep_interruptibly(struct task *task, int64_t deadline)
{
	if (deadline != NO_DEADLINE && deadline <= clock_now())
		return -ETIMEDOUT;
	return signal_pending(task) ? -ERESTARTSYS : sleep_until(task, deadline);
}

static int sleep_until_real_time(struct task *task, int64_t target)
{
	struct waiter step;

	waiter_add(&step, &clock_stepped, WAIT_ANY, NULL);

	int result = sleep_interruptibly(task, wall_clock_deadline(CLOCK_REALTIME, target));
	waiter_remove(&step);
	return result == -ETIMEDOUT && clock_read(CLOCK_REALTIME) < target ? 0 : result;
}

int task_sleep(struct task *task, int64_t deadline)
{
	if (deadline && deadline == task->real_timeout.deadline)
		return sleep_until_real_time(task, task->real_timeout.target);
	return sleep_interruptibly(task, deadline);
}

int task_sleep_killable(struct task *task, int64_t deadline)
{
	return task->killed ? -ERESTARTSYS : sleep_until(task, deadline);
}

int task_wait(struct task *task, struct waitq *queue, uint32_t events, int64_t deadline)
{
	struct waiter waiter;

	waiter_add(&waiter, queue, events, NULL);

	int result = task_sleep(task, deadline);
	waiter_remove(&waiter);
	return result;
}

int64_t task_deadline(struct task *task, int64_t timeout)
{
	if (!task->restart_deadline)
		task->restart_deadline = ns_add(clock_now(), timeout);
	return task->restart_deadline;
}
