/* The end of a task, and of a process when its last task goes. */
#include "process/run.h"

#include "fs/hostfs/bulk.h"
#include "fs/tty/control.h"
#include "ipc/futex.h"
#include "kernel/container.h"
#include "kernel/scope.h"
#include "kernel/signal.h"
#include "kernel/tally.h"
#include "kernel/task_life.h"
#include "kernel/uaccess.h"
#include "mm/mm.h"
#include "process/ptrace.h"
#include "process/services.h"
#include "vfs/context.h"
#include "vfs/fdtable.h"

#include <poll.h>
#include <sys/ptrace.h>

enum {
	PIDS_TO_SPARE = 64
};

void task_leave_memory(struct task *task)
{
	uaddr_t address = task->clear_tid;
	pid_t none = 0;

	task->clear_tid = uaddr(0);
	if (address.value && task->mm && task->mm->references > 1 &&
	    copy_to_guest(task, address, &none, sizeof(none)) == 0)
		futex_wake_one(task, address);
	if (task->vfork_parent) {
		task->vfork_parent->vfork_child = NULL;
		fiber_wake(TAKE(task->vfork_parent)->fiber);
	}
}

/* A stopped job that nobody is left to continue is hung up, and continued to hear it. */
static void hang_up_if_orphaned(struct pid *group)
{
	siginfo_t hang_up = signal_from_kernel(SIGHUP);
	siginfo_t resume = signal_from_kernel(SIGCONT);

	list_for_each(struct process, member, &group->group, group_link) {
		if (member->signals.stopped && !member->exiting) {
			if (group_is_orphaned(group)) {
				signal_send_group(group, &hang_up);
				signal_send_group(group, &resume);
			}
			return;
		}
	}
}

static bool is_job_of(const struct process *child, const struct process *parent)
{
	return parent && child->group != parent->group && child->session == parent->session;
}

/* Tells the parent, or reaps the process if no parent will. */
static void announce_zombie(struct process *process)
{
	const struct process *parent = process->parent;
	const struct signal_action *action = parent ? &parent->signals.actions->of[SIGCHLD] : NULL;

	process_report(process, NEWS_EXITED);
	if (!parent || (process->exit_signal == SIGCHLD &&
			(action->handler == (uintptr_t)SIG_IGN || (action->flags & SA_NOCLDWAIT))))
		process_reap(process);
}

static struct task *find_reaper(const struct process *dying)
{
	const struct process *init = dying->pid->space->init;

	for (const struct process *above = dying->parent; above; above = above->parent)
		if (above->child_subreaper && above->task_count)
			return process_any_task(above);
	return init ? process_any_task(init) : NULL;
}

static void give_away_children(struct process *process)
{
	struct task *reaper = list_is_empty(&process->children) ? NULL : find_reaper(process);

	list_for_each_safe(struct process, child, &process->children, child_link) {
		process_set_parent(child, reaper);
		child->exit_signal = SIGCHLD;
		if (is_job_of(child, process))
			hang_up_if_orphaned(child->group);
		if (child->zombie)
			announce_zombie(child);
	}
}

/* As on Linux, pid 1 is not reported dead until all the others are. */
static void end_pid_space(struct pid_space *space)
{
	space->init = NULL;
	space->dying = true;
	hash_for_each(struct pid, pid, &space->pids, link)
		if (pid->process)
			process_terminate(pid->process, SIGKILL);
	while (space->living > 1)
		waitq_wait(&space->thinned, WAIT_ANY, NO_DEADLINE);
}

static void process_exit(struct process *process, struct thread *thread)
{
	struct pid_space *space = process->pid->space;

	timer_cancel(&process->exit_deadline);
	services_exit_process(process);
	if (process->session == process->pid)
		tty_end_session(process);

	long kept_peak = process->usage.ru_maxrss;
	/* If the host killed it, whatever went wrong for the sentry after that was not the cause.
	 */
	int host_signal = thread_free_last(thread, &process->usage);

	process->usage.ru_maxrss = MAX(process->usage.ru_maxrss, kept_peak);
	services_count_usage(process);
	if (host_signal && WIFSIGNALED(process->exit_status))
		process->exit_status = host_signal;
	tally_count_process(process->scope->tally, process);
	errands_await();
	if (space->init == process)
		end_pid_space(space);

	process->zombie = true;
	space->living--;
	waitq_wake(&space->thinned, WAIT_ANY);
	waitq_wake(&process->pid->changed, POLLIN);
	waitq_wake(&process->container->changed, WAIT_ANY);
	if (is_job_of(process, process->parent))
		hang_up_if_orphaned(process->group);

	void (*on_exit)(void *context, int status) = process->on_exit;
	void *context = process->context;
	int status = process->exit_status;

	announce_zombie(process);
	if (on_exit)
		on_exit(context, status);
}

static void leave_process(struct task *task)
{
	struct process *process = task->process;

	list_remove(&task->sibling);
	process->task_count--;
	task->state = TASK_DEAD;
	task->fiber = NULL;
	fiber_set_local(NULL);
	if (!process->task_count && !process->exiting) {
		process->exiting = true;
		process->exit_status = task->exit_status;
	}
	if (!process->task_count)
		return;

	signal_retarget(task, UINT64_MAX);
	group_stop_check(process);
	waitq_wake(&process->container->changed, WAIT_ANY); /* for an exec among the rest */
	if (task->has_children)
		list_for_each(struct process, child, &process->children, child_link)
			if (child->parent_task == task) {
				child->parent_task = process_any_task(process);
				child->parent_task->has_children = true;
			}
}

/* Only SIGKILL cuts this stop short. */
static void stop_for_tracer(struct task *task)
{
	timer_cancel(&task->process->exit_deadline);
	task->killed = false;
	ptrace_event(task, PTRACE_EVENT_EXIT, task->exit_status);
	task->killed = true;
}

/* Near the limit on pids, a spare thread could take the place of a real one. */
static bool may_start_another(const struct process *process)
{
	const struct container *container = process->container;

	return !process->exiting &&
	       (!container->limits.pids ||
		container->task_count + PIDS_TO_SPARE < container->limits.pids);
}

void task_exit(struct task *task)
{
	struct process *process = task->process;

	if (task->tracee && task->exit_status != SIGKILL)
		stop_for_tracer(task);
	/* A thread that is to leave the others must be stopped. Nothing suspends from here until
	 * the task is off its process's list. */
	if (process->task_count > 1)
		thread_regs(task->thread);

	if (task->vfork_child)
		TAKE(task->vfork_child)->vfork_parent = NULL;
	services_exit_task(task);
	task_leave_memory(task);
	fdtable_put(TAKE(task->fds));
	fs_context_put(TAKE(task->fs));
	mm_put(TAKE(task->mm));

	struct thread *thread = TAKE(task->thread);
	leave_process(task);

	bool last = !process->task_count;
	if (last)
		give_away_children(process);
	if (task != process->leader)
		task_reap(task);
	if (last)
		process_exit(process, thread);
	else
		thread_free(thread, may_start_another(process));
}

void task_discard(struct task *task)
{
	struct process *own = task->process && !task->process->container ? task->process : NULL;
	struct rusage unused;

	if (task->thread && own)
		thread_free_last(task->thread, &unused);
	else if (task->thread)
		thread_free(task->thread, false);
	free(task->launch);
	mm_put(task->mm);
	fdtable_put(task->fds);
	fs_context_put(task->fs);
	task_free(task);
	if (own)
		process_free(own);
}
