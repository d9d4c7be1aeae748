#include "process/run.h"

#include "fs/hostfs/bulk.h"
#include "kernel/barrier.h"
#include "kernel/lend.h"
#include "kernel/signal.h"
#include "kernel/upcalls.h"
#include "kernel/wait.h"
#include "mm/follow.h"
#include "mm/hot_sites.h"
#include "mm/vdso.h"
#include "platform/registers.h"
#include "vfs/window.h"

#include <sys/syscall.h>

/* Reading the clock takes under a hundred, but starts again whenever the host's tick comes between.
 */
enum {
	VDSO_STEPS_MAX = 2000
};

static void serve_call(struct task *task)
{
	task->call = *thread_call(task->thread);
	task->in_call = true;
	if (task->mm->awaits_patches)
		mm_patch_when_due(task);
	if (!thread_call_is_carried(task->thread))
		hot_sites_note_call(task);

	long result = task->killed ? -EINTR : upcalls.serve_call(task);
	errands_await();
	task->in_call = false;
	task->real_timeout.deadline = 0;
	thread_set_result(task->thread, result);

	/* What sigreturn gives back is the guest's own register, whatever it looks like. */
	task->may_restart = result_is_restart(result) && task->call.number != SYS_rt_sigreturn;
	if (task->may_restart) {
		task->attention = true;
		return;
	}
	task->restart_deadline = 0;
	if (result == -EINTR && task->signals.has_saved_mask)
		task->attention = true;
	else
		signal_restore_mask(task);
}

/* A fault, or a signal that someone on the host sent to the guest's process. */
static void take_host_signal(struct task *task)
{
	const siginfo_t *host = thread_signal(task->thread);
	siginfo_t info = { .si_signo = host->si_signo, .si_code = host->si_code };

	info.si_addr = host->si_addr;
	if (host->si_code > 0)
		signal_force(task, &info);
	else
		signal_send_from_outside(task->process, host->si_signo);
}

static void task_recall_loans(struct task *task)
{
	lend_recall(task);
	window_recall(task);
}

static enum thread_event run_guest(struct task *task)
{
	task->in_guest = true;
	lend_to_guest(task);

	enum thread_event event = thread_run(task->thread);
	task->in_guest = false;
	task_recall_loans(task);
	barrier_pass(task);
	return event;
}

static bool is_within(struct task *task, const struct mm_region *region)
{
	uint64_t ip = regs_ip(thread_regs(task->thread));

	return ip >= region->start && ip < region->end;
}

/* Returns whether it may take another. A call is left for later: what follows it reads no data. */
static bool take_step(struct task *task)
{
	enum thread_event event = run_guest(task);

	if (event == THREAD_CALLED)
		regs_restart_call(thread_regs(task->thread));
	if (event != THREAD_SIGNALLED)
		return event == THREAD_INTERRUPTED;

	const siginfo_t *info = thread_signal(task->thread);
	if (info->si_signo == SIGTRAP && info->si_code > 0)
		return true;
	take_host_signal(task);
	return false;
}

void task_leave_vdso(struct task *task)
{
	const struct user_regs_struct *regs = thread_regs(task->thread);
	struct mm_region region;

	if (task->tracee || regs_call_number(regs) >= 0 ||
	    mm_find_region(task, regs_ip(regs), &region) < 0 || !region_is_vdso(&region))
		return;
	thread_set_stepping(task->thread, true);
	for (int step = 0; step < VDSO_STEPS_MAX && !task->killed && is_within(task, &region);
	     step++)
		if (!take_step(task))
			break;
	thread_set_stepping(task->thread, false);
}

void task_run(void *argument)
{
	struct task *task = argument;

	fiber_set_local(task);
	while (!task->killed) {
		if (task->attention) {
			signal_deliver(task);
			continue;
		}
		if (mm_is_behind(task->mm)) {
			mm_follow_copies(task);
			continue;
		}

		enum thread_event event = run_guest(task);
		if (event == THREAD_DIED)
			process_terminate(task->process, SIGKILL);
		if (event == THREAD_CALLED && !task->killed) {
			serve_call(task);
			continue;
		}
		if (event == THREAD_SIGNALLED)
			take_host_signal(task);
		/* It may have been taken out of a futex wait in the direct lane. */
		task->may_restart = true;
		task->attention = true;
	}
	task_recall_loans(task);
	task_exit(task);
}
