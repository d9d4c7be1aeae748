/* clocks READY GO: reads every clock of the vDSO without a pause, on several threads, from making
 * the file READY until the file GO is there and a while longer. Says whether all stayed right. */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_SECOND 1000000000LL
#define POLL_US 20000

enum {
	READERS = 2,
	ROUNDS_AFTERWARDS = 1000
};

static atomic_bool resumed;

static void require(bool condition, const char *what)
{
	if (condition)
		return;
	printf("wrong: %s\n", what);
	exit(EXIT_FAILURE);
}

static long long read_clock(clockid_t clock, bool by_call)
{
	struct timespec now;

	require((by_call ? syscall(SYS_clock_gettime, clock, &now) : clock_gettime(clock, &now)) ==
			0,
		"a clock fails");
	return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

static void *read_all(void *unused)
{
	long long fine = 0, coarse = 0;
	struct timeval day;

	for (int rounds = 0; rounds < ROUNDS_AFTERWARDS; rounds += resumed) {
		long long now_fine = read_clock(CLOCK_MONOTONIC, false);
		long long now_coarse = read_clock(CLOCK_MONOTONIC_COARSE, false);

		require(now_fine >= fine && now_coarse >= coarse, "the clock went back");
		require(time(NULL) > 0 && gettimeofday(&day, NULL) == 0 && day.tv_sec > 0,
			"the day");
		require(sched_getcpu() >= 0, "the CPU");
		fine = now_fine;
		coarse = now_coarse;
	}
	require(fine <= read_clock(CLOCK_MONOTONIC, true), "the clock is ahead");
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t readers[READERS];

	require(argc == 3, "the arguments");
	for (int i = 0; i < READERS; i++)
		require(pthread_create(&readers[i], NULL, read_all, NULL) == 0, "a thread");
	close(creat(argv[1], 0600));
	while (access(argv[2], F_OK) < 0)
		usleep(POLL_US);
	resumed = true;
	for (int i = 0; i < READERS; i++)
		pthread_join(readers[i], NULL);
	puts("all kept");
}
