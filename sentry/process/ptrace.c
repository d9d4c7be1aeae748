/* The tracee's side of ptrace: attachment, stops and their reports. */
#include "process/ptrace.h"

#include <sched.h>
#include <string.h>
#include <sys/wait.h>

#include "kernel/charge.h"
#include "kernel/container.h"
#include "kernel/signal.h"
#include "platform/registers.h"
#include "process/tracee.h"

#define SYSCALL_TRAP_MARK 0x80

int tracee_attach(struct task *task, struct task *tracer, unsigned options, bool seized)
{
	if (!tracer->tracer) {
		tracer->tracer = charged_alloc(sizeof(struct tracer));
		if (!tracer->tracer)
			return -ENOMEM;
		list_init(&tracer->tracer->tracees);
	}

	struct tracee *tracee = charged_alloc(sizeof(*tracee) + thread_xstate_size());
	if (!tracee)
		return -ENOMEM;

	tracee->task = task;
	tracee->tracer = tracer;
	tracee->options = options;
	tracee->seized = seized;
	tracee->privileged = cred_capable(tracer->cred, CAP_SYS_PTRACE);
	list_append(&tracer->tracer->tracees, &tracee->link);
	task->tracee = tracee;
	task->traced_by = tracer;
	return 0;
}

static void tracee_free(struct tracee *tracee)
{
	list_remove(&tracee->link);
	pid_put(tracee->dead_pid);
	pid_put(tracee->dead_group);
	charged_free(tracee);
}

void tracee_resume(struct tracee *tracee, int signo)
{
	tracee->resume_signal = signo;
	tracee->unreported = false;
	tracee->listens = false;
	tracee->task->trace_stopped = false;
	fiber_wake(tracee->task->fiber);
}

void tracee_detach(struct tracee *tracee, int signo)
{
	struct task *task = tracee->task;

	if (task) {
		task->tracee = NULL;
		task->traced_by = NULL;
	}
	if (!task || !tracee->regs) {
		if (task && tracee->steps)
			thread_set_stepping(task->thread, false);
		tracee_free(tracee);
		return;
	}
	list_remove(&tracee->link);
	tracee->detached = true;
	tracee->steps = false;
	tracee_resume(tracee, signo);
}

static void tell_tracer(struct tracee *tracee, int code, int status)
{
	struct process *process = tracee->tracer->process;
	siginfo_t info = { .si_signo = SIGCHLD, .si_code = code };

	info.si_pid = task_tid(tracee->task);
	info.si_uid = tracee->task->cred->uid;
	info.si_status = status;
	tracee->report = info;
	tracee->unreported = true;
	waitq_wake(&process->child_changed, WAIT_ANY);

	info.si_status = code == CLD_TRAPPED ? WTERMSIG(status) : status;
	if (code != CLD_TRAPPED || !(process->signals.actions->of[SIGCHLD].flags & SA_NOCLDSTOP))
		signal_send_process(process, &info);
}

/* PTRACE_LISTEN leaves the task stopped until there is something new to say. */
static void relay_news(struct tracee *tracee)
{
	struct task *task = tracee->task;
	int stop_signal = task->process->signals.stop_signal;

	if (stop_signal != 0 && !tracee->interrupted)
		return;

	int code = (stop_signal ?: SIGTRAP) | PTRACE_EVENT_STOP << EVENT_SHIFT;
	tracee->listens = tracee->interrupted = false;
	tracee->info = signal_from_task(task, WTERMSIG(code), code);
	tell_tracer(tracee, CLD_TRAPPED, code);
}

static void await_tracer(struct tracee *tracee)
{
	struct task *task = tracee->task;

	task->state = TASK_STOPPED;
	while (task->trace_stopped && !task->killed) {
		if (tracee->listens)
			relay_news(tracee);
		if (task_container(task)->freeze_count > 0)
			container_hold(task);
		else
			fiber_suspend();
	}
	task->state = TASK_RUNNING;
	task->trace_stopped = false;
}

struct stop {
	int code; /* as wait() gives it, without the low byte */
	siginfo_t *info; /* the tracer may edit it; NULL for none */
	uint64_t message;
	int call_phase;
};

/* Returns the signal with which the task was resumed. It may no longer be traced by then. */
static int stop_for_tracer(struct task *task, struct stop stop)
{
	if (task->killed || !task->tracee)
		return 0;

	/* Both suspend, and the tracer may go meanwhile. */
	AUTO(free) void *xstate = calloc(1, thread_xstate_size());
	struct user_regs_struct *regs = thread_regs(task->thread);
	if (xstate)
		thread_get_xstate(task->thread, xstate);

	struct tracee *tracee = task->tracee;
	if (!tracee || !xstate)
		return 0;

	memcpy(tracee->xstate, xstate, thread_xstate_size());
	tracee->regs = regs;
	tracee->interrupted = false;
	tracee->message = stop.message;
	tracee->call_phase = stop.call_phase;
	tracee->has_info = stop.info != NULL;
	if (stop.info)
		tracee->info = *stop.info;
	task->trace_stopped = true;
	tell_tracer(tracee, CLD_TRAPPED, stop.code);
	await_tracer(tracee);

	int signo = tracee->resume_signal;
	bool xstate_changed = tracee->xstate_changed;
	if (stop.info)
		*stop.info = tracee->info;
	memcpy(xstate, tracee->xstate, thread_xstate_size());
	thread_set_stepping(task->thread, tracee->steps);
	tracee->regs = NULL;
	tracee->unreported = tracee->xstate_changed = false;
	if (tracee->detached)
		tracee_free(tracee);
	if (xstate_changed)
		thread_set_xstate(task->thread, xstate);
	return signo;
}

static int stop_for_event(struct task *task, int event, int signo, uint64_t message, int call_phase)
{
	int code = signo | event << EVENT_SHIFT;
	siginfo_t info = signal_from_task(task, WTERMSIG(signo), code);

	return stop_for_tracer(task, (struct stop){ code, &info, message, call_phase });
}

static void stop_at_call(struct task *task, int phase)
{
	if (!task->tracee)
		return;

	int mark = task->tracee->options & PTRACE_O_TRACESYSGOOD ? SYSCALL_TRAP_MARK : 0;
	int signo = stop_for_event(task, 0, SIGTRAP | mark, phase, phase);
	if (signo != 0)
		signal_raise(task, signo);
}

/* Takes on whatever call the tracer has left in the registers. */
static bool reload_call(struct task *task, long *result)
{
	const struct user_regs_struct *regs = thread_regs(task->thread);

	task->call.number = (int)regs_call_number(regs);
	regs_call_args(regs, task->call.args);
	*result = regs_result(regs);
	return task->call.number != -1 && !task->killed;
}

bool ptrace_call_enters(struct task *task, long *result)
{
	if (!task->tracee->stops_at_calls)
		return true;

	regs_set_result(thread_regs(task->thread), -ENOSYS);
	stop_at_call(task, PTRACE_SYSCALL_INFO_ENTRY);
	return reload_call(task, result);
}

bool ptrace_filter_stop(struct task *task, uint32_t data, long *result)
{
	if (!(task->tracee->options & PTRACE_O_TRACESECCOMP))
		return false;

	regs_set_result(thread_regs(task->thread), -ENOSYS);
	stop_for_event(task, PTRACE_EVENT_SECCOMP, SIGTRAP, data, PTRACE_SYSCALL_INFO_SECCOMP);
	return reload_call(task, result);
}

long ptrace_call_leaves(struct task *task, long result)
{
	if (!task->tracee->stops_at_calls || task->killed)
		return result;

	struct user_regs_struct *regs = thread_regs(task->thread);
	regs_set_result(regs, result);
	stop_at_call(task, PTRACE_SYSCALL_INFO_EXIT);
	return regs_result(regs);
}

int ptrace_signal(struct task *task, siginfo_t *info)
{
	int signo = stop_for_tracer(task, (struct stop){ .code = info->si_signo, .info = info });

	if (signo == 0 || task->killed)
		return 0;
	if (signo != info->si_signo)
		*info = signal_from_task(task->tracee ? task->tracee->tracer : task, signo,
					 SI_USER);
	if (!(task->signals.blocked & SIGNAL_BIT(signo)))
		return signo;
	signal_send_task(task, info);
	return 0;
}

bool ptrace_group_stop(struct task *task, int signo)
{
	if (task->tracee->seized)
		stop_for_event(task, PTRACE_EVENT_STOP, signo, 0, PTRACE_SYSCALL_INFO_NONE);
	else
		stop_for_tracer(task, (struct stop){ .code = signo });
	return task->tracee != NULL;
}

void ptrace_check_interrupt(struct task *task)
{
	if (task->tracee->interrupted)
		stop_for_event(task, PTRACE_EVENT_STOP,
			       task->process->signals.stop_signal ?: SIGTRAP, 0,
			       PTRACE_SYSCALL_INFO_NONE);
}

/* Each PTRACE_O_TRACE* option is the bit of its event. */
static bool wants_event(const struct tracee *tracee, int event)
{
	return tracee->options & (1U << event);
}

int ptrace_clone(struct task *parent, struct task *child, uint64_t flags, int exit_signal)
{
	const struct tracee *tracee = parent->tracee;
	int event = exit_signal == SIGCHLD ? PTRACE_EVENT_FORK : PTRACE_EVENT_CLONE;

	if (flags & CLONE_VFORK)
		event = PTRACE_EVENT_VFORK;
	if ((flags & CLONE_UNTRACED) || !wants_event(tracee, event))
		event = 0;
	if ((event == 0 && !(flags & CLONE_PTRACE)) ||
	    tracee_attach(child, tracee->tracer, tracee->options, tracee->seized) < 0)
		return 0;

	child->tracee->privileged = tracee->privileged;
	child->tracee->interrupted = tracee->seized;
	if (!tracee->seized)
		signal_raise(child, SIGSTOP);
	child->attention = true;
	return event;
}

bool ptrace_event(struct task *task, int event, uint64_t message)
{
	const struct tracee *tracee = task->tracee;

	if (wants_event(tracee, event)) {
		stop_for_event(task, event, SIGTRAP, message, PTRACE_SYSCALL_INFO_NONE);
		return true;
	}
	if (event == PTRACE_EVENT_EXEC && !tracee->seized)
		signal_raise(task, SIGTRAP);
	return false;
}

static void take_report(struct tracee *tracee, bool consume, siginfo_t *info)
{
	*info = tracee->report;
	if (consume && tracee->task)
		tracee->unreported = false;
	else if (consume)
		tracee_free(tracee);
}

static bool is_wanted(const struct tracee *tracee,
		      bool (*wanted)(const struct task *tracee, void *context), void *context)
{
	if (tracee->task)
		return wanted(tracee->task, context);

	struct process process = { .group = tracee->dead_group };
	return wanted(&(struct task){ .process = &process, .pid = tracee->dead_pid }, context);
}

int ptrace_wait(struct task *task, bool (*wanted)(const struct task *tracee, void *context),
		void *context, bool consume, siginfo_t *info)
{
	int result = -ECHILD;

	list_for_each(struct task, thread, &task->process->tasks, sibling) {
		if (!thread->tracer)
			continue;
		list_for_each(struct tracee, tracee, &thread->tracer->tracees, link) {
			if (!is_wanted(tracee, wanted, context))
				continue;
			if (tracee->unreported) {
				take_report(tracee, consume, info);
				return 1;
			}
			result = 0;
		}
	}
	return result;
}

bool ptrace_restrains(const struct task *task)
{
	return !task->tracee->privileged;
}

static void report_death(struct task *task)
{
	struct tracee *tracee = task->tracee;
	const struct process *process = task->process;
	int status = process->exiting ? process->exit_status : task->exit_status;
	siginfo_t end;

	/* A parent hears of its child in the usual way, and a leader that execve() in another
	 * thread has killed lives on in that thread. */
	if (task == process->leader &&
	    (process->parent == tracee->tracer->process || (task->killed && !process->exiting))) {
		tracee_detach(tracee, 0);
		return;
	}

	signal_describe_exit(&end, status);
	tell_tracer(tracee, end.si_code, end.si_status);
	tracee->dead_pid = pid_get(task->pid);
	tracee->dead_group = pid_get(process->group);
	tracee->task = NULL;
	task->tracee = NULL;
	task->traced_by = NULL;
}

void ptrace_exit(struct task *task)
{
	if (task->tracee)
		report_death(task);
	if (!task->tracer)
		return;

	list_for_each_safe(struct tracee, tracee, &task->tracer->tracees, link) {
		if (tracee->task && (tracee->options & PTRACE_O_EXITKILL))
			process_terminate(tracee->task->process, SIGKILL);
		tracee_detach(tracee, 0);
	}
	charged_free(TAKE(task->tracer));
}
