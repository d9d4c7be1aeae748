/* What a process may set about itself: limits, scheduling and the contents of prctl(). */
#include "harness.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/utsname.h>

TEST(a_hard_limit_only_goes_down)
{
	struct rlimit limit = { 10, 20 };

	CHECK_OK(setuid(1000));
	CHECK_OK(setrlimit(RLIMIT_NOFILE, &limit));
	CHECK_ERRNO(setrlimit(RLIMIT_NOFILE, &((struct rlimit){ 10, 21 })), EPERM);
	CHECK_ERRNO(setrlimit(RLIMIT_NOFILE, &((struct rlimit){ 20, 10 })), EINVAL);
	CHECK_ERRNO(getrlimit(RLIM_NLIMITS, &limit), EINVAL);
	CHECK_ERRNO(prlimit(getppid(), RLIMIT_NOFILE, NULL, &limit), EPERM);
}

TEST(the_address_space_limit_binds_and_lifts)
{
	const size_t size = 1UL << 30;
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
	struct rlimit old;

	CHECK_OK(getrlimit(RLIMIT_AS, &old));
	CHECK_OK(setrlimit(RLIMIT_AS, &((struct rlimit){ size / 2, old.rlim_max })));
	CHECK_ERRNO(mmap(NULL, size, PROT_NONE, flags, -1, 0), ENOMEM);
	CHECK_OK(setrlimit(RLIMIT_AS, &old));
	CHECK_OK(mmap(NULL, size, PROT_NONE, flags, -1, 0));
}

TEST(niceness_only_goes_up)
{
	CHECK_OK(setrlimit(RLIMIT_NICE, &((struct rlimit){ 0, 0 })));
	CHECK_OK(setuid(1000));
	CHECK_OK(setpriority(PRIO_PROCESS, 0, 100));
	CHECK_EQ(getpriority(PRIO_PROCESS, 0), 19);
	CHECK_EQ(getpriority(PRIO_PGRP, 0), 19);
	CHECK_ERRNO(setpriority(PRIO_PROCESS, 0, 0), EACCES);
	CHECK_ERRNO(setpriority(PRIO_PROCESS, getppid(), 19), EPERM);
}

TEST(policies_are_checked_and_kept)
{
	CHECK_OK(setuid(1000));
	CHECK_ERRNO(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 1 }), EINVAL);
	CHECK_ERRNO(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 99 }), EPERM);
	CHECK_OK(sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 }));
	CHECK_EQ(sched_getscheduler(0), SCHED_BATCH);
}

TEST(affinity_moves_the_thread)
{
	cpu_set_t allowed, one;

	CHECK_OK(sched_getaffinity(0, sizeof(allowed), &allowed));
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (!CPU_ISSET(cpu, &allowed))
			continue;
		CPU_ZERO(&one);
		CPU_SET(cpu, &one);
		CHECK_OK(sched_setaffinity(0, sizeof(one), &one));
		CHECK_EQ(sched_getcpu(), cpu);
	}
	CPU_ZERO(&one);
	CHECK_ERRNO(sched_setaffinity(0, sizeof(one), &one), EINVAL);
}

TEST(a_name_is_cut_to_fit)
{
	char name[16];

	CHECK_OK(prctl(PR_SET_NAME, "a-name-that-is-too-long"));
	CHECK_OK(prctl(PR_GET_NAME, name));
	CHECK_STR(name, "a-name-that-is-");
	CHECK_STR(read_file("/proc/self/comm"), "a-name-that-is-\n");
	CHECK_ERRNO(prctl(-1), EINVAL);
}

TEST(an_orphan_gets_its_signal_and_goes_to_the_subreaper)
{
	int ready[2], status;
	char byte;

	CHECK_OK(pipe(ready));
	CHECK_OK(prctl(PR_SET_CHILD_SUBREAPER, 1));

	pid_t child = CHECK_OK(fork());
	if (child == 0 && fork() != 0)
		_exit(read(ready[0], &byte, 1) != 1);
	if (child == 0) {
		CHECK_OK(prctl(PR_SET_PDEATHSIG, SIGTERM));
		CHECK_EQ(write(ready[1], "x", 1), 1);
		pause();
	}
	CHECK_EQ(child_status(child), 0);
	CHECK_OK(wait(&status));
	CHECK_EQ(WTERMSIG(status), SIGTERM);
}

TEST(personality_changes_uname)
{
	struct utsname names;

	CHECK_OK(personality(PER_LINUX32));
	CHECK_OK(uname(&names));
	CHECK_STR(names.machine, "i686");
}

TEST(getrandom_fills_a_large_buffer)
{
	static unsigned char bytes[100000];
	static const unsigned char zeroes[16];

	CHECK_EQ(getrandom(bytes, sizeof(bytes), 0), sizeof(bytes));
	CHECK(memcmp(bytes + sizeof(bytes) - sizeof(zeroes), zeroes, sizeof(zeroes)) != 0);
	CHECK_ERRNO(getrandom(bytes, 1, ~0U), EINVAL);
	CHECK_ERRNO(syscall(SYS_getrandom, bad_pointer, 1, 0), EFAULT);
}

static void do_nothing(int signo)
{
}

TEST(a_signal_cuts_a_huge_getrandom_short)
{
	const long size = 1L << 30;
	void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	signal(SIGALRM, do_nothing);
	CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 1000 }, { 0, 1000 } }, NULL));
	CHECK(CHECK_OK(syscall(SYS_getrandom, bytes, size, 0)) < size);
}
