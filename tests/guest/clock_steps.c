/* Timers and sleeps when the wall clock is set. Only a virtual machine's clock may be, so the tests
 * that need a step run under `./dev hosts`, which keeps setting the clock a day forward. */
#include "harness.h"

#include <linux/futex.h>
#include <poll.h>
#include <sys/timerfd.h>
#include <time.h>

#define HOUR 3600

static struct itimerspec in_an_hour(void)
{
	return (struct itimerspec){ .it_value.tv_sec = time(NULL) + HOUR };
}

static void need_steps(void)
{
	if (!getenv("CLOCK_STEPS"))
		test_skip("nobody sets this machine's clock");
}

TEST(a_step_ends_a_sleep_and_a_futex_wait)
{
	uint32_t word = 0;

	need_steps();

	struct timespec end = in_an_hour().it_value;
	CHECK_EQ(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &end, NULL), 0);
	end = in_an_hour().it_value;
	CHECK_ERRNO(syscall(SYS_futex, &word, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 0, &end,
			    NULL, FUTEX_BITSET_MATCH_ANY),
		    ETIMEDOUT);
}

TEST(a_step_fires_only_the_absolute_timers)
{
	const struct itimerspec hour = { .it_value.tv_sec = HOUR };
	int relative_fd = CHECK_OK(timerfd_create(CLOCK_REALTIME, 0));
	int absolute_fd = CHECK_OK(timerfd_create(CLOCK_REALTIME, 0));
	timer_t relative, absolute;
	sigset_t alarm;
	uint64_t ticks;

	need_steps();
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	CHECK_OK(sigprocmask(SIG_BLOCK, &alarm, NULL));
	CHECK_OK(timer_create(CLOCK_REALTIME, NULL, &relative));
	CHECK_OK(timer_create(CLOCK_REALTIME, NULL, &absolute));
	CHECK_OK(timer_settime(relative, 0, &hour, NULL));
	CHECK_OK(timerfd_settime(relative_fd, 0, &hour, NULL));

	struct itimerspec setting = in_an_hour();
	CHECK_OK(timer_settime(absolute, TIMER_ABSTIME, &setting, NULL));
	CHECK_OK(timerfd_settime(absolute_fd, TFD_TIMER_ABSTIME, &setting, NULL));
	CHECK_EQ(sigwaitinfo(&alarm, NULL), SIGALRM);
	CHECK_EQ(read(absolute_fd, &ticks, sizeof(ticks)), sizeof(ticks));
	CHECK_OK(timer_gettime(relative, &setting));
	CHECK(setting.it_value.tv_sec > HOUR / 2);
	CHECK_OK(timerfd_gettime(relative_fd, &setting));
	CHECK(setting.it_value.tv_sec > HOUR / 2);
}

TEST(each_step_cancels_a_timerfd_that_asks)
{
	const struct itimerspec far = { .it_value.tv_sec = time(NULL) + 1000L * 24 * HOUR };
	int fd = CHECK_OK(timerfd_create(CLOCK_REALTIME, 0));
	uint64_t ticks;

	need_steps();
	CHECK_OK(timerfd_settime(fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &far, NULL));
	CHECK_ERRNO(read(fd, &ticks, sizeof(ticks)), ECANCELED);
	CHECK_EQ(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, -1), 1);
	CHECK_ERRNO(read(fd, &ticks, sizeof(ticks)), ECANCELED);
}
