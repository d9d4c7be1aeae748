#include "process/run.h"

#include "fs/hostfs/bulk.h"
#include "kernel/barrier.h"
#include "kernel/signal.h"
#include "kernel/upcalls.h"
#include "kernel/wait.h"
#include "mm/mm.h"

#include <sys/syscall.h>

static void serve_call(struct task *task)
{
	task->call = *thread_call(task->thread);
	task->in_call = true;
	if (task->mm->awaits_patches)
		mm_patch_when_due(task);

	long result = task->killed ? -EINTR : upcalls.serve_call(task);
	errands_await();
	task->in_call = false;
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

static enum thread_event run_guest(struct task *task)
{
	task->in_guest = true;

	enum thread_event event = thread_run(task->thread);
	task->in_guest = false;
	barrier_pass(task);
	return event;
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
	task_exit(task);
}
