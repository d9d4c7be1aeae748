/* What the platform's files share.
 *
 * A thread that needs the sentry is held in one of three ways: in a ptrace stop, waiting for the
 * reply to a notification, or spinning on its mailbox. Only a stop gives the registers, so
 * thread_regs() turns the other two into one.
 *
 * One rule makes interrupts exact: from PTRACE_INTERRUPT until the stop, no call is taken from
 * that thread. So at a stop the sentry always knows whether the call under it has begun. */
#pragma once

#include "base/hash.h"
#include "base/mutex.h"
#include "base/timer.h"
#include "platform/platform.h"
#include "platform/stub.h"

#include <sched.h>

/* The host's restart codes, which a tracer sees in rax. */
enum {
	HOST_ERESTARTSYS = 512,
	HOST_ERESTARTNOINTR,
	HOST_ERESTARTNOHAND
};
enum {
	HOST_ERESTART_RESTARTBLOCK = 516,
};

/* An address space. Its one script page serves one thread at a time. */
struct host_space {
	unsigned references;
	struct mutex script;
	struct mailbox *mailboxes[STUB_MAILBOXES]; /* the sentry's views of those that it has */
	uint64_t taken; /* a bit for each place that a thread holds */
	unsigned savings; /* towards a mailbox, from the calls made without one */
};

struct host_process {
	unsigned references; /* its threads */
	pid_t pid;
	struct host_space *space;
	uint64_t loans[STUB_LOAN_FDS]; /* the names of what the slots hold */
	bool killed; /* by the sentry */
	bool lost; /* killed by the host first */
	bool reaped; /* its pid may be another's now */
	int status;
	struct rusage usage;
	struct waitq ended;
};

struct thread {
	struct hash_link link; /* by tid, until it is dead */
	struct list trace_link; /* among the recently resumed, or the unclaimed */
	pid_t tid;
	struct host_process *process; /* NULL until thread_clone() claims it */
	struct fiber *owner; /* set while that fiber waits for news of it */
	bool dead;
	bool lingers; /* dead, but held in its last stop until it is abandoned */
	struct timer exit_deadline;
	bool abandoned; /* nobody owns it: free it when it dies */

	bool has_status; /* a stop that the owner has not looked at */
	int status;
	bool stopped; /* one that it has: `regs` is valid */
	bool inside_host_call; /* stopped at an event, so that the host has yet to set rax */
	struct user_regs_struct regs;
	bool interrupt_wanted, interrupt_sent;
	bool running; /* in guest code, as far as the sentry knows */
	bool watched, stepping;
	bool is_rescheduled; /* its policy or its nice value may not be the first ones */
	bool is_reused;
	cpu_set_t cpus;
	bool has_signal;
	siginfo_t signal;

	bool in_call; /* taken, and not answered */
	bool in_stub; /* and carried by the stub, which can run a script without a stop */
	bool in_mailbox; /* and posted there */
	struct call call;
	long result;
	bool has_notification;
	uint64_t notification;
	struct list held_link;

	bool scripting;
	uint64_t new_mailbox; /* for the script to give it */
	const struct host_loan *loans; /* of the script that is running */
	int loan_fds[HOST_SLOTS]; /* where each of them goes */

	struct mailbox *mailbox; /* the sentry's view */
	struct window {
		uint64_t address, size;
	} input, output; /* what it carries of this call's buffers; checked copies */
	size_t output_used;
	unsigned mailbox_place;
	struct list listen_link;
	unsigned told_spins; /* what its mailbox says */
	int told_cpu;
	bool had_mailbox_offer;
};

extern struct lanes {
	bool notify, mailbox, trace_direct, restored;
	int listener; /* -1 on the ptrace platform */
	int child_signals;
	int program; /* the stub's file */
	int loan_sender, loan_receiver; /* the ptrace platform's socket */
	int procfs;
	cpu_set_t cpus;
	unsigned cpu_count;
	unsigned running; /* threads */
	bool spinning; /* the sentry is */
	struct thread *zygote;
} lanes;

static inline void thread_wake_owner(struct thread *thread)
{
	if (thread->owner)
		fiber_wake(thread->owner);
}

/* Suspends until there is news of the thread. */
static inline void thread_await(struct thread *thread)
{
	thread->owner = fiber_current();
	fiber_suspend();
	thread->owner = NULL;
}

/* host_thread.c: the records. */
struct host_space *host_space_new(void);
void host_space_put(struct host_space *space);
struct host_process *host_process_new(pid_t pid, struct host_space *space);
void host_process_put(struct host_process *process);
struct thread *thread_new(pid_t tid);
struct thread *thread_find(pid_t tid);
void thread_rename(struct thread *thread, pid_t tid);
size_t thread_count(void);
/* Marks it dead, and wakes its owner. */
void thread_mark_dead(struct thread *thread);
/* The same once the host has reaped it; frees it if it is abandoned. */
void thread_bury(struct thread *thread);
void thread_abandon(struct thread *thread);

/* lineage.c: has a stopped thread that is not its process's leader exit. */
void thread_dismiss(struct thread *thread);

/* spare.c. The first returns whether it has taken a stopped thread, which is to be abandoned. */
bool spare_keep(struct thread *thread);
/* A stopped sibling for the parent, with its floating-point state; or NULL. */
SUSPENDS struct thread *spare_take(struct thread *parent);
void spares_dismiss(void);

/* trace.c: ptrace, and the collection of its stops. */
#define TRACE_OPTIONS                                                                        \
	(PTRACE_O_EXITKILL | PTRACE_O_TRACEFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | \
	 PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD)

enum stop_kind {
	STOP_INTERRUPT,
	STOP_SIGNAL,
	STOP_SYSCALL,
	STOP_EVENT
};

enum stop_kind trace_stop_kind(int status);
int trace_event(int status);
/* Whether a thread that had stopped is still in that stop, and has not been killed. */
bool trace_is_held(pid_t tid);
/* The thread id that came with the event at which it stopped, or 0 if it has been killed since. */
pid_t trace_event_tid(pid_t tid);
/* For a thread that the sentry is about to end: spares it the stop on its way out. */
void trace_skip_exit_stop(const struct thread *thread);
void trace_collect(void);
/* Hints of which threads may, and which must, stop or die next. */
void trace_note_resumed(struct thread *thread);
void trace_expect(struct thread *thread);
void trace_expect_child(struct thread *child);
/* Suspends until the thread stops, and returns the status or -ESRCH. */
SUSPENDS int trace_await_stop(struct thread *thread);
void trace_send_interrupt(struct thread *thread);
void trace_continue(struct thread *thread, int request);
/* Loads the registers and continues. */
void trace_resume(struct thread *thread, const struct user_regs_struct *regs, int request);
/* Between these two, a stop of an unknown thread is taken for a new child's. */
void trace_begin_clone(void);
void trace_end_clone(void);

/* unwind.c: after a stop, makes `regs` those of the guest's own code. */
void unwind_stop(struct thread *thread);
void unwind_trapped_call(struct thread *thread);

/* notify.c */
void notify_init(void);
void notify_receive(void);
void notify_reply(struct thread *thread, long result);
void notify_forget(struct thread *thread);
/* Whether a reply wakes the guest on the sentry's own CPU. */
void notify_set_synchronous(bool synchronous);

/* mailbox.c */
SUSPENDS void mailbox_consider(struct thread *thread);
/* Gives a new thread a mailbox that another has left, if there is one. */
void mailbox_inherit(struct thread *thread);
/* Both take the mailbox away. Only the first, which is for the thread's owner, passes it on. */
void mailbox_release(struct thread *thread);
void mailbox_detach(struct thread *thread);
void mailboxes_free(struct host_space *space);
uint64_t mailbox_address(const struct thread *thread);
/* Whether a call, or the report of a script, is posted and may be taken; and taking it if so. */
bool mailbox_is_due(const struct thread *thread);
bool mailbox_take(struct thread *thread);
void mailbox_answer(struct thread *thread, long result);
/* Does what the stub would have done with the output, and carries no more of this call. */
void mailbox_flush(struct thread *thread);

/* spin.c: how the loop waits. */
void spin_wait(int64_t deadline);
void spin_note_ring(void);
/* Takes what is due in the mailboxes that it listens to, the earliest first; returns how many. */
unsigned spin_take_posted(void);
/* Starts and stops looking into the thread's mailbox, if it has one, without being rung. */
void spin_listen(struct thread *thread);
void spin_forget(struct thread *thread);

/* steer.c: notify_reply(), on the CPU where the thread will get on best. */
void steer_reply(struct thread *thread, long result);

/* thread.c */
void thread_take_call(struct thread *thread, bool in_stub);
void thread_answer(struct thread *thread, long result);

/* inject.c. Makes one host call from a stop, and suspends until the next: returns its status.
 * `regs` keeps the guest's. */
SUSPENDS int inject_call(struct thread *thread, const struct host_call *call);
/* Only starts it, in a thread that is stopped. */
void inject_start(struct thread *thread, const struct host_call *call);
int host_copy(struct thread *thread, bool write, void *local, uint64_t remote, size_t size);
