/* What a task does between a call and its guest code, when something wants its attention. */
#include "process/run.h"

#include "kernel/container.h"
#include "kernel/lend.h"
#include "kernel/signal.h"
#include "kernel/wait.h"
#include "platform/registers.h"
#include "process/core.h"
#include "process/frame.h"
#include "process/ptrace.h"

/* Decides the fate of an interrupted call. `action` is the handler that is about to run, if any. */
static void finish_call(struct task *task, const struct signal_action *action)
{
	if (!task->may_restart)
		return;
	task->may_restart = false;

	struct user_regs_struct *regs = thread_regs(task->thread);
	long result = regs_result(regs);

	if (regs_call_number(regs) < 0 || !result_is_restart(result))
		return;
	if (action && (result == -ERESTARTNOHAND ||
		       (result == -ERESTARTSYS && !(action->flags & SA_RESTART))))
		regs_end_call(regs, -EINTR);
	else
		regs_restart_call(regs);
}

static void run_handler(struct task *task, const siginfo_t *info)
{
	struct signal_action *installed = &task->process->signals.actions->of[info->si_signo];
	struct signal_action action = *installed;
	uint64_t own_bit = action.flags & SA_NODEFER ? 0 : SIGNAL_BIT(info->si_signo);

	if (action.flags & SA_RESETHAND) {
		lend_recall_actions(task->process->signals.actions);
		installed->handler = (uintptr_t)SIG_DFL;
	}
	finish_call(task, &action);
	task->restart_deadline = 0;
	if (frame_push(task, info, &action) == 0) {
		task->signals.has_saved_mask = false;
		signal_set_mask(task, task->signals.blocked | action.mask | own_bit);
		return;
	}

	siginfo_t fault = signal_from_kernel(SIGSEGV);
	if (info->si_signo == SIGSEGV)
		process_terminate(task->process, SIGSEGV);
	else
		signal_force(task, &fault);
}

static void take_default_action(struct task *task, const siginfo_t *info)
{
	struct process *process = task->process;
	int signo = info->si_signo;

	if (process_is_immortal(process))
		return;
	switch (signal_default_of(signo)) {
	case SIGNAL_IS_IGNORED:
		break;
	case SIGNAL_STOPS:
		if (signo == SIGSTOP || !group_is_orphaned(process->group))
			process_begin_stop(process, signo);
		break;
	case SIGNAL_DUMPS:
		core_terminate(task, info);
		break;
	case SIGNAL_TERMINATES:
		process_terminate(process, signo);
		break;
	}
}

static bool take_signal(struct task *task)
{
	siginfo_t info;
	int signo = signal_dequeue(task, ~task->signals.blocked, &info);

	if (!signo)
		return false;
	if (task->tracee)
		signo = ptrace_signal(task, &info);
	if (!signo || task->killed)
		return true;

	uint64_t handler = task->process->signals.actions->of[signo].handler;
	if (handler == (uintptr_t)SIG_DFL)
		take_default_action(task, &info);
	else if (handler != (uintptr_t)SIG_IGN)
		run_handler(task, &info);
	return true;
}

void group_stop_check(struct process *process)
{
	struct process_signals *signals = &process->signals;

	if (!signals->stop_signal || signals->stopped || process->exiting ||
	    signals->stopped_tasks < process->task_count)
		return;
	signals->stopped = true;
	process_report(process, NEWS_STOPPED);
}

/* Suspends once: the caller looks again at everything that may hold the task. */
static void pause_in(struct task *task, enum task_state state)
{
	task->state = state;
	fiber_suspend();
	task->state = TASK_RUNNING;
}

/* Returns whether a tracer has let the task run although its process is stopped. */
static bool join_group_stop(struct task *task)
{
	struct process_signals *signals = &task->process->signals;
	bool released = false;

	signals->stopped_tasks++;
	group_stop_check(task->process);
	if (task->tracee)
		released = ptrace_group_stop(task, signals->stop_signal);
	else
		pause_in(task, TASK_STOPPED);
	signals->stopped_tasks--;
	return released;
}

static void hold(struct task *task)
{
	task_leave_vdso(task);
	container_hold(task);
}

void signal_deliver(struct task *task)
{
	bool released = false;

	while (!task->killed) {
		task->attention = false;
		if (task->tracee)
			ptrace_check_interrupt(task);
		if (task->killed)
			return;
		if (task_container(task)->freeze_count)
			hold(task);
		else if (task->vfork_child)
			pause_in(task, TASK_SLEEPING);
		else if (task->process->signals.stop_signal && !released)
			released = join_group_stop(task);
		else if (!take_signal(task))
			break;
	}
	finish_call(task, NULL);
	signal_restore_mask(task);
}
