#include "kernel/task.h"

#include "kernel/container.h"

struct task *task_find(const struct task *viewer, pid_t tid)
{
	struct pid *pid = pid_find(viewer->pid->space, tid);

	return pid ? pid->task : NULL;
}

struct task *process_any_task(const struct process *process)
{
	return list_first(&process->tasks, struct task, sibling);
}

void task_poke(struct task *task)
{
	task->attention = true;
	if (task->state == TASK_DEAD || !task->fiber || task->fiber == fiber_current())
		return;
	if (task->in_call || task->state != TASK_RUNNING || task->frozen)
		fiber_wake(task->fiber);
	else
		thread_interrupt(task->thread);
}

void process_set_group(struct process *process, struct pid *group)
{
	list_remove(&process->group_link);
	if (pid_get(group))
		list_append(&group->group, &process->group_link);
	pid_put(process->group);
	process->group = group;
}

void process_set_session(struct process *process, struct pid *session)
{
	list_remove(&process->session_link);
	if (pid_get(session))
		list_append(&session->session, &process->session_link);
	pid_put(process->session);
	process->session = session;
}

bool group_is_orphaned(const struct pid *group)
{
	list_for_each(struct process, member, &group->group, group_link) {
		const struct process *parent = member->parent;

		if (!member->zombie && parent && parent->group != group &&
		    parent->session == member->session)
			return false;
	}
	return true;
}
