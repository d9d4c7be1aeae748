/* alarm(), interval timers and POSIX timers. */
#include "syscall/handlers.h"

#include "kernel/process_timer.h"
#include "kernel/uaccess.h"

long sys_alarm(struct task *task, unsigned seconds)
{
	int64_t left = itimer_get(task->process, ITIMER_REAL).value;

	itimer_set(task->process, ITIMER_REAL,
		   (struct timer_setting){ .value = seconds * NS_PER_SECOND });

	/* To the nearest second, but a pending alarm must not read as none. */
	return left == 0 ? 0 : MAX(ns_add(left, NS_PER_SECOND / 2) / NS_PER_SECOND, 1);
}

static bool is_itimer(int which)
{
	return which == ITIMER_REAL || which == ITIMER_VIRTUAL || which == ITIMER_PROF;
}

static int put_itimerval(struct task *task, uaddr_t to, struct timer_setting setting)
{
	const struct itimerval value = {
		.it_interval = timeval_from_ns(setting.interval),
		.it_value = timeval_from_ns(setting.value),
	};

	return copy_to_guest(task, to, &value, sizeof(value));
}

long sys_getitimer(struct task *task, int which, uaddr_t value)
{
	if (!is_itimer(which))
		return -EINVAL;
	return put_itimerval(task, value, itimer_get(task->process, which));
}

long sys_setitimer(struct task *task, int which, uaddr_t value, uaddr_t old)
{
	struct itimerval given = { 0 };

	if (value.value && copy_from_guest(task, &given, value, sizeof(given)) < 0)
		return -EFAULT;

	struct timer_setting setting = { ns_from_timeval(given.it_value),
					 ns_from_timeval(given.it_interval) };
	if (setting.value < 0 || setting.interval < 0 || !is_itimer(which))
		return -EINVAL;

	struct timer_setting previous = itimer_get(task->process, which);
	int result = itimer_set(task->process, which, setting);
	return result == 0 && old.value ? put_itimerval(task, old, previous) : result;
}

static int read_notice(struct task *task, uaddr_t from, struct timer_notice *notice)
{
	struct sigevent event;

	if (copy_from_guest(task, &event, from, sizeof(event)) < 0)
		return -EFAULT;
	*notice = (struct timer_notice){ event.sigev_notify, event.sigev_signo, event.sigev_value,
					 NULL };

	if (event.sigev_notify == SIGEV_NONE)
		return 0;
	if (event.sigev_notify == SIGEV_THREAD_ID) {
		const struct task *target = task_find(task, event._sigev_un._tid);

		if (!target || target->process != task->process)
			return -EINVAL;
		notice->thread = target->pid;
	} else if (event.sigev_notify != SIGEV_SIGNAL && event.sigev_notify != SIGEV_THREAD) {
		return -EINVAL;
	}
	return event.sigev_signo > 0 && event.sigev_signo <= SIGNAL_COUNT ? 0 : -EINVAL;
}

long sys_timer_create(struct task *task, int clock_id, uaddr_t event, uaddr_t id)
{
	struct timer_notice notice;
	struct guest_clock clock;

	int result = event.value ? read_notice(task, event, &notice) : 0;
	if (result < 0)
		return result;
	if (clock_id == CLOCK_REALTIME_ALARM || clock_id == CLOCK_BOOTTIME_ALARM)
		return -EOPNOTSUPP;
	result = guest_clock_find(task, clock_id, &clock) ?: guest_clock_check_waitable(&clock);
	if (result < 0)
		return result;

	int made = posix_timer_create(task->process, &clock, event.value ? &notice : NULL);
	if (made < 0)
		return made;
	result = copy_to_guest(task, id, &made, sizeof(made));
	if (result < 0)
		posix_timer_delete(posix_timer_find(task->process, made));
	return result;
}

static int put_itimerspec(struct task *task, uaddr_t to, struct timer_setting setting)
{
	const struct itimerspec value = {
		.it_interval = ns_to_timespec(setting.interval),
		.it_value = ns_to_timespec(setting.value),
	};

	return copy_to_guest(task, to, &value, sizeof(value));
}

long sys_timer_settime(struct task *task, int id, int flags, uaddr_t value, uaddr_t old)
{
	struct process_timer *timer = posix_timer_find(task->process, id);
	uaddr_t first = uaddr_add(value, offsetof(struct itimerspec, it_value));
	struct timer_setting setting;

	if (value.value == 0)
		return -EINVAL;

	int result = copy_timespec_from_guest(task, &setting.interval, value);
	if (result == 0)
		result = copy_timespec_from_guest(task, &setting.value, first);
	if (result < 0 || !timer)
		return result ?: -EINVAL;

	struct timer_setting previous = posix_timer_get(timer);
	result = posix_timer_set(timer, setting, flags & TIMER_ABSTIME);
	return result == 0 && old.value ? put_itimerspec(task, old, previous) : result;
}

long sys_timer_gettime(struct task *task, int id, uaddr_t value)
{
	struct process_timer *timer = posix_timer_find(task->process, id);

	return timer ? put_itimerspec(task, value, posix_timer_get(timer)) : -EINVAL;
}

long sys_timer_getoverrun(struct task *task, int id)
{
	const struct process_timer *timer = posix_timer_find(task->process, id);

	return timer ? posix_timer_overrun(timer) : -EINVAL;
}

long sys_timer_delete(struct task *task, int id)
{
	struct process_timer *timer = posix_timer_find(task->process, id);

	if (!timer)
		return -EINVAL;
	posix_timer_delete(timer);
	return 0;
}
