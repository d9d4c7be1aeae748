#include "kernel/barrier.h"

#include "kernel/container.h"
#include "kernel/usage.h"
#include "kernel/wait.h"

/* The tasks that have been interrupted and have yet to come in, the earliest first. */
static struct list awaited = LIST_INIT(awaited);
static struct waitq passed = { LIST_INIT(passed.waiters) };
static uint64_t last_round;

/* A sleeper is left alone: a futex wait that is interrupted begins its timeout again. */
static void interrupt_running(struct process *process)
{
	list_for_each(struct task, task, &process->tasks, sibling) {
		if (!task->in_guest || list_is_linked(&task->barrier_link) ||
		    task_host_stat(task, USAGE_OF_TASK).state != 'R')
			continue;
		task->barrier_round = last_round;
		list_append(&awaited, &task->barrier_link);
		thread_interrupt(task->thread);
	}
}

static bool round_is_over(uint64_t round)
{
	const struct task *earliest = list_first(&awaited, struct task, barrier_link);

	return !earliest || earliest->barrier_round > round;
}

int barrier_impose(struct task *task, const struct mm *mm)
{
	uint64_t round = ++last_round;

	list_for_each(struct container, container, &containers, link) {
		list_for_each(struct process, process, &container->processes, container_link) {
			const struct task *member = process_any_task(process);

			if (member && (!mm || member->mm == mm))
				interrupt_running(process);
		}
	}
	while (!round_is_over(round))
		if (task_wait(task, &passed, WAIT_ANY, NO_DEADLINE) < 0)
			return -ERESTARTNOINTR;
	return 0;
}

void barrier_pass(struct task *task)
{
	if (!list_is_linked(&task->barrier_link))
		return;
	list_remove(&task->barrier_link);
	waitq_wake(&passed, WAIT_ANY);
}
