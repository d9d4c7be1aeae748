/* Running a thread until it needs the sentry, whichever lane it then comes by. */
#include "platform/lanes.h"

#include <errno.h>
#include <linux/audit.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#ifndef SYS_SECCOMP
#define SYS_SECCOMP 1
#endif

const struct call *thread_call(const struct thread *thread)
{
	return &thread->call;
}

bool thread_call_is_carried(const struct thread *thread)
{
	return thread->in_stub;
}

const siginfo_t *thread_signal(const struct thread *thread)
{
	return &thread->signal;
}

void thread_set_result(struct thread *thread, long result)
{
	thread->result = result;
	thread->regs.rax = result;
}

void thread_set_stepping(struct thread *thread, bool stepping)
{
	thread->stepping = stepping;
}

void thread_set_watched(struct thread *thread)
{
	thread->watched = true;
}

void thread_interrupt(struct thread *thread)
{
	thread->interrupt_wanted = true;
	if (thread->running)
		trace_send_interrupt(thread);
}

static void stop_running(struct thread *thread)
{
	lanes.running -= thread->running;
	thread->running = false;
}

/* The lane has filled in thread->call. */
void thread_take_call(struct thread *thread, bool in_stub)
{
	thread->in_call = true;
	thread->in_stub = in_stub;
	thread->in_mailbox = false;
	stop_running(thread);
	thread->result = -ENOSYS;
	thread->input.size = 0;
	thread->output.size = 0;
	thread->output_used = 0;
	thread_wake_owner(thread);
}

void thread_answer(struct thread *thread, long result)
{
	thread->result = result;
	if (thread->mailbox)
		mailbox_answer(thread, result);
	if (thread->has_notification)
		steer_reply(thread, result);
}

static void take_trapped_call(struct thread *thread, int number, uint32_t arch)
{
	const struct user_regs_struct *regs = &thread->regs;

	thread->call = (struct call){
		.number = number,
		.args = { regs->rdi, regs->rsi, regs->rdx, regs->r10, regs->r8, regs->r9 },
		.arch = arch,
	};
	thread_take_call(thread, false);
	unwind_trapped_call(thread);
}

/* PTRACE_INTERRUPT outranks a signal that the thread has just raised, SIGSYS included. The
 * registers belong to that signal, so it must be heard first. */
static bool has_signal_queued(const struct thread *thread)
{
	struct __ptrace_peeksiginfo_args first = { .nr = 1 };
	siginfo_t info;

	return ptrace(PTRACE_PEEKSIGINFO, thread->tid, &first, &info) > 0;
}

static void take_signal_stop(struct thread *thread)
{
	const siginfo_t *info = &thread->signal;
	bool in_stub = thread->regs.rip >= stub_address(stub_enter) &&
		       thread->regs.rip < stub_address(stub_call_end);

	if (ptrace(PTRACE_GETSIGINFO, thread->tid, NULL, &thread->signal) < 0)
		return;
	if (info->si_signo == SIGSYS && info->si_code == SYS_SECCOMP && !thread->in_call) {
		take_trapped_call(thread, info->si_syscall, info->si_arch);
		return;
	}
	/* The stub faults where a syscall instruction would not: on a bad pointer, or with no
	 * stack. */
	thread->has_signal = !in_stub || info->si_code <= 0 ||
			     (info->si_signo != SIGSEGV && info->si_signo != SIGBUS);
	unwind_stop(thread);
}

static void take_syscall_stop(struct thread *thread)
{
	struct __ptrace_syscall_info info;

	if (ptrace(PTRACE_GET_SYSCALL_INFO, thread->tid, sizeof(info), &info) > 0)
		take_trapped_call(thread, (int)info.entry.nr, info.arch);
}

static void kill_with_child(struct thread *thread, int status)
{
	pid_t child = trace_event(status) == PTRACE_EVENT_FORK ? trace_event_tid(thread->tid) : 0;

	if (child)
		kill(child, SIGKILL);
	thread_kill(thread);
}

/* Suspends until the thread is stopped with the guest's registers at hand, or dead. */
static void take_stop(struct thread *thread)
{
	int status = trace_await_stop(thread);

	while (status >= 0 && trace_stop_kind(status) == STOP_INTERRUPT &&
	       has_signal_queued(thread)) {
		trace_continue(thread, PTRACE_CONT);
		status = trace_await_stop(thread);
	}
	thread->stopped = true;
	if (status < 0 || ptrace(PTRACE_GETREGS, thread->tid, NULL, &thread->regs) < 0)
		return;

	switch (trace_stop_kind(status)) {
	case STOP_INTERRUPT:
		unwind_stop(thread);
		break;
	case STOP_SIGNAL:
		take_signal_stop(thread);
		break;
	case STOP_SYSCALL:
		take_syscall_stop(thread);
		break;
	case STOP_EVENT: /* The guest has used the stub to clone, exec or borrow on its own. */
		kill_with_child(thread, status);
		break;
	}
}

struct user_regs_struct *thread_regs(struct thread *thread)
{
	if (!thread->stopped) {
		trace_send_interrupt(thread);
		take_stop(thread);
	}
	return &thread->regs;
}

static void resume_from_stop(struct thread *thread)
{
	struct user_regs_struct regs = thread->regs;
	int request = thread->watched ? PTRACE_SYSEMU : PTRACE_CONT;

	if (thread->stepping)
		request = PTRACE_SYSEMU_SINGLESTEP;
	if (thread->mailbox && !regs.gs_base && request == PTRACE_CONT)
		regs.gs_base = mailbox_address(thread);
	thread->stopped = false;
	spin_listen(thread);
	trace_resume(thread, &regs, request);
}

/* A call is one step too, though the host never ran it. */
static void finish_step(struct thread *thread)
{
	thread->signal = (siginfo_t){ .si_signo = SIGTRAP, .si_code = TRAP_BRKPT };
	thread->has_signal = true;
	thread->in_call = false;
}

static void run_guest(struct thread *thread)
{
	thread->in_call = false;
	if (thread->stopped)
		resume_from_stop(thread);
	else
		thread_answer(thread, thread->result);

	trace_note_resumed(thread);
	thread->running = true;
	lanes.running++;
	while (!thread->in_call && !thread->has_status && !thread->dead)
		thread_await(thread);
	stop_running(thread);
	if (!thread->in_call)
		take_stop(thread);
}

enum thread_event thread_run(struct thread *thread)
{
	mailbox_consider(thread);
	if (thread->interrupt_sent || thread->has_status || thread->watched || thread->stepping)
		thread_regs(thread);
	if (thread->stepping && thread->in_call && !thread->has_signal)
		finish_step(thread);

	bool ran = !thread->interrupt_wanted && !thread->has_signal && !thread->dead;
	if (ran)
		run_guest(thread);
	thread->interrupt_wanted = false;

	if (thread->dead)
		return THREAD_DIED;
	if (ran && thread->in_call)
		return THREAD_CALLED;
	if (!thread->has_signal)
		return THREAD_INTERRUPTED;
	thread->has_signal = false;
	return THREAD_SIGNALLED;
}
