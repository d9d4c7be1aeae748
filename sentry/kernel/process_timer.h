/* A process's timers: the three of setitimer(), those of timer_create(), and the one that enforces
 * RLIMIT_CPU. All are the same object, which watches a clock and sends a signal. */
#pragma once

#include "kernel/guest_clock.h"

/* Nanoseconds. A `value` of 0 means disarmed. */
struct timer_setting {
	int64_t value, interval;
};

/* Whom a timer tells, and how. */
struct timer_notice {
	int notify; /* SIGEV_* */
	int signo;
	union sigval value;
	struct pid *thread; /* for SIGEV_THREAD_ID */
};

struct process_timer;
struct snapshot;

/* `which` is ITIMER_REAL, ITIMER_VIRTUAL or ITIMER_PROF. Setting returns 0 or -ENOMEM. */
struct timer_setting itimer_get(struct process *process, int which);
int itimer_set(struct process *process, int which, struct timer_setting setting);

/* Returns the new timer's id, or -EAGAIN. With `notice` NULL it sends SIGALRM, bearing its id. */
int posix_timer_create(struct process *process, const struct guest_clock *clock,
		       const struct timer_notice *notice);

/* Borrowed, or NULL. */
struct process_timer *posix_timer_find(const struct process *process, int id);

struct timer_setting posix_timer_get(struct process_timer *timer);
/* Returns 0, or -ESRCH if its clock has gone. */
int posix_timer_set(struct process_timer *timer, struct timer_setting setting, bool absolute);
int posix_timer_overrun(const struct process_timer *timer);
/* Its signal goes with it, if that is pending. */
void posix_timer_delete(struct process_timer *timer);

/* Call when RLIMIT_CPU has been set or inherited. Returns 0 or -ENOMEM. */
int cpu_limit_watch(struct process *process);

/* execve() deletes the POSIX timers and keeps the rest. */
void process_timers_exec(struct process *process);
void process_timers_free(struct process *process);

void process_timers_snapshot(struct snapshot *snapshot, struct process *process);

/* For each SI_TIMER signal as it is taken: adds the overruns to `info`. */
void posix_timer_signal_taken(struct process *process, siginfo_t *info);
