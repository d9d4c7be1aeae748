/* The ptrace lane's plumbing: stopping threads, collecting their stops, letting them go.
 *
 * SIGCHLD says that something stopped, but several may merge into one, and wait4(-1) takes time in
 * proportion to the number of tracees. So with many tracees, only the signal's sender, those
 * that must stop and those resumed last are asked at once. A full sweep follows a moment later.
 *
 * A thread that the host kills stops once more, on its way out, and is held there until its owner
 * has let go of everything. This is for the memory limit, where the host picks no further victim
 * while one has yet to leave. One that left early might free nothing: a copy to or from its memory
 * keeps that alive, and its files and buffers are the sentry's. The host would then kill
 * bystanders. If the sentry needs memory meanwhile, the warden takes the victim's. */
#include "base/timer.h"
#include "platform/lanes.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	FEW_THREADS = 48,
	LIKELY_THREADS = 4,
	SYSCALL_STOP = SIGTRAP | 0x80
};

#define SWEEP_DELAY_PER_THREAD (4 * NS_PER_US)

static struct list resumed = LIST_INIT(resumed); /* the latest first */
static struct list awaited = LIST_INIT(awaited); /* bound to stop or die; the earliest first */
static struct list unclaimed = LIST_INIT(unclaimed);
static unsigned clones_in_flight;
static struct timer sweep_timer;
static void (*loss_watcher)(pid_t host_pid);

void platform_watch_losses(void (*lost)(pid_t host_pid))
{
	loss_watcher = lost;
}

int trace_event(int status)
{
	return status >> 16;
}

enum stop_kind trace_stop_kind(int status)
{
	if (trace_event(status))
		return trace_event(status) == PTRACE_EVENT_STOP ? STOP_INTERRUPT : STOP_EVENT;
	return WSTOPSIG(status) == SYSCALL_STOP ? STOP_SYSCALL : STOP_SIGNAL;
}

bool trace_is_held(pid_t tid)
{
	siginfo_t info;

	return ptrace(PTRACE_GETSIGINFO, tid, NULL, &info) == 0 &&
	       info.si_code != (SIGTRAP | PTRACE_EVENT_EXIT << 8);
}

/* The last stop has a message too, so the check comes after. */
pid_t trace_event_tid(pid_t tid)
{
	unsigned long message;

	return ptrace(PTRACE_GETEVENTMSG, tid, NULL, &message) == 0 && trace_is_held(tid)
		       ? (pid_t)message
		       : 0;
}

void trace_skip_exit_stop(const struct thread *thread)
{
	if (thread->stopped && !thread->dead)
		ptrace(PTRACE_SETOPTIONS, thread->tid, NULL, TRACE_OPTIONS);
}

static void kill_unclaimed(void)
{
	list_for_each_safe(struct thread, thread, &unclaimed, trace_link) {
		list_remove(&thread->trace_link);
		if (!thread->process) {
			thread->abandoned = true;
			thread_kill(thread);
		}
	}
}

void trace_begin_clone(void)
{
	clones_in_flight++;
}

void trace_end_clone(void)
{
	if (--clones_in_flight == 0)
		kill_unclaimed();
}

/* A child can stop before its parent says that it was born. */
static void note_stranger(pid_t tid, int status)
{
	struct thread *thread = clones_in_flight ? thread_new(tid) : NULL;

	if (!thread) {
		kill(tid, SIGKILL);
		return;
	}
	thread->status = status;
	thread->has_status = true;
	list_append(&unclaimed, &thread->trace_link);
}

static void note_loss(struct host_process *process)
{
	if (process->killed || process->lost)
		return;
	process->lost = true;
	if (loss_watcher)
		loss_watcher(process->pid);
}

/* `thread` is NULL for a stranger. */
static void note_last_stop(pid_t tid, struct thread *thread)
{
	if (!thread || !thread->process || thread->abandoned || thread->process->killed) {
		ptrace(PTRACE_CONT, tid, NULL, NULL);
		return;
	}
	thread->lingers = true;
	thread_mark_dead(thread);
	note_loss(thread->process);
}

static void note_death(struct thread *thread, int status, const struct rusage *usage)
{
	struct host_process *process = thread->process;

	if (!process) {
		thread->abandoned = true;
	} else if (thread->tid == process->pid) {
		process->reaped = true;
		process->status = status;
		process->usage = *usage;
		waitq_wake(&process->ended, WAIT_ANY);
		note_loss(process);
	}
	thread_bury(thread);
}

/* A thread that execs takes over its leader's id, and the leader vanishes unreported. */
static struct thread *note_exec(struct thread *leader)
{
	pid_t tid = leader->tid;
	struct thread *thread = thread_find(trace_event_tid(tid));

	if (!thread || thread == leader)
		return leader;
	thread_bury(leader);
	thread_rename(thread, tid);
	return thread;
}

static void note_stop(struct thread *thread, int status)
{
	if (trace_event(status) == PTRACE_EVENT_EXEC)
		thread = note_exec(thread);
	list_remove(&thread->trace_link);
	notify_forget(thread);
	if (thread->abandoned && trace_stop_kind(status) == STOP_INTERRUPT) {
		trace_continue(thread, PTRACE_CONT);
	} else if (thread->abandoned) {
		thread_kill(thread); /* It was told to exit, and did something else. */
	} else {
		thread->status = status;
		thread->has_status = true;
		thread_wake_owner(thread);
	}
}

static bool collect_one(pid_t which)
{
	struct rusage usage;
	int status;
	pid_t tid = wait4(which, &status, WNOHANG | __WALL, &usage);

	if (tid <= 0)
		return false;

	struct thread *thread = thread_find(tid);
	if (WIFSTOPPED(status) && trace_event(status) == PTRACE_EVENT_EXIT)
		note_last_stop(tid, thread);
	else if (!thread && WIFSTOPPED(status))
		note_stranger(tid, status);
	else if (WIFSTOPPED(status))
		note_stop(thread, status);
	else if (thread)
		note_death(thread, status, &usage);
	return true;
}

static void sweep(UNUSED struct timer *timer)
{
	while (collect_one(-1))
		;
}

/* Asks the first few of the list, and goes on for as long as any of them has news. */
static void collect_from(const struct list *threads)
{
	for (bool found = true; found;) {
		pid_t likely[LIKELY_THREADS];
		size_t count = 0;

		list_for_each(struct thread, thread, threads, trace_link) {
			likely[count++] = thread->tid;
			if (count == LIKELY_THREADS)
				break;
		}
		for (found = false; count;)
			found |= collect_one(likely[--count]);
	}
}

void trace_collect(void)
{
	struct signalfd_siginfo signal;

	if (read(lanes.child_signals, &signal, sizeof(signal)) != sizeof(signal))
		return;
	if (thread_count() <= FEW_THREADS) {
		sweep(NULL);
		return;
	}
	collect_one((pid_t)signal.ssi_pid);
	collect_from(&awaited);
	collect_from(&resumed);
	if (!sweep_timer.armed)
		timer_arm(&sweep_timer, clock_now() + thread_count() * SWEEP_DELAY_PER_THREAD,
			  sweep);
}

int trace_await_stop(struct thread *thread)
{
	while (!thread->has_status && !thread->dead)
		thread_await(thread);
	if (thread->dead)
		return -ESRCH;
	thread->has_status = false;
	thread->interrupt_sent = false;
	return thread->status;
}

void trace_note_resumed(struct thread *thread)
{
	list_remove(&thread->trace_link);
	if (!thread->dead)
		list_prepend(&resumed, &thread->trace_link);
}

void trace_expect(struct thread *thread)
{
	if (thread->dead)
		return;
	list_remove(&thread->trace_link);
	list_append(&awaited, &thread->trace_link);
}

void trace_expect_child(struct thread *child)
{
	trace_expect(child);
	if (!child->has_status)
		collect_one(child->tid); /* Its signal may have merged with its parent's. */
}

void trace_send_interrupt(struct thread *thread)
{
	if (thread->dead || thread->stopped || thread->has_status || thread->interrupt_sent)
		return;
	thread->interrupt_sent = true;
	trace_expect(thread);
	ptrace(PTRACE_INTERRUPT, thread->tid, NULL, NULL);
	/* A notification that has been received waits for its reply through any signal. */
	if (thread->has_notification)
		notify_reply(thread, -HOST_ERESTARTSYS);
}

void trace_continue(struct thread *thread, int request)
{
	if (thread->dead)
		return;
	trace_note_resumed(thread);
	ptrace(request, thread->tid, NULL, NULL);
}

void trace_resume(struct thread *thread, const struct user_regs_struct *regs, int request)
{
	struct user_regs_struct loaded = *regs;

	if (thread->dead)
		return;
	loaded.orig_rax = -1; /* The host is never to restart a call. */
	if (thread->inside_host_call) {
		loaded.r11 = regs->rax;
		loaded.rcx = regs->rip;
		loaded.rip = stub_address(stub_fix_result);
	}
	thread->inside_host_call = false;
	/* The host refuses bad selectors and bases, having set only some of the registers. */
	if (ptrace(PTRACE_SETREGS, thread->tid, NULL, &loaded) < 0 && errno != ESRCH)
		thread_kill(thread);
	trace_continue(thread, request);
}
