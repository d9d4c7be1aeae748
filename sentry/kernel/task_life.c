#include "kernel/task_life.h"

#include "kernel/account.h"
#include "kernel/charge.h"
#include "kernel/container.h"
#include "kernel/scope.h"
#include "kernel/signal.h"

#include <poll.h>

#include <string.h>

/* What a task usually touches of its fiber's stack, and its host thread's record. */
#define TASK_OVERHEAD (32 * KIB)

struct task *task_new(struct pid *pid, struct cred *cred)
{
	if (!charge_take(TASK_OVERHEAD))
		return NULL;

	struct task *task = charged_alloc(sizeof(*task));
	if (!task) {
		charge_release(TASK_OVERHEAD);
		return NULL;
	}
	account_add(charged_payer(task), ACCOUNT_KERNEL, TASK_OVERHEAD);
	task->pid = pid_get(pid);
	task->cred = cred_get(cred);
	task->start_time = clock_now();
	task->signals.stack.flags = SS_DISABLE;
	signal_queue_init(&task->signals.queue);
	return task;
}

void task_free(struct task *task)
{
	if (task->process)
		signal_queue_discard(task->process, &task->signals.queue, UINT64_MAX);
	audit_call_reset(&task->audit);
	buffer_fini(&task->copies);
	cred_put(task->cred);
	pid_put(task->pid);
	account_add(charged_payer(task), ACCOUNT_KERNEL, -(int64_t)TASK_OVERHEAD);
	charged_free(task);
	charge_release(TASK_OVERHEAD);
}

struct signal_actions *signal_actions_new(const struct signal_actions *old)
{
	struct signal_actions *actions = charged_alloc(sizeof(*actions));

	if (actions && old)
		memcpy(actions->of, old->of, sizeof(actions->of));
	if (actions)
		actions->references = 1;
	return actions;
}

void signal_actions_put(struct signal_actions *actions)
{
	if (actions && --actions->references == 0)
		charged_free(actions);
}

struct process *process_new(struct pid *pid, struct scope *scope, struct signal_actions *actions)
{
	struct process *process = charged_alloc(sizeof(*process));

	if (!process)
		return NULL;
	process->pid = pid_get(pid);
	process->scope = scope_get(scope);
	list_init(&process->tasks);
	list_init(&process->children);
	list_init(&process->news);
	waitq_init(&process->child_changed);
	waitq_init(&process->signals.arrived);
	signal_queue_init(&process->signals.queue);
	process->signals.actions = actions;
	actions->references++;
	return process;
}

void process_free(struct process *process)
{
	/* A signalfd that another process polls may still be listening. */
	list_for_each_safe(struct waiter, waiter, &process->signals.arrived.waiters, link)
		waiter_remove(waiter);
	timer_cancel(&process->exit_deadline);
	process_set_parent(process, NULL);
	process_set_group(process, NULL);
	process_set_session(process, NULL);
	signal_queue_discard(process, &process->signals.queue, UINT64_MAX);
	signal_actions_put(process->signals.actions);
	scope_put(process->scope);
	account_put(process->account);
	pid_put(process->pid);
	charged_free(process);
}

void process_publish(struct process *process, struct container *container)
{
	process->container = container;
	list_append(&container->processes, &process->container_link);
	process->pid->process = process;
	process->pid->space->living++;
}

void task_publish(struct task *task, struct process *process)
{
	task->process = process;
	task->pid->task = task;
	if (task->pid == process->pid)
		process->leader = task;
	list_append(&process->tasks, &task->sibling);
	process->task_count++;
	process->container->task_count++;
	process->container->forks++;
}

void process_set_parent(struct process *process, struct task *parent_task)
{
	list_remove(&process->child_link);
	list_remove(&process->news_link);
	process->parent_task = parent_task;
	process->parent = parent_task ? parent_task->process : NULL;
	if (!parent_task)
		return;
	parent_task->has_children = true;
	list_append(&process->parent->children, &process->child_link);
	if (process->unreported)
		list_append(&process->parent->news, &process->news_link);
}

void task_reap(struct task *task)
{
	struct container *container = task_container(task);

	if (task->pid->task == task) {
		task->pid->task = NULL;
		task->pid->exit_status = task->exit_status;
		waitq_wake(&task->pid->changed, POLLIN | POLLHUP);
	}
	container->task_count--;
	waitq_wake(&container->changed, WAIT_ANY);
	task_free(task);
}

void process_reap(struct process *process)
{
	list_remove(&process->container_link);
	process->pid->process = NULL;
	process->leader->exit_status = process->exit_status;
	task_reap(process->leader);
	process_free(process);
}
