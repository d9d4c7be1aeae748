#include "kernel/container.h"

#include "kernel/account.h"
#include "kernel/scope.h"
#include "kernel/signal.h"
#include "kernel/task_life.h"
#include "kernel/wait.h"

#include <string.h>

struct list containers = LIST_INIT(containers);

struct container *container_new(const char *id, struct pid_space *pids, struct uts *uts)
{
	struct container *container = calloc(1, sizeof(*container));

	if (!container)
		return NULL;
	list_init(&container->processes);
	waitq_init(&container->changed);
	container->start_time = clock_now();
	container->id = strdup(id);
	container->account = account_open(container);
	container->pids = pids ? pid_space_get(pids) : pid_space_new();
	container->uts = uts ? uts : calloc(1, sizeof(*uts));
	if (container->uts)
		container->uts->references++;
	if (!container->id || !container->account || !container->pids || !container->uts) {
		container_free(container);
		return NULL;
	}
	list_append(&containers, &container->link);
	return container;
}

void container_free(struct container *container)
{
	list_remove(&container->link);
	account_close(container->account);
	if (container->uts && --container->uts->references == 0)
		free(container->uts);
	pid_space_put(container->pids);
	free(container->id);
	free(container);
}

static bool is_frozen(const struct container *container, const struct task *spared)
{
	list_for_each(struct process, process, &container->processes, container_link) {
		if (process->exiting && !process->zombie)
			return false;
		list_for_each(struct task, task, &process->tasks, sibling)
			if (task != spared && !task->frozen && task->state != TASK_STOPPED)
				return false;
	}
	return true;
}

static int freeze(struct container *container, const struct task *spared, int64_t deadline)
{
	container->freeze_count++;
	list_for_each(struct process, process, &container->processes, container_link)
		list_for_each(struct task, task, &process->tasks, sibling)
			task_poke(task);

	/* Let those that were stopped move on to the hold, and the others begin to. */
	fiber_yield();
	while (!is_frozen(container, spared))
		if (!waitq_wait(&container->changed, WAIT_ANY, deadline))
			return -ETIMEDOUT;
	return 0;
}

int container_freeze(struct container *container, int64_t deadline)
{
	return freeze(container, NULL, deadline);
}

int container_freeze_others(struct task *task, int64_t deadline)
{
	struct container *container = task_container(task);

	/* Whoever is freezing it already waits for this task. */
	if (container->freeze_count)
		return -ERESTARTNOINTR;
	if (freeze(container, task, deadline) == 0)
		return 0;
	container_thaw(container);
	return -EAGAIN;
}

void container_thaw(struct container *container)
{
	if (!container->freeze_count || --container->freeze_count)
		return;
	list_for_each(struct process, process, &container->processes, container_link)
		list_for_each(struct task, task, &process->tasks, sibling)
			task_poke(task);
}

void container_hold(struct task *task)
{
	struct container *container = task_container(task);

	/* Off the listener and the mailbox, it costs nothing and its registers are at hand. */
	thread_regs(task->thread);
	task->frozen = true;
	waitq_wake(&container->changed, WAIT_ANY);
	while (container->freeze_count && !task->killed)
		fiber_suspend();
	task->frozen = false;
}

void container_signal(struct container *container, const struct scope *scope, int signo)
{
	list_for_each(struct process, process, &container->processes, container_link)
		if (!scope || scope_is_within(process->scope, scope))
			signal_send_from_outside(process, signo);
}

/* Where the pid space is shared, a zombie may be waiting for a parent in another container. */
void container_kill(struct container *container)
{
	for (;;) {
		container_signal(container, NULL, SIGKILL);
		list_for_each_safe(struct process, process, &container->processes, container_link)
			if (process->zombie)
				process_reap(process);
		if (list_is_empty(&container->processes))
			return;
		waitq_wait(&container->changed, WAIT_ANY, NO_DEADLINE);
	}
}

void containers_note_death(pid_t host_pid)
{
	list_for_each(struct container, container, &containers, link) {
		list_for_each(struct process, process, &container->processes, container_link) {
			const struct task *task = process_any_task(process);

			if (task && task->thread && thread_host_pid(task->thread) == host_pid)
				process_terminate(process, SIGKILL);
		}
	}
}
