/* A task's ids, and its place in process groups and sessions. */
#include "syscall/handlers.h"

long sys_getpid(struct task *task)
{
	return task_pid(task);
}

long sys_gettid(struct task *task)
{
	return task_tid(task);
}

long sys_getppid(struct task *task)
{
	const struct process *parent = task->process->parent;

	return parent ? pid_number(parent->pid, task) : 0;
}

static struct process *process_of(struct task *task, pid_t number)
{
	struct task *named = number ? task_find(task, number) : task;

	return named ? named->process : NULL;
}

long sys_getpgid(struct task *task, int pid)
{
	const struct process *process = process_of(task, pid);

	return process ? pid_number(process->group, task) : -ESRCH;
}

long sys_getpgrp(struct task *task)
{
	return sys_getpgid(task, 0);
}

long sys_getsid(struct task *task, int pid)
{
	const struct process *process = process_of(task, pid);

	return process ? pid_number(process->session, task) : -ESRCH;
}

static bool group_is_in_session(const struct pid *group, const struct pid *session)
{
	const struct process *member =
		group ? list_first(&group->group, struct process, group_link) : NULL;

	return member && member->session == session;
}

long sys_setpgid(struct task *task, int pid, int pgid)
{
	const struct process *own = task->process;
	struct process *process = process_of(task, pid);

	if (pgid < 0 || (pid < 0 && !pgid))
		return -EINVAL;
	if (!process)
		return -ESRCH;
	if (pid && pid != process->pid->number)
		return -EINVAL;
	if (process != own && process->parent != own)
		return -ESRCH;
	if (process->session != own->session)
		return -EPERM;
	if (process != own && process->has_execed)
		return -EACCES;

	struct pid *group = pgid ? pid_find(task->pid->space, pgid) : process->pid;
	if (process->session == process->pid ||
	    (group != process->pid && !group_is_in_session(group, own->session)))
		return -EPERM;
	process_set_group(process, group);
	return 0;
}

long sys_setsid(struct task *task)
{
	struct process *process = task->process;

	if (!list_is_empty(&process->pid->group))
		return -EPERM;
	process_set_session(process, process->pid);
	process_set_group(process, process->pid);
	process->has_terminal = false;
	return task_pid(task);
}
