/* The calls that set up, wait for and send signals. */
#include "syscall/handlers.h"

#include "fs/proc/proc.h"
#include "ipc/pidfd.h"
#include "kernel/lend.h"
#include "kernel/signal.h"
#include "kernel/uaccess.h"
#include "kernel/wait.h"
#include "platform/registers.h"
#include "process/frame.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"

#include <string.h>

#define ACTION_EXPOSES_TAG_BITS 0x800

/* The rest are cleared, so that a program can tell that they are not known. */
#define KNOWN_ACTION_FLAGS                                                                  \
	(SA_NOCLDSTOP | SA_NOCLDWAIT | SA_SIGINFO | SA_RESTORER | SA_ONSTACK | SA_RESTART | \
	 SA_NODEFER | SA_RESETHAND | ACTION_EXPOSES_TAG_BITS)

/* How much of a siginfo the kernel keeps. */
enum {
	SIGINFO_KEPT = 48
};

/* The flags of pidfd_send_signal(). */
enum {
	SIGNAL_TO_THREAD = 1 << 0,
	SIGNAL_TO_PROCESS = 1 << 1,
	SIGNAL_TO_GROUP = 1 << 2,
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
	} else {
		lend_actions(task); /* Who asks about one signal is likely to ask about all. */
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
	uint64_t sp = task->signals.stack.size ? regs_sp(thread_regs(task->thread)) : 0;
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

/* A fork that is under way must learn of a signal that its child would have got too. */
static int kill_one_of_many(struct task *task, struct process *process, const siginfo_t *info)
{
	int result = signal_send_checked(task, process->leader, false, info);

	process->signals.group_signals += result == 0 && info->si_signo;
	return result;
}

static int kill_group(struct task *task, struct pid *group, const siginfo_t *info)
{
	int result = -ESRCH;

	if (!group)
		return result;
	list_for_each(struct process, process, &group->group, group_link) {
		int own = kill_one_of_many(task, process, info);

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

		int own = kill_one_of_many(task, pid->process, info);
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

static int read_siginfo(struct task *task, uaddr_t address, siginfo_t *info)
{
	memset(info, 0, sizeof(*info));
	if (copy_from_guest(task, info, address, SIGINFO_KEPT) < 0)
		return -EFAULT;
	/* Timers' signals are exempt from the limit on queued ones, and have the kernel's
	 * attention. */
	if (info->si_code == SI_TIMER)
		info->si_code = SI_QUEUE;
	return 0;
}

/* Only to itself may a task pass for the kernel or for kill(). */
static bool is_forged(const siginfo_t *info, bool to_self)
{
	return !to_self && (info->si_code >= 0 || info->si_code == SI_TKILL);
}

long sys_rt_sigqueueinfo(struct task *task, int pid, int sig, uaddr_t address)
{
	siginfo_t info;

	if (read_siginfo(task, address, &info) < 0)
		return -EFAULT;
	if (is_forged(&info, pid == task_tid(task)))
		return -EPERM;
	info.si_signo = sig;
	return signal_send_checked(task, task_find(task, pid), false, &info);
}

long sys_rt_tgsigqueueinfo(struct task *task, int pid, int tid, int sig, uaddr_t address)
{
	siginfo_t info;

	if (read_siginfo(task, address, &info) < 0)
		return -EFAULT;
	if (pid <= 0 || tid <= 0)
		return -EINVAL;
	if (is_forged(&info, tid == task_tid(task)))
		return -EPERM;
	info.si_signo = sig;
	return kill_thread(task, pid, tid, &info);
}

long sys_pidfd_send_signal(struct task *task, int pidfd, int sig, uaddr_t address, unsigned flags)
{
	if (flags > SIGNAL_TO_GROUP || (flags & (flags - 1)))
		return -EINVAL;

	AUTO(file_put) struct file *file = fdtable_get(task->fds, pidfd);
	if (!file)
		return -EBADF;

	struct pid *pid = pidfd_pid(file);
	bool to_thread = flags ? flags == SIGNAL_TO_THREAD : pid && pidfd_is_thread(file);
	int result = pid ? 0 : proc_directory_pid(file, &pid);
	if (result < 0)
		return result;
	if (pid_number(pid, task) == 0 || sig < 0 || sig > SIGNAL_COUNT)
		return -EINVAL;

	siginfo_t info = signal_from_task(task, sig, to_thread ? SI_TKILL : SI_USER);
	if (address.value && read_siginfo(task, address, &info) < 0)
		return -EFAULT;
	if (info.si_signo != sig)
		return -EINVAL;
	if (address.value && is_forged(&info, pid == task->pid && flags != SIGNAL_TO_GROUP))
		return -EPERM;
	if (flags == SIGNAL_TO_GROUP)
		return kill_group(task, pid, &info);
	return signal_send_checked(task, pid->task, to_thread, &info);
}
