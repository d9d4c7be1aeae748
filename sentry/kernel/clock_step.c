/* The host cancels a timerfd at each step. One that never expires goes on being cancelled without
 * being set again, so the confined sentry only has to read it. */
#include "kernel/clock_step.h"

#include <errno.h>
#include <sys/timerfd.h>

#include "base/auto.h"
#include "base/loop.h"

struct waitq clock_stepped = { LIST_INIT(clock_stepped.waiters) };

static void on_cancelled(struct watch *watch, UNUSED uint32_t events)
{
	uint64_t ticks;

	if (read(watch->fd, &ticks, sizeof(ticks)) < 0 && errno == ECANCELED)
		waitq_wake(&clock_stepped, WAIT_ANY);
}

int clock_steps_watch(void)
{
	static struct watch watch;
	const struct itimerspec never = { .it_value = ns_to_timespec(NO_DEADLINE) };
	AUTO(close) int fd = timerfd_create(CLOCK_REALTIME, TFD_NONBLOCK | TFD_CLOEXEC);

	if (fd < 0 ||
	    timerfd_settime(fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, NULL) < 0)
		return -errno;
	return watch_add(&watch, fd_take(&fd), EPOLLIN, on_cancelled);
}
