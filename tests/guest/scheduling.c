/* Scheduling policies and priorities, and where a thread runs. */
#include "tests/guest/harness.h"

#include <sched.h>
#include <sys/resource.h>

#define IO_PRIORITY(class, level) ((class) << 13 | (level))

enum {
	IO_WHO_PROCESS = 1,
	IO_REAL_TIME = 1,
	IO_BEST_EFFORT = 2,
};

/* The first version of struct sched_attr. */
struct attributes {
	uint32_t size, policy;
	uint64_t flags;
	int32_t nice;
	uint32_t priority;
	uint64_t runtime, deadline, period;
};

TEST(only_real_time_policies_have_priorities)
{
	struct sched_param parameters = { .sched_priority = 1 };
	struct timespec slice;

	CHECK(sched_get_priority_min(SCHED_FIFO) == 1 && sched_get_priority_max(SCHED_RR) == 99);
	CHECK(sched_get_priority_min(SCHED_BATCH) == 0 && sched_get_priority_max(SCHED_OTHER) == 0);
	CHECK_ERRNO(sched_get_priority_max(100), EINVAL);
	CHECK_ERRNO(sched_setparam(0, &parameters), EINVAL);
	CHECK_OK(sched_getparam(0, &parameters));
	CHECK_EQ(parameters.sched_priority, 0);
	CHECK_OK(sched_setparam(0, &parameters));
	CHECK_ERRNO(sched_getparam(-1, &parameters), EINVAL);
	CHECK(sched_rr_get_interval(0, &slice) == 0 && slice.tv_sec == 0);
	CHECK_ERRNO(sched_rr_get_interval(INT32_MAX, &slice), ESRCH);
}

TEST(attributes_are_what_the_older_calls_see)
{
	struct attributes wanted = { .size = sizeof(wanted), .policy = SCHED_BATCH, .nice = 19 };
	struct attributes got;

	CHECK_OK(syscall(SYS_sched_setattr, 0, &wanted, 0));
	CHECK(sched_getscheduler(0) == SCHED_BATCH && getpriority(PRIO_PROCESS, 0) == 19);
	CHECK_OK(syscall(SYS_sched_getattr, 0, &got, sizeof(got), 0));
	CHECK(got.size == sizeof(got) && got.policy == SCHED_BATCH && got.nice == 19);
	CHECK_ERRNO(syscall(SYS_sched_getattr, 0, &got, 8, 0), EINVAL);
	wanted.size = 8;
	CHECK_ERRNO(syscall(SYS_sched_setattr, 0, &wanted, 0), E2BIG);
	CHECK(wanted.size >= sizeof(wanted));
}

TEST(an_io_priority_is_inherited)
{
	const int low = IO_PRIORITY(IO_BEST_EFFORT, 7);

	CHECK_OK(setuid(1000));
	CHECK_OK(syscall(SYS_ioprio_set, IO_WHO_PROCESS, 0, low));
	CHECK_ERRNO(syscall(SYS_ioprio_set, IO_WHO_PROCESS, 0, IO_PRIORITY(IO_REAL_TIME, 0)),
		    EPERM);
	CHECK_ERRNO(syscall(SYS_ioprio_get, 9, 0), EINVAL);

	pid_t child = CHECK_OK(fork());
	if (!child)
		_exit(syscall(SYS_ioprio_get, IO_WHO_PROCESS, 0) != low);
	CHECK_EQ(child_status(child), 0);
}

TEST(a_pinned_thread_is_on_its_cpu)
{
	cpu_set_t allowed, one;
	unsigned cpu, node;

	CHECK_OK(sched_getaffinity(0, sizeof(allowed), &allowed));
	for (int wanted = 0; wanted < CPU_SETSIZE; wanted++) {
		if (!CPU_ISSET(wanted, &allowed))
			continue;
		CPU_ZERO(&one);
		CPU_SET(wanted, &one);
		CHECK_OK(sched_setaffinity(0, sizeof(one), &one));
		CHECK_OK(syscall(SYS_getcpu, &cpu, &node, NULL));
		CHECK_EQ(cpu, wanted);
	}
	CHECK_ERRNO(syscall(SYS_getcpu, bad_pointer, NULL, NULL), EFAULT);
}
