/* membarrier(). */
#include "harness.h"

#include <linux/membarrier.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/resource.h>

#define ROUNDS 200

static long membarrier(int command)
{
	return syscall(SYS_membarrier, command, 0, 0);
}

static void enrol(void)
{
	CHECK_OK(membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED));
}

HELPER(is_not_registered)
{
	CHECK_ERRNO(membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED), EPERM);
	return 0;
}

TEST(a_registration_is_needed_and_lasts_until_exec)
{
	CHECK(CHECK_OK(membarrier(MEMBARRIER_CMD_QUERY)) & MEMBARRIER_CMD_PRIVATE_EXPEDITED);
	CHECK_ERRNO(membarrier(-1), EINVAL);
	CHECK_ERRNO(syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 1, 0), EINVAL);
	CHECK_ERRNO(membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED), EPERM);
	enrol();

	pid_t child = CHECK_OK(fork());
	if (child == 0) {
		CHECK_OK(membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED));
		CHECK_OK(execl(helper_path(), "helper", "--helper", "is_not_registered", NULL));
	}
	CHECK_EQ(child_status(child), 0);
}

static atomic_long laps;
static atomic_bool done;

static void *spin(void *usage)
{
	while (!done)
		laps++;
	CHECK_OK(getrusage(RUSAGE_THREAD, usage));
	return NULL;
}

TEST(a_thread_that_makes_no_call_is_reached)
{
	struct rusage usage;
	pthread_t thread;

	enrol();
	CHECK_EQ(pthread_create(&thread, NULL, spin, &usage), 0);
	for (int i = 0; i < ROUNDS / 10; i++) {
		for (long before = laps; laps == before;)
			sched_yield();
		CHECK_OK(membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED));
	}
	done = true;
	CHECK_EQ(pthread_join(thread, NULL), 0);
	/* Linux's interrupts leave no trace. The sentry's stop the thread. */
	CHECK(!in_sandbox() || usage.ru_nvcsw >= ROUNDS / 10);
}

TEST(the_global_barrier_ends_although_another_process_spins)
{
	struct rusage usage;

	if (!(membarrier(MEMBARRIER_CMD_QUERY) & MEMBARRIER_CMD_GLOBAL) && !in_sandbox())
		test_skip("this host has CPUs without a tick");

	pid_t child = CHECK_OK(fork());
	if (child == 0)
		spin(&usage);
	CHECK_OK(membarrier(MEMBARRIER_CMD_GLOBAL));
	CHECK_OK(kill(child, SIGKILL));
	CHECK_EQ(child_status(child), 128 + SIGKILL);
}

static void *impose_many(void *unused)
{
	for (int i = 0; i < ROUNDS; i++)
		CHECK_OK(membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED));
	return unused;
}

TEST(callers_do_not_wait_for_each_other_or_for_a_sleeper)
{
	pthread_t threads[3];

	enrol();
	for (int i = 0; i < 3; i++)
		CHECK_EQ(pthread_create(&threads[i], NULL, impose_many, NULL), 0);
	for (int i = 0; i < 3; i++)
		CHECK_EQ(pthread_join(threads[i], NULL), 0);
}
