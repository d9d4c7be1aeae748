/* Group ids, limits, and what a process may know and say of its machine. */
#include "tests/guest/harness.h"

#include <sched.h>
#include <sys/fsuid.h>
#include <sys/klog.h>
#include <sys/resource.h>
#include <sys/utsname.h>

enum {
	SYSFS_INDEX_OF_NAME = 1,
	SYSFS_NAME_AT_INDEX,
	SYSFS_COUNT,
	SYSLOG_CLEAR = 5,
};

static void check_groups(gid_t real, gid_t effective, gid_t saved)
{
	gid_t ids[3];

	CHECK_OK(getresgid(&ids[0], &ids[1], &ids[2]));
	CHECK_EQ(ids[0], real);
	CHECK_EQ(ids[1], effective);
	CHECK_EQ(ids[2], saved);
}

TEST(a_user_moves_only_among_its_three_groups)
{
	CHECK_OK(setresgid(1, 2, 3));
	CHECK_OK(setuid(1000));
	check_groups(1, 2, 3);
	CHECK_ERRNO(setresgid(-1, 4, -1), EPERM);
	CHECK_ERRNO(setregid(3, -1), EPERM);
	CHECK_EQ(setfsgid(3), 2);
	CHECK_EQ(setfsgid(4), 3);
	CHECK_EQ(setfsgid(-1), 3);
	CHECK_OK(setregid(2, 1));
	check_groups(2, 1, 1);
	CHECK_EQ(setfsgid(-1), 1);
}

TEST(the_old_limit_calls_agree_with_prlimit)
{
	struct rlimit limit;

	CHECK_OK(setuid(1000));
	CHECK_OK(syscall(SYS_setrlimit, RLIMIT_NOFILE, &(struct rlimit){ 10, 20 }));
	CHECK_OK(prlimit(0, RLIMIT_NOFILE, &(struct rlimit){ 15, 20 }, &limit));
	CHECK_EQ(limit.rlim_cur, 10);
	CHECK_OK(syscall(SYS_getrlimit, RLIMIT_NOFILE, &limit));
	CHECK(limit.rlim_cur == 15 && limit.rlim_max == 20);
	CHECK_ERRNO(syscall(SYS_setrlimit, RLIMIT_NOFILE, &(struct rlimit){ 15, 21 }), EPERM);
	CHECK_ERRNO(syscall(SYS_setrlimit, RLIMIT_NOFILE, &(struct rlimit){ 21, 20 }), EINVAL);
	CHECK_ERRNO(syscall(SYS_getrlimit, 100, &limit), EINVAL);
}

/* Never as root: on Linux these would change the machine. */
TEST(a_user_cannot_name_the_machine_or_clear_its_log)
{
	struct utsname before, after;

	CHECK_OK(setuid(1000));
	CHECK_OK(uname(&before));
	CHECK_ERRNO(sethostname("other", 5), EPERM);
	CHECK_ERRNO(setdomainname("other", 5), EPERM);
	CHECK_ERRNO(klogctl(SYSLOG_CLEAR, NULL, 0), EPERM);
	CHECK(uname(&after) == 0 && memcmp(&before, &after, sizeof(after)) == 0);
}

TEST(setns_wants_a_namespace_of_the_right_kind_and_privilege)
{
	int names = CHECK_OK(open("/proc/self/ns/uts", O_RDONLY));

	CHECK_OK(setuid(1000));
	CHECK_ERRNO(setns(99, 0), EBADF);
	CHECK_ERRNO(setns(CHECK_OK(open(".", O_RDONLY)), 0), EINVAL);
	CHECK_ERRNO(setns(names, CLONE_NEWNET), EINVAL);
	CHECK_ERRNO(setns(names, CLONE_NEWUTS), EPERM);
}

TEST(file_system_types_are_numbered)
{
	long count = syscall(SYS_sysfs, SYSFS_COUNT);
	char name[64];

	if (count < 0 && errno == ENOSYS && !in_sandbox())
		test_skip("this kernel has no sysfs call");
	CHECK_OK(syscall(SYS_sysfs, SYSFS_NAME_AT_INDEX,
			 CHECK_OK(syscall(SYS_sysfs, SYSFS_INDEX_OF_NAME, "proc")), name));
	CHECK_STR(name, "proc");
	CHECK_ERRNO(syscall(SYS_sysfs, SYSFS_NAME_AT_INDEX, count, name), EINVAL);
	CHECK_ERRNO(syscall(SYS_sysfs, SYSFS_INDEX_OF_NAME, "none such"), EINVAL);
}
