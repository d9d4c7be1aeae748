/* The sandbox may run a new thread on the host thread of one that has exited. Nothing may show. */
#include "tests/guest/harness.h"

#include <pthread.h>
#include <sched.h>
#include <time.h>
#include <xmmintrin.h>

enum {
	BUSY_NS = 30000000
};

static long run_thread(void *(*body)(void *))
{
	pthread_t thread;
	void *result;

	CHECK_EQ(pthread_create(&thread, NULL, body, NULL), 0);
	CHECK_EQ(pthread_join(thread, &result), 0);
	return (long)result;
}

static void *own_cpu_time(void *unused)
{
	struct timespec time;

	CHECK_OK(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time));
	return (void *)(time.tv_sec * 1000000000 + time.tv_nsec);
}

static void *work(void *unused)
{
	while ((long)own_cpu_time(NULL) < BUSY_NS)
		for (volatile int i = 0; i < 100000; i++)
			;
	return NULL;
}

TEST(cpu_time_starts_from_nothing)
{
	run_thread(work);
	CHECK(run_thread(own_cpu_time) < BUSY_NS);
}

static void *round_up(void *unused)
{
	long before = _MM_GET_ROUNDING_MODE();

	_MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
	return (void *)before;
}

TEST(the_rounding_mode_is_the_parents)
{
	CHECK_EQ(run_thread(round_up), _MM_ROUND_NEAREST);
	CHECK_EQ(run_thread(round_up), _MM_ROUND_NEAREST);
	_MM_SET_ROUNDING_MODE(_MM_ROUND_DOWN);
	CHECK_EQ(run_thread(round_up), _MM_ROUND_DOWN);
}

static int wanted_cpu;

static void pin(void)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(wanted_cpu, &one);
	CHECK_OK(sched_setaffinity(0, sizeof(one), &one));
}

static void *find_cpu_and_move(void *unused)
{
	long found = sched_getcpu();

	pin();
	return (void *)found;
}

TEST(the_affinity_is_the_parents)
{
	cpu_set_t all;
	int first = 0, last = CPU_SETSIZE - 1;

	CHECK_OK(sched_getaffinity(0, sizeof(all), &all));
	while (!CPU_ISSET(first, &all))
		first++;
	while (!CPU_ISSET(last, &all))
		last--;
	if (first == last)
		test_skip("it needs two CPUs");
	wanted_cpu = first;
	pin();
	wanted_cpu = last;
	for (int round = 0; round < 5; round++)
		CHECK_EQ(run_thread(find_cpu_and_move), first);
}

TEST(a_process_can_exec_or_exit_just_after_a_thread)
{
	for (int round = 0; round < 20; round++) {
		pid_t child = CHECK_OK(fork());

		if (!child) {
			run_thread(own_cpu_time);
			_exit(round % 2 ? 0 : execl("/bin/true", "true", NULL));
		}
		CHECK_EQ(child_status(child), 0);
	}
}
