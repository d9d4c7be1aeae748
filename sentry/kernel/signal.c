/* Sending a signal: what happens at once, and which task is woken to take it. */
#include "kernel/signal.h"

#include "kernel/container.h"
#include "kernel/lend.h"
#include "kernel/signal_queue.h"
#include "kernel/uaccess.h"
#include "kernel/usage.h"

#include <poll.h>

#define STOP_SIGNALS \
	(SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU))

/* A dying task stops first, so that its robust futexes can be read. A guest that has broken its
 * stub might never stop. */
#define EXIT_PATIENCE (500 * NS_PER_MS)

siginfo_t signal_from_kernel(int signo)
{
	return (siginfo_t){ .si_signo = signo, .si_code = SI_KERNEL };
}

siginfo_t signal_from_task(const struct task *sender, int signo, int code)
{
	siginfo_t info = { .si_signo = signo, .si_code = code };

	info.si_pid = task_pid(sender);
	info.si_uid = sender->cred->uid;
	return info;
}

enum signal_default signal_default_of(int signo)
{
	switch (signo) {
	case SIGCHLD:
	case SIGCONT:
	case SIGURG:
	case SIGWINCH:
		return SIGNAL_IS_IGNORED;
	case SIGQUIT:
	case SIGILL:
	case SIGTRAP:
	case SIGABRT:
	case SIGBUS:
	case SIGFPE:
	case SIGSEGV:
	case SIGXCPU:
	case SIGXFSZ:
	case SIGSYS:
		return SIGNAL_DUMPS;
	default:
		return SIGNAL_BIT(signo) & STOP_SIGNALS ? SIGNAL_STOPS : SIGNAL_TERMINATES;
	}
}

bool process_is_immortal(const struct process *process)
{
	return process->pid->space->init == process && !process->container->mortal_init;
}

static uint64_t handler_of(const struct process *process, int signo)
{
	return process->signals.actions->of[signo].handler;
}

static bool is_ignored(const struct process *process, int signo)
{
	uint64_t handler = handler_of(process, signo);

	return handler == (uintptr_t)SIG_IGN ||
	       (handler == (uintptr_t)SIG_DFL && signal_default_of(signo) == SIGNAL_IS_IGNORED);
}

static void discard_everywhere(struct process *process, uint64_t set)
{
	signal_queue_discard(process, &process->signals.queue, set);
	list_for_each(struct task, task, &process->tasks, sibling)
		signal_queue_discard(process, &task->signals.queue, set);
}

static void kill_late(struct timer *timer)
{
	struct task *task = process_any_task(container_of(timer, struct process, exit_deadline));

	if (task)
		thread_kill(task->thread);
}

void process_terminate(struct process *process, int status)
{
	if (!process->task_count || (process->exiting && status != SIGKILL))
		return;
	if (!process->exiting)
		process->exit_status = status;
	process->exiting = true;
	if (!process->exit_deadline.armed)
		timer_arm(&process->exit_deadline, clock_now() + EXIT_PATIENCE, kill_late);
	list_for_each(struct task, task, &process->tasks, sibling) {
		task->killed = true;
		task->exit_status = process->exit_status;
		task_poke(task);
	}
}

static void continue_process(struct process *process)
{
	discard_everywhere(process, STOP_SIGNALS);
	if (!process->signals.stop_signal)
		return;
	process->signals.stop_signal = 0;
	list_for_each(struct task, task, &process->tasks, sibling)
		task_poke(task);
	if (process->signals.stopped)
		process_report(process, NEWS_CONTINUED);
	process->signals.stopped = false;
}

static bool wants(struct task *task, int signo)
{
	return task->state != TASK_DEAD && !task->killed &&
	       ((~task_blocked_signals(task) | task->signals.awaited) & SIGNAL_BIT(signo));
}

static struct task *choose_task(struct process *process, int signo)
{
	if (wants(process->leader, signo))
		return process->leader;
	list_for_each(struct task, task, &process->tasks, sibling)
		if (wants(task, signo))
			return task;
	return NULL;
}

static void wake_taker(struct task *task, int signo)
{
	struct process *process = task->process;
	bool fatal = handler_of(process, signo) == (uintptr_t)SIG_DFL &&
		     signal_default_of(signo) == SIGNAL_TERMINATES && !process_is_immortal(process);

	if (task->signals.awaited & SIGNAL_BIT(signo))
		fiber_wake(task->fiber);
	else if (fatal && !task->tracee && !process->signals.stop_signal)
		process_terminate(process, signo);
	else
		task_poke(task);
}

/* A blocked signal stays, since its action may change before it is taken. */
static bool is_dropped(struct task *task, int signo)
{
	const struct process *process = task->process;
	bool spared =
		process_is_immortal(process) && handler_of(process, signo) == (uintptr_t)SIG_DFL;

	if ((task_blocked_signals(task) | task->signals.awaited) & SIGNAL_BIT(signo))
		return false;
	if (task->tracee && signo != SIGKILL)
		return false;
	return spared || is_ignored(process, signo);
}

static int send(struct process *process, struct task *target, const siginfo_t *info)
{
	int signo = info->si_signo;

	if ((process->exiting && signo != SIGKILL) || (target && target->state == TASK_DEAD))
		return 0;
	if (SIGNAL_BIT(signo) & STOP_SIGNALS)
		discard_everywhere(process, SIGNAL_BIT(SIGCONT));
	if (signo == SIGCONT)
		continue_process(process);
	if (is_dropped(target ? target : process->leader, signo))
		return 0;
	if (signo == SIGKILL) {
		process_terminate(process, SIGKILL);
		return 0;
	}

	int result = signal_queue_add(
		process, target ? &target->signals.queue : &process->signals.queue, info);
	if (result < 0)
		return result;
	waitq_wake(&process->signals.arrived, POLLIN);
	if (!target)
		target = choose_task(process, signo);
	if (target && wants(target, signo))
		wake_taker(target, signo);
	return 0;
}

int signal_send_task(struct task *task, const siginfo_t *info)
{
	return send(task->process, task, info);
}

int signal_send_process(struct process *process, const siginfo_t *info)
{
	return send(process, NULL, info);
}

int signal_send_checked(struct task *sender, struct task *target, bool to_task,
			const siginfo_t *info)
{
	int signo = info->si_signo;

	if (!target)
		return -ESRCH;
	if (signo < 0 || signo > SIGNAL_COUNT)
		return -EINVAL;
	if (sender->process != target->process && !cred_may_signal(sender->cred, target->cred) &&
	    (signo != SIGCONT || sender->process->session != target->process->session))
		return -EPERM;
	return signo ? send(target->process, to_task ? target : NULL, info) : 0;
}

int signal_send_group(struct pid *group, const siginfo_t *info)
{
	list_for_each(struct process, process, &group->group, group_link) {
		process->signals.group_signals++;
		signal_send_process(process, info);
	}
	return list_is_empty(&group->group) ? -ESRCH : 0;
}

void process_begin_stop(struct process *process, int signo)
{
	process->signals.stop_signal = signo;
	list_for_each(struct task, task, &process->tasks, sibling)
		task_poke(task);
}

void signal_send_from_outside(struct process *process, int signo)
{
	if (signo < 1 || signo > SIGNAL_COUNT)
		return;
	if (signo == SIGKILL)
		process_terminate(process, SIGKILL);
	else if (signo == SIGSTOP)
		process_begin_stop(process, signo);
	else
		signal_send_process(process, &(siginfo_t){ .si_signo = signo, .si_code = SI_USER });
}

void signal_raise(struct task *task, int signo)
{
	siginfo_t info = signal_from_task(task, signo, SI_USER);

	signal_send_task(task, &info);
}

void signal_force(struct task *task, const siginfo_t *info)
{
	struct process *process = task->process;
	int signo = info->si_signo;

	if (signal_is_held_off(task, signo)) {
		lend_recall_actions(process->signals.actions);
		process->signals.actions->of[signo].handler = (uintptr_t)SIG_DFL;
		task->signals.blocked &= ~SIGNAL_BIT(signo);
	}
	if (handler_of(process, signo) == (uintptr_t)SIG_DFL && process_is_immortal(process))
		process_terminate(process, signo);
	else
		signal_send_task(task, info);
}

bool signal_pending(const struct task *task)
{
	return task->attention || task->killed;
}

bool signal_is_held_off(const struct task *task, int signo)
{
	return (task->signals.blocked & SIGNAL_BIT(signo)) ||
	       handler_of(task->process, signo) == (uintptr_t)SIG_IGN;
}

void signal_retarget(struct task *from, uint64_t set)
{
	set &= from->process->signals.queue.pending;
	list_for_each(struct task, task, &from->process->tasks, sibling) {
		if (!set)
			return;

		uint64_t taken = set & (~task_blocked_signals(task) | task->signals.awaited);
		if (task == from || task->killed || !taken)
			continue;
		task_poke(task);
		set &= ~taken;
	}
}

void signal_set_mask(struct task *task, uint64_t mask)
{
	uint64_t newly_blocked = mask & ~task->signals.blocked;

	task->signals.blocked = mask & ~SIGNALS_UNBLOCKABLE;
	signal_retarget(task, newly_blocked);
	if (signal_pending_set(task) & ~task->signals.blocked)
		task->attention = true;
}

int signal_set_call_mask(struct task *task, uaddr_t address, size_t size)
{
	uint64_t mask;

	if (!address.value)
		return 0;
	if (size != sizeof(mask))
		return -EINVAL;
	if (copy_from_guest(task, &mask, address, sizeof(mask)) < 0)
		return -EFAULT;
	task->signals.saved_mask = task->signals.blocked;
	task->signals.has_saved_mask = true;
	signal_set_mask(task, mask);
	return 0;
}

void signal_restore_mask(struct task *task)
{
	if (!task->signals.has_saved_mask)
		return;
	task->signals.has_saved_mask = false;
	signal_set_mask(task, task->signals.saved_mask);
}

void signal_set_action(struct process *process, int signo, const struct signal_action *action)
{
	lend_recall_actions(process->signals.actions);
	process->signals.actions->of[signo] = *action;
	process->signals.actions->of[signo].mask &= ~SIGNALS_UNBLOCKABLE;
	if (is_ignored(process, signo))
		discard_everywhere(process, SIGNAL_BIT(signo));
}

void signal_describe_exit(siginfo_t *info, int status)
{
	if (WIFEXITED(status)) {
		info->si_code = CLD_EXITED;
		info->si_status = WEXITSTATUS(status);
	} else {
		info->si_code = WCOREDUMP(status) ? CLD_DUMPED : CLD_KILLED;
		info->si_status = WTERMSIG(status);
	}
}

siginfo_t process_news_info(const struct process *process, enum process_news news)
{
	siginfo_t info = signal_from_task(process->leader, SIGCHLD, CLD_CONTINUED);
	struct cpu_time used = rusage_cpu_time(&process->usage);

	info.si_status = SIGCONT;
	if (news == NEWS_STOPPED) {
		info.si_code = CLD_STOPPED;
		info.si_status = process->signals.stop_signal;
	} else if (news == NEWS_EXITED) {
		signal_describe_exit(&info, process->exit_status);
	}
	info.si_utime = used.user / NS_PER_TICK;
	info.si_stime = used.system / NS_PER_TICK;
	return info;
}

void process_report(struct process *process, enum process_news news)
{
	struct process *parent = process->parent;
	siginfo_t info = process_news_info(process, news);

	process->unreported = news;
	if (!parent)
		return;
	if (!list_is_linked(&process->news_link))
		list_append(&parent->news, &process->news_link);
	waitq_wake(&parent->child_changed, WAIT_ANY);

	if (news == NEWS_EXITED)
		info.si_signo = process->exit_signal;
	else if (parent->signals.actions->of[SIGCHLD].flags & SA_NOCLDSTOP)
		info.si_signo = 0;
	if (info.si_signo == SIGCHLD && handler_of(parent, SIGCHLD) == (uintptr_t)SIG_IGN)
		return;
	if (info.si_signo >= 1 && info.si_signo <= SIGNAL_COUNT)
		signal_send_process(parent, &info);
}
