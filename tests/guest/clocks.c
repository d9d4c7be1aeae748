/* Clocks and sleeps, by the calls themselves and not through the vDSO. */
#include "tests/guest/harness.h"

#include <sys/time.h>
#include <sys/timex.h>
#include <time.h>

static const struct timespec hour = { .tv_sec = 3600 };

static void do_nothing(int signo)
{
}

TEST(the_time_of_day_is_the_real_time_clocks)
{
	struct timespec before, after;
	struct timeval now;

	CHECK_OK(clock_gettime(CLOCK_REALTIME, &before));
	CHECK_OK(syscall(SYS_gettimeofday, &now, NULL));
	CHECK_OK(clock_gettime(CLOCK_REALTIME, &after));
	CHECK(before.tv_sec <= now.tv_sec && now.tv_sec <= after.tv_sec && now.tv_usec < 1000000);
	CHECK_ERRNO(syscall(SYS_gettimeofday, bad_pointer, NULL), EFAULT);
}

TEST(a_coarse_clock_has_a_coarse_resolution)
{
	struct timespec step;

	CHECK_OK(syscall(SYS_clock_getres, CLOCK_MONOTONIC_COARSE, &step));
	CHECK(step.tv_sec == 0 && step.tv_nsec >= 1000000);
	CHECK_OK(syscall(SYS_clock_getres, CLOCK_PROCESS_CPUTIME_ID, &step));
	CHECK_EQ(step.tv_nsec, 1);
	CHECK_OK(syscall(SYS_clock_getres, CLOCK_REALTIME, NULL));
	CHECK_ERRNO(syscall(SYS_clock_getres, 100, &step), EINVAL);
}

/* Never as root: on Linux these would set the machine's clock. */
TEST(a_user_may_read_the_clocks_discipline_and_set_nothing)
{
	struct timex discipline = { 0 };
	struct timespec now;

	CHECK_OK(setuid(1000));
	CHECK_OK(clock_gettime(CLOCK_REALTIME, &now));
	CHECK_OK(syscall(SYS_adjtimex, &discipline));
	CHECK(discipline.time.tv_sec >= now.tv_sec && discipline.tick >= 9000);
	discipline.modes = ADJ_TICK;
	CHECK_ERRNO(syscall(SYS_clock_adjtime, CLOCK_REALTIME, &discipline), EPERM);
	discipline.modes = 0;
	CHECK_ERRNO(syscall(SYS_clock_adjtime, CLOCK_MONOTONIC, &discipline), EOPNOTSUPP);
	CHECK_ERRNO(syscall(SYS_clock_settime, CLOCK_REALTIME, &now), EPERM);
	CHECK_ERRNO(syscall(SYS_clock_settime, CLOCK_MONOTONIC, &now), EINVAL);
	CHECK_ERRNO(syscall(SYS_settimeofday, &(struct timeval){ now.tv_sec, 0 }, NULL), EPERM);
	CHECK_ERRNO(syscall(SYS_settimeofday, &(struct timeval){ now.tv_sec, -1 }, NULL), EINVAL);
}

TEST(an_interrupted_nanosleep_says_what_was_left)
{
	const struct itimerval often = { { 0, 10000 }, { 0, 10000 } };
	struct timespec left;

	CHECK_OK(syscall(SYS_nanosleep, &(struct timespec){ 0, 1000 }, NULL));
	CHECK_ERRNO(syscall(SYS_nanosleep, &(struct timespec){ 0, 1000000000 }, NULL), EINVAL);
	signal(SIGALRM, do_nothing);
	CHECK_OK(setitimer(ITIMER_REAL, &often, NULL));
	CHECK_ERRNO(syscall(SYS_nanosleep, &hour, &left), EINTR);
	CHECK(left.tv_sec > hour.tv_sec - 60 && left.tv_sec <= hour.tv_sec);
}

TEST(with_nothing_to_restart_a_call_is_interrupted)
{
	signal(SIGUSR1, do_nothing);
	raise(SIGUSR1); /* Linux forgets an earlier call at the return from a handler. */
	CHECK_ERRNO(syscall(SYS_restart_syscall), EINTR);
}

TEST(timers_say_how_long_is_left)
{
	struct itimerspec precise;
	struct itimerval old;
	timer_t timer;

	CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){ { 7 }, { hour.tv_sec } }, NULL));
	CHECK_OK(getitimer(ITIMER_REAL, &old));
	CHECK(old.it_interval.tv_sec == 7 && old.it_value.tv_sec > hour.tv_sec - 60);
	CHECK(getitimer(ITIMER_PROF, &old) == 0 && !timerisset(&old.it_value));
	CHECK_ERRNO(getitimer(3, &old), EINVAL);

	CHECK_OK(timer_create(CLOCK_MONOTONIC, NULL, &timer));
	CHECK_OK(timer_settime(timer, 0, &(struct itimerspec){ { 7 }, hour }, NULL));
	CHECK_OK(timer_gettime(timer, &precise));
	CHECK(precise.it_interval.tv_sec == 7 && precise.it_value.tv_sec > hour.tv_sec - 60);
	CHECK_OK(timer_delete(timer));
	CHECK_ERRNO(timer_gettime(timer, &precise), EINVAL);
}
