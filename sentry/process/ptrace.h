/* ptrace between guests.
 *
 * A traced task stops itself: its own fiber calls the hooks below, reports to the tracer and waits
 * to be resumed. The tracer only ever edits a stopped task's `struct tracee`. Call the hooks only
 * for a task whose `tracee` is set; they suspend unless they say otherwise. */
#pragma once

#include "kernel/task.h"

/* ptrace(2). */
SUSPENDS long ptrace_request(struct task *task, long request, pid_t pid, uint64_t address,
			     uint64_t data);

/* Before task->call is judged and run; the tracer may change it. If this returns false, the call
 * must not run, and *result is its result. */
SUSPENDS bool ptrace_call_enters(struct task *task, long *result);

/* The same for SECCOMP_RET_TRACE. */
SUSPENDS bool ptrace_filter_stop(struct task *task, uint32_t data, long *result);

/* After the call, and before a restart code is acted on. Returns the result to use. */
SUSPENDS long ptrace_call_leaves(struct task *task, long result);

/* A signal other than SIGKILL has been dequeued. Returns the one to deliver, which is not blocked,
 * having updated *info; or 0. A traced task must be sent even the signals that it ignores. */
SUSPENDS int ptrace_signal(struct task *task, siginfo_t *info);

/* In place of waiting out a job-control stop. Returns true when the tracer has resumed the task,
 * which then runs although its process is stopped; false if it is no longer traced. */
SUSPENDS bool ptrace_group_stop(struct task *task, int signo);

/* At the start of each pass through signal delivery: honours PTRACE_INTERRUPT. */
SUSPENDS void ptrace_check_interrupt(struct task *task);

/* For clone(), before the child first runs: traces it too, if the tracer asked for that. Returns
 * the event to pass to ptrace_event() in the parent, with the child's id, or 0. */
int ptrace_clone(struct task *parent, struct task *child, uint64_t flags, int exit_signal);

/* Stops for a PTRACE_EVENT_*, if the tracer asked for it: EXEC with the old thread id once the new
 * registers are in place, VFORK_DONE, EXIT with the status. Returns whether it did. */
SUSPENDS bool ptrace_event(struct task *task, int event, uint64_t message);

/* For wait4() and waitid(): looks for a report from a tracee of the caller's process.
 * `wanted` chooses among tasks, by id or group alone. Returns 1 and fills in *info as waitid()
 * does, with the whole stop code in si_status; 0 if a chosen tracee may report later; or -ECHILD if
 * there is none. Waiters are woken on process->child_changed. */
int ptrace_wait(struct task *task, bool (*wanted)(const struct task *tracee, void *context),
		void *context, bool consume, siginfo_t *info);

/* Whether the tracer lacks the privilege to follow the task into a set-id program. */
bool ptrace_restrains(const struct task *task);

/* Takes any dying task: reports its death to its tracer, and lets its own tracees go. */
void ptrace_exit(struct task *task);
