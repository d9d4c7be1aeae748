/* Reading clocks, and sleeping. Most readings never get here: the vDSO answers them. */
#include "syscall/handlers.h"

#include <sys/timex.h>

#include "kernel/clock_step.h"
#include "kernel/guest_clock.h"
#include "kernel/uaccess.h"
#include "kernel/wait.h"

/* What Linux reports of a clock that nothing disciplines. */
#define NTP_ERROR_MAX 16000000
#define NTP_TIME_CONSTANT 2
#define NTP_TOLERANCE (500 << 16)
#define NTP_TICK_US 10000

long sys_time(struct task *task, uaddr_t seconds)
{
	time_t now = clock_read(CLOCK_REALTIME_COARSE) / NS_PER_SECOND;

	if (seconds.value && copy_to_guest(task, seconds, &now, sizeof(now)) < 0)
		return -EFAULT;
	return now;
}

long sys_gettimeofday(struct task *task, uaddr_t time, uaddr_t zone)
{
	const struct timeval now = timeval_from_ns(clock_read(CLOCK_REALTIME));
	const struct timezone utc = { 0 };

	if (time.value && copy_to_guest(task, time, &now, sizeof(now)) < 0)
		return -EFAULT;
	return zone.value ? copy_to_guest(task, zone, &utc, sizeof(utc)) : 0;
}

long sys_clock_gettime(struct task *task, int id, uaddr_t time)
{
	struct guest_clock clock;

	if (guest_clock_find(task, id, &clock) < 0)
		return -EINVAL;
	return copy_timespec_to_guest(task, time, guest_clock_read(&clock));
}

long sys_clock_getres(struct task *task, int id, uaddr_t resolution)
{
	struct timespec step = { .tv_nsec = 1 };
	struct guest_clock clock;

	if (guest_clock_find(task, id, &clock) < 0)
		return -EINVAL;
	if (id == CLOCK_REALTIME_COARSE || id == CLOCK_MONOTONIC_COARSE)
		clock_getres(id, &step); /* from the vDSO, whatever the clock source */
	return resolution.value ? copy_to_guest(task, resolution, &step, sizeof(step)) : 0;
}

long sys_settimeofday(struct task *task, uaddr_t time, uaddr_t zone)
{
	struct timeval wanted = { 0 };
	struct timezone offset;

	if ((time.value && copy_from_guest(task, &wanted, time, sizeof(wanted)) < 0) ||
	    (zone.value && copy_from_guest(task, &offset, zone, sizeof(offset)) < 0))
		return -EFAULT;
	return ns_from_timeval(wanted) < 0 ? -EINVAL : -EPERM;
}

long sys_clock_settime(struct task *task, int id, uaddr_t time)
{
	struct guest_clock clock;
	int64_t wanted;

	if (id != CLOCK_REALTIME && (id >= 0 || guest_clock_find(task, id, &clock) < 0))
		return -EINVAL;
	return copy_timespec_from_guest(task, &wanted, time) ?: -EPERM;
}

long sys_clock_adjtime(struct task *task, int id, uaddr_t state)
{
	struct guest_clock clock;
	struct timex request;

	if (copy_from_guest(task, &request, state, sizeof(request)) < 0)
		return -EFAULT;
	if (id != CLOCK_REALTIME)
		return guest_clock_find(task, id, &clock) ?: -EOPNOTSUPP;
	if ((request.modes & ADJ_OFFSET_SINGLESHOT) == (ADJ_OFFSET_SINGLESHOT & ~ADJ_OFFSET))
		return -EINVAL;
	if (request.modes != 0 && request.modes != ADJ_OFFSET_SS_READ)
		return -EPERM;

	const struct timex answer = {
		.modes = request.modes,
		.maxerror = NTP_ERROR_MAX,
		.esterror = NTP_ERROR_MAX,
		.status = STA_UNSYNC,
		.constant = NTP_TIME_CONSTANT,
		.precision = 1,
		.tolerance = NTP_TOLERANCE,
		.time = timeval_from_ns(clock_read(CLOCK_REALTIME)),
		.tick = NTP_TICK_US,
	};
	return copy_to_guest(task, state, &answer, sizeof(answer)) ?: TIME_ERROR;
}

long sys_adjtimex(struct task *task, uaddr_t state)
{
	return sys_clock_adjtime(task, CLOCK_REALTIME, state);
}

/* Returns 0 at the target, or else the time that was left when a signal came. */
static int64_t sleep_until(struct task *task, const struct guest_clock *clock, int64_t target)
{
	AUTO(pid_put) struct pid *owner UNUSED = pid_get(clock->owner);
	bool interrupted = false;

	for (;;) {
		int64_t left = target - MAX(guest_clock_read(clock), 0);

		if (left <= 0 || interrupted)
			return MAX(left, 0);
		interrupted = task_wait(task, &clock_stepped, WAIT_ANY,
					guest_clock_deadline(clock, target)) == -ERESTARTSYS;
	}
}

long sys_clock_nanosleep(struct task *task, int id, int flags, uaddr_t time, uaddr_t left)
{
	bool absolute = flags & TIMER_ABSTIME;
	struct guest_clock clock;
	int64_t target;

	if (id == CLOCK_THREAD_CPUTIME_ID)
		return -EOPNOTSUPP;

	int result = guest_clock_find(task, id, &clock);
	if (result == 0)
		result = guest_clock_check_waitable(&clock);
	if (result == 0)
		result = copy_timespec_from_guest(task, &target, time);
	if (result < 0)
		return result;
	if (clock.of_thread && clock.owner == task->pid)
		return -EINVAL;

	if (!absolute && clock.owner) {
		target = ns_add(guest_clock_read(&clock), target);
	} else if (!absolute) {
		clock.id = CLOCK_MONOTONIC;
		target = task_deadline(task, target);
	}

	int64_t rest = sleep_until(task, &clock, target);
	if (rest == 0)
		return 0;
	if (!absolute && left.value && copy_timespec_to_guest(task, left, rest) < 0)
		return -EFAULT;
	return -ERESTARTNOHAND;
}

long sys_nanosleep(struct task *task, uaddr_t duration, uaddr_t left)
{
	return sys_clock_nanosleep(task, CLOCK_MONOTONIC, 0, duration, left);
}

/* The sentry restarts a call by running it again, so there is never anything to resume. */
long sys_restart_syscall(struct task *task UNUSED)
{
	return -EINTR;
}
