/* Clocks, sleeps, timers and accounts of CPU time. */
#include "harness.h"

#include <sys/resource.h>
#include <sys/time.h>
#include <sys/times.h>
#include <time.h>

#define MILLISECOND 1000000L

static volatile sig_atomic_t caught;

static void note_signal(int signo)
{
	caught = signo;
}

static int64_t read_clock(clockid_t clock)
{
	struct timespec now;

	CHECK_OK(clock_gettime(clock, &now));
	return now.tv_sec * 1000 * MILLISECOND + now.tv_nsec;
}

static sigset_t block(int signo)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, signo);
	CHECK_OK(sigprocmask(SIG_BLOCK, &set, NULL));
	return set;
}

TEST(a_sleep_is_never_short)
{
	int64_t end = read_clock(CLOCK_REALTIME) + 2 * MILLISECOND;
	struct timespec target = { end / (1000 * MILLISECOND), end % (1000 * MILLISECOND) };

	CHECK_EQ(clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, &target, NULL), 0);
	CHECK(read_clock(CLOCK_REALTIME) >= end);
	CHECK_EQ(clock_nanosleep(CLOCK_MONOTONIC_RAW, 0, &target, NULL), EOPNOTSUPP);
	CHECK_ERRNO(nanosleep(&(struct timespec){ .tv_sec = -1 }, NULL), EINVAL);
}

TEST(a_handler_ends_a_sleep_despite_sa_restart)
{
	const struct itimerval often = { { 0, 5000 }, { 0, 5000 } };
	struct timespec left;

	signal(SIGALRM, note_signal);
	CHECK_OK(setitimer(ITIMER_REAL, &often, NULL));
	CHECK_ERRNO(nanosleep(&(struct timespec){ .tv_sec = 1000 }, &left), EINTR);
	CHECK(left.tv_sec > 900 && left.tv_sec <= 1000);
}

TEST(alarm_reports_the_last_and_is_not_inherited)
{
	CHECK_EQ(alarm(1000), 0);

	pid_t child = CHECK_OK(fork());
	if (child == 0)
		_exit(alarm(0) != 0);
	CHECK_EQ(child_status(child), 0);
	CHECK(alarm(0) > 900);
}

TEST(cpu_timers_fire_as_the_process_works)
{
	const struct itimerval soon = { .it_value = { 0, 10000 } };
	const int timers[][2] = { { ITIMER_VIRTUAL, SIGVTALRM }, { ITIMER_PROF, SIGPROF } };

	for (int i = 0; i < 2; i++) {
		signal(timers[i][1], note_signal);
		CHECK_OK(setitimer(timers[i][0], &soon, NULL));
		while (caught != timers[i][1])
			continue;
	}
	CHECK(read_clock(CLOCK_PROCESS_CPUTIME_ID) >= 10 * MILLISECOND);
}

TEST(a_timer_counts_what_it_missed)
{
	struct sigevent event = { .sigev_signo = SIGUSR1, .sigev_value.sival_int = 42 };
	const struct itimerspec each = { { 0, MILLISECOND }, { 0, MILLISECOND } };
	sigset_t set = block(SIGUSR1);
	siginfo_t info;
	timer_t timer;

	CHECK_OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
	CHECK_OK(timer_settime(timer, 0, &each, NULL));
	usleep(20000);
	CHECK_EQ(sigwaitinfo(&set, &info), SIGUSR1);
	CHECK_EQ(info.si_code, SI_TIMER);
	CHECK_EQ(info.si_value.sival_int, 42);
	CHECK(info.si_overrun >= 18);
	CHECK_EQ(timer_getoverrun(timer), info.si_overrun);
	CHECK_OK(timer_delete(timer));
	CHECK_ERRNO(timer_delete(timer), EINVAL);
}

static void raise_second_signal(union sigval unused)
{
	(void)unused;
	kill(getpid(), SIGUSR2);
}

TEST(a_timer_can_tell_one_thread)
{
	struct sigevent event = { .sigev_notify = SIGEV_THREAD,
				  .sigev_notify_function = raise_second_signal };
	sigset_t set = block(SIGUSR2);
	timer_t timer;

	CHECK_OK(timer_create(CLOCK_REALTIME, &event, &timer));
	CHECK_OK(timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 1 }, NULL));
	CHECK_EQ(sigwaitinfo(&set, NULL), SIGUSR2);
}

static void work_until(int64_t used)
{
	while (read_clock(CLOCK_THREAD_CPUTIME_ID) < used)
		for (volatile int i = 0; i < 100000; i++)
			continue;
}

TEST(cpu_time_shows_in_every_account)
{
	struct rusage usage;
	struct tms ticks;

	work_until(40 * MILLISECOND);
	CHECK(read_clock(CLOCK_PROCESS_CPUTIME_ID) >= 40 * MILLISECOND);
	CHECK_OK(getrusage(RUSAGE_SELF, &usage));
	timeradd(&usage.ru_utime, &usage.ru_stime, &usage.ru_utime);
	CHECK(usage.ru_utime.tv_sec > 0 || usage.ru_utime.tv_usec >= 39000);
	CHECK(usage.ru_maxrss > 0 && usage.ru_minflt > 0);
	times(&ticks);
	CHECK(ticks.tms_utime + ticks.tms_stime >= 2);
}

static long container_microseconds(void)
{
	return strtol(read_file("/sys/fs/cgroup/cpu.stat") + strlen("usage_usec"), NULL, 10);
}

TEST(the_container_counts_the_time_of_a_process_that_has_gone)
{
	if (!in_sandbox())
		test_skip("the tests have no cgroup of their own");

	long before = container_microseconds();
	pid_t child = CHECK_OK(fork());
	if (child == 0) {
		work_until(50 * MILLISECOND);
		_exit(0);
	}
	CHECK_EQ(child_status(child), 0);
	CHECK(container_microseconds() - before >= 49000);
}

TEST(the_cpu_limit_sends_sigxcpu)
{
	pid_t child = CHECK_OK(fork());

	if (child == 0) {
		signal(SIGXCPU, note_signal);
		CHECK_OK(setrlimit(RLIMIT_CPU, &(struct rlimit){ 0, 100 }));
		while (!caught)
			continue;
		_exit(caught);
	}
	CHECK_EQ(child_status(child), SIGXCPU);
}

static bool is_pending(int signo)
{
	sigset_t set;

	CHECK_OK(sigpending(&set));
	return sigismember(&set, signo);
}

/* Gives a timer that has expired, and whose signal is blocked. */
static timer_t expired_timer(int signo)
{
	timer_t timer;

	block(signo);
	CHECK_OK(timer_create(CLOCK_MONOTONIC, &(struct sigevent){ .sigev_signo = signo }, &timer));
	CHECK_OK(timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 1 }, NULL));
	while (!is_pending(signo))
		usleep(100);
	return timer;
}

/* Otherwise a loop of these calls would queue signals past RLIMIT_SIGPENDING. */
TEST(a_deleted_timer_takes_back_its_own_signal_only)
{
	const struct timespec no_wait = { 0 };
	sigset_t set = block(SIGRTMIN);
	timer_t timer = expired_timer(SIGRTMIN);
	siginfo_t info;

	CHECK_OK(sigqueue(getpid(), SIGRTMIN, (union sigval){ 0 }));
	CHECK_OK(timer_delete(timer));
	CHECK_EQ(sigtimedwait(&set, &info, &no_wait), SIGRTMIN);
	if (info.si_code == SI_TIMER && !in_sandbox())
		test_skip("the signal stays before Linux 6.13");
	CHECK_EQ(info.si_code, SI_QUEUE);
	CHECK(!is_pending(SIGRTMIN));
}

HELPER(takes_only_the_second_signal)
{
	sigset_t set;

	sigfillset(&set);
	CHECK_EQ(sigtimedwait(&set, NULL, &(struct timespec){ 0 }), SIGUSR2);
	return is_pending(SIGUSR1);
}

TEST(a_timers_signal_does_not_outlive_exec)
{
	expired_timer(SIGUSR1);
	block(SIGUSR2);
	CHECK_OK(kill(getpid(), SIGUSR2));
	CHECK_OK(execl(helper_path(), "helper", "--helper", "takes_only_the_second_signal", NULL));
}
