/* The calls that set up, wait for and send signals. */
#include "syscall/handlers.h"

#include "kernel/signal.h"
#include "kernel/uaccess.h"
#include "kernel/wait.h"
#include "process/frame.h"

#include <string.h>

/* The rest are cleared, so that a program can tell that they are not known. */
#define KNOWN_ACTION_FLAGS 0xdc000807

/* How much of a siginfo the kernel keeps. */
enum {
	SIGINFO_KEPT = 48
};

long sys_rt_sigaction(struct task *task, int sig, uaddr_t action, uaddr_t old, size_t size)
{
	struct signal_action fresh;

	if (size != sizeof(fresh.mask))
		return -EINVAL;
	if (action.value && copy_from_guest(task, &fresh, action, sizeof(fresh)) < 0)
		return -EFAULT;
	if (sig < 1 || sig > SIGNAL_COUNT ||
	    (action.value && (SIGNAL_BIT(sig) & SIGNALS_UNBLOCKABLE)))
		return -EINVAL;

	struct signal_action previous = task->process->signals.actions->of[sig];
	if (action.value) {
		fresh.flags &= KNOWN_ACTION_FLAGS;
		signal_set_action(task->process, sig, &fresh);
	}
	return old.value ? copy_to_guest(task, old, &previous, sizeof(previous)) : 0;
}

long sys_rt_sigprocmask(struct task *task, int how, uaddr_t set, uaddr_t old, size_t size)
{
	uint64_t previous = task->signals.blocked;
	uint64_t mask;

	if (size != sizeof(mask))
		return -EINVAL;
	if (set.value) {
		if (copy_from_guest(task, &mask, set, sizeof(mask)) < 0)
			return -EFAULT;
		if (how == SIG_BLOCK)
			mask |= previous;
		else if (how == SIG_UNBLOCK)
			mask = previous & ~mask;
		else if (how != SIG_SETMASK)
			return -EINVAL;
		signal_set_mask(task, mask);
	}
	return old.value ? copy_to_guest(task, old, &previous, sizeof(previous)) : 0;
}

long sys_rt_sigpending(struct task *task, uaddr_t set, size_t size)
{
	uint64_t pending = signal_pending_set(task) & task->signals.blocked;

	return size > sizeof(pending) ? -EINVAL : copy_to_guest(task, set, &pending, size);
}

long sys_pause(struct task *task)
{
	while (task_sleep(task, NO_DEADLINE) == 0)
		;
	return -ERESTARTNOHAND;
}

long sys_rt_sigsuspend(struct task *task, uaddr_t set, size_t size)
{
	if (size == sizeof(uint64_t) && !set.value)
		return -EFAULT;

	int result = size == sizeof(uint64_t) ? signal_set_call_mask(task, set, size) : -EINVAL;
	return result < 0 ? result : sys_pause(task);
}

static int await_signal(struct task *task, uint64_t wanted, int64_t deadline, siginfo_t *info)
{
	int result = 0;
	int signo;

	task->signals.awaited = wanted;
	while (!(signo = signal_dequeue(task, wanted, info)) && result == 0)
		result = task_sleep(task, deadline);
	task->signals.awaited = 0;
	signal_retarget(task, wanted); /* It may have been woken for more than one. */
	if (signo)
		return signo;
	if (result == -ETIMEDOUT)
		return -EAGAIN;
	/* Linux does not take this wait up again after a stop. */
	return task->process->signals.stop_signal ||
			       (signal_pending_set(task) & SIGNAL_BIT(SIGSTOP))
		       ? -EINTR
		       : -ERESTARTNOHAND;
}

long sys_rt_sigtimedwait(struct task *task, uaddr_t set, uaddr_t info, uaddr_t timeout, size_t size)
{
	int64_t limit = NO_DEADLINE;
	uint64_t wanted;
	siginfo_t taken;

	if (size != sizeof(wanted))
		return -EINVAL;

	int result = copy_from_guest(task, &wanted, set, sizeof(wanted));
	if (result == 0 && timeout.value)
		result = copy_timespec_from_guest(task, &limit, timeout);
	if (result == 0)
		result = await_signal(task, wanted & ~SIGNALS_UNBLOCKABLE,
				      task_deadline(task, limit), &taken);
	if (result > 0 && info.value && copy_to_guest(task, info, &taken, sizeof(taken)) < 0)
		return -EFAULT;
	return result;
}

long sys_rt_sigreturn(struct task *task)
{
	return frame_pop(task);
}

long sys_sigaltstack(struct task *task, uaddr_t stack, uaddr_t old)
{
	/* Without a stack the task cannot be on it, and its registers are not needed. */
	uint64_t sp = task->signals.stack.size ? thread_regs(task->thread)->rsp : 0;
	struct signal_stack previous;
	struct signal_stack fresh;

	frame_get_stack(task, sp, &previous);
	if (stack.value) {
		int result = copy_from_guest(task, &fresh, stack, sizeof(fresh));

		if (result == 0)
			result = frame_set_stack(task, &fresh, sp);
		if (result < 0)
			return result;
	}
	return old.value ? copy_to_guest(task, old, &previous, sizeof(previous)) : 0;
}

static int kill_group(struct task *task, struct pid *group, const siginfo_t *info)
{
	int result = -ESRCH;

	if (!group)
		return result;
	list_for_each(struct process, process, &group->group, group_link) {
		int own = signal_send_checked(task, process->leader, false, info);

		process->signals.group_signals += own == 0 && info->si_signo;
		result = result == 0 ? 0 : own;
	}
	return result;
}

static int kill_everyone(struct task *task, const siginfo_t *info)
{
	const struct pid_space *space = task->pid->space;
	int result = -ESRCH;

	hash_for_each(struct pid, pid, &space->pids, link) {
		if (!pid->process || pid->process == task->process || pid->process == space->init)
			continue;

		int own = signal_send_checked(task, pid->process->leader, false, info);
		pid->process->signals.group_signals += own == 0 && info->si_signo;
		result = own == -EPERM ? 0 : own;
	}
	return result;
}

long sys_kill(struct task *task, int pid, int sig)
{
	siginfo_t info = signal_from_task(task, sig, SI_USER);

	if (pid > 0)
		return signal_send_checked(task, task_find(task, pid), false, &info);
	if (pid == -1)
		return kill_everyone(task, &info);
	if (pid == INT32_MIN)
		return -ESRCH;
	return kill_group(task, pid ? pid_find(task->pid->space, -pid) : task->process->group,
			  &info);
}

/* With `pid` 0, the thread may be in any process. */
static int kill_thread(struct task *task, int pid, int tid, const siginfo_t *info)
{
	struct task *target = task_find(task, tid);

	if (tid <= 0)
		return -EINVAL;
	if (target && pid && task_pid(target) != pid)
		return -ESRCH;
	return signal_send_checked(task, target, true, info);
}

long sys_tkill(struct task *task, int tid, int sig)
{
	siginfo_t info = signal_from_task(task, sig, SI_TKILL);

	return kill_thread(task, 0, tid, &info);
}

long sys_tgkill(struct task *task, int pid, int tid, int sig)
{
	siginfo_t info = signal_from_task(task, sig, SI_TKILL);

	return pid <= 0 ? -EINVAL : kill_thread(task, pid, tid, &info);
}

/* Only to itself may a task pass for the kernel or for kill(). */
static int read_siginfo(struct task *task, int target, int sig, uaddr_t address, siginfo_t *info)
{
	memset(info, 0, sizeof(*info));
	if (copy_from_guest(task, info, address, SIGINFO_KEPT) < 0)
		return -EFAULT;
	info->si_signo = sig;
	/* Timers' signals are exempt from the limit on queued ones, and have the kernel's
	 * attention. */
	if (info->si_code == SI_TIMER)
		info->si_code = SI_QUEUE;
	return (info->si_code >= 0 || info->si_code == SI_TKILL) && target != task_tid(task)
		       ? -EPERM
		       : 0;
}

long sys_rt_sigqueueinfo(struct task *task, int pid, int sig, uaddr_t address)
{
	siginfo_t info;
	int result = read_siginfo(task, pid, sig, address, &info);

	return result < 0 ? result : signal_send_checked(task, task_find(task, pid), false, &info);
}

long sys_rt_tgsigqueueinfo(struct task *task, int pid, int tid, int sig, uaddr_t address)
{
	siginfo_t info;
	int result = read_siginfo(task, tid, sig, address, &info);

	if (result != -EFAULT && (pid <= 0 || tid <= 0))
		return -EINVAL;
	return result < 0 ? result : kill_thread(task, pid, tid, &info);
}
