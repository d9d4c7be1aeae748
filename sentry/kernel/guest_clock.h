/* The clocks that a guest can name. Wall clocks are the host's, as the vDSO shows them; CPU clocks
 * belong to a guest process or task. */
#pragma once

#include <sys/time.h>

#include "kernel/task.h"

/* The low bits of a CPU clock's id, in Linux's encoding. */
enum cpu_clock_measure {
	CPU_CLOCK_SAMPLED, /* user and system time, by the tick */
	CPU_CLOCK_USER,
	CPU_CLOCK_EXACT,
};

#define CPU_CLOCK_MEASURE_MASK 3
#define CPU_CLOCK_OF_THREAD 4
#define CPU_CLOCK_PID_SHIFT 3

static inline clockid_t cpu_clock_id(pid_t pid, enum cpu_clock_measure measure)
{
	return (clockid_t)(~(unsigned)pid << CPU_CLOCK_PID_SHIFT | measure);
}

struct guest_clock {
	clockid_t id; /* as the guest gave it */
	struct pid *owner; /* of a CPU clock, else NULL. Borrowed: take a reference to keep it. */
	bool of_thread;
	bool user_only;
};

/* Returns 0 or -EINVAL. */
int guest_clock_find(const struct task *task, clockid_t id, struct guest_clock *clock);

/* Returns 0 if sleeps and timers may use it, or -EOPNOTSUPP. */
int guest_clock_check_waitable(const struct guest_clock *clock);

/* Nanoseconds, or -ESRCH if the owner has gone. */
int64_t guest_clock_read(const struct guest_clock *clock);

/* A reading of clock_now() at which to look again whether the clock has reached `target`. It is
 * exact for a wall clock until `clock_stepped`, and early or slightly late for a CPU clock. */
int64_t guest_clock_deadline(const struct guest_clock *clock, int64_t target);

/* The same for a wall clock. */
int64_t wall_clock_deadline(clockid_t id, int64_t target);

/* The deadline for an absolute struct timespec on a wall clock; NO_DEADLINE if `from` is NULL.
 * Until the call ends, task_sleep() makes one on CLOCK_REALTIME follow the steps of that clock.
 * Returns 0, -EFAULT or -EINVAL. */
int copy_deadline_from_guest(struct task *task, int64_t *deadline, uaddr_t from, clockid_t id);

static inline struct timeval timeval_from_ns(int64_t ns)
{
	return (struct timeval){ ns / NS_PER_SECOND, ns % NS_PER_SECOND / NS_PER_US };
}

/* Saturates at NO_DEADLINE. Negative if `time` is out of range. */
static inline int64_t ns_from_timeval(struct timeval time)
{
	if (time.tv_sec < 0 || time.tv_usec < 0 || time.tv_usec >= NS_PER_SECOND / NS_PER_US)
		return -EINVAL;
	return ns_from_timespec((struct timespec){ time.tv_sec, time.tv_usec * NS_PER_US });
}
