/* User ids, groups, capabilities, and what execve does to them. */
#include "harness.h"

#include <grp.h>
#include <linux/capability.h>
#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/sendfile.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

static struct __user_cap_data_struct caps_now(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[2];

	CHECK_OK(syscall(SYS_capget, &header, sets));
	return sets[0];
}

static long caps_set(struct __user_cap_data_struct low)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct sets[2] = { low };

	return syscall(SYS_capset, &header, sets);
}

static void check_uids(uid_t real, uid_t effective, uid_t saved)
{
	uid_t ids[3];

	CHECK_OK(getresuid(&ids[0], &ids[1], &ids[2]));
	CHECK_EQ(ids[0], real);
	CHECK_EQ(ids[1], effective);
	CHECK_EQ(ids[2], saved);
}

TEST(setuid_from_root_is_for_good)
{
	CHECK_OK(setuid(1000));
	check_uids(1000, 1000, 1000);
	CHECK_EQ(caps_now().permitted, 0);
	CHECK_ERRNO(setuid(0), EPERM);
	CHECK_EQ(prctl(PR_GET_DUMPABLE), 0);
}

TEST(effective_capabilities_follow_the_effective_id)
{
	uint32_t permitted = caps_now().permitted;

	CHECK_OK(seteuid(1000));
	CHECK_EQ(caps_now().effective, 0);
	CHECK_OK(seteuid(0));
	CHECK_EQ(caps_now().effective, permitted);
}

TEST(setreuid_moves_the_saved_id)
{
	CHECK_OK(setresuid(1, 2, 3));
	CHECK_ERRNO(setreuid(3, -1), EPERM);
	CHECK_OK(setreuid(-1, 1));
	check_uids(1, 1, 3);
	CHECK_OK(setreuid(1, 3));
	check_uids(1, 3, 3);
	CHECK_ERRNO(setresuid(-1, 2, -1), EPERM);
}

TEST(setfsuid_drops_only_the_file_capabilities)
{
	CHECK_EQ(setfsuid(1000), 0);
	CHECK_EQ(setfsuid(-1), 1000);
	CHECK(!(caps_now().effective & 1 << CAP_CHOWN));
	CHECK(caps_now().effective & 1 << CAP_SETUID);
}

TEST(groups_come_back_sorted)
{
	enum {
		COUNT = 1000,
		STRIDE = 37
	};
	gid_t groups[COUNT];

	for (int i = 0; i < COUNT; i++)
		groups[i] = i * STRIDE % COUNT;
	CHECK_OK(setgroups(COUNT, groups));
	CHECK_ERRNO(getgroups(2, groups), EINVAL);
	CHECK_EQ(getgroups(COUNT, groups), COUNT);
	for (int i = 0; i < COUNT; i++)
		CHECK_EQ(groups[i], i);
	CHECK_ERRNO(syscall(SYS_setgroups, 1, bad_pointer), EFAULT);
}

TEST(capset_cannot_regain)
{
	struct __user_cap_data_struct all = caps_now();

	CHECK_OK(caps_set((struct __user_cap_data_struct){ .permitted = 1 << CAP_KILL }));
	CHECK_ERRNO(caps_set(all), EPERM);
	CHECK_ERRNO(prctl(PR_CAPBSET_DROP, CAP_KILL), EPERM);
}

TEST(capget_names_its_version)
{
	struct __user_cap_header_struct header = { 0 };

	CHECK_OK(syscall(SYS_capget, &header, NULL));
	CHECK_EQ(header.version, _LINUX_CAPABILITY_VERSION_3);
}

/* Exits with 1 for an effective CAP_KILL, plus 2 for AT_SECURE, plus 4 for being root. */
HELPER(privileges)
{
	(void)argc;
	(void)argv;
	return !!(caps_now().effective & 1 << CAP_KILL) + 2 * !!getauxval(AT_SECURE) +
	       4 * (geteuid() == 0);
}

static int privileges_of(const char *program)
{
	pid_t child = CHECK_OK(fork());

	if (child == 0)
		CHECK_OK(execl(program, program, "--helper", "privileges", NULL));
	return child_status(child);
}

TEST(ambient_capabilities_survive_exec)
{
	const uint32_t bit = 1 << CAP_KILL;

	CHECK_OK(prctl(PR_SET_KEEPCAPS, 1));
	CHECK_OK(setuid(1000));
	CHECK_EQ(privileges_of(helper_path()), 0);
	CHECK_ERRNO(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_KILL, 0, 0), EPERM);
	CHECK_OK(caps_set((struct __user_cap_data_struct){ bit, bit, bit }));
	CHECK_OK(prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_KILL, 0, 0));
	CHECK_EQ(privileges_of(helper_path()), 1);
}

static void copy_helper(const char *name, mode_t mode)
{
	struct statvfs system;

	CHECK_OK(statvfs(".", &system));
	if (system.f_flag & (ST_NOSUID | ST_NOEXEC))
		test_skip("the folder is mounted nosuid or noexec");

	int from = CHECK_OK(open(helper_path(), O_RDONLY));
	int to = CHECK_OK(creat(name, mode));
	while (CHECK_OK(sendfile(to, from, NULL, INT32_MAX)) > 0)
		continue;
	CHECK_OK(fchmod(to, mode));
	CHECK_OK(close(to));
	CHECK_OK(chmod(".", 0755));
}

/* Leaves the caller an ordinary user, beside a ./program that is set-user-ID root. */
static void prepare_set_user_id(void)
{
	copy_helper("program", 04755);
	if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0))
		test_skip("no_new_privs is set already");
	CHECK_OK(setgid(1000));
	CHECK_OK(setuid(1000));
}

TEST(set_user_id_yields_to_no_new_privs)
{
	prepare_set_user_id();
	CHECK_EQ(privileges_of("./program"), 7);
	CHECK_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	CHECK_EQ(privileges_of("./program"), 0);
}

static void *unshare_and_idle(void *report)
{
	const pid_t own = gettid();

	CHECK_OK(unshare(CLONE_FS));
	CHECK_OK(write(*(int *)report, &own, sizeof(own)));
	pause();
	return NULL;
}

/* Starts a thread with a working directory of its own, which writes its id to the descriptor. */
static void start_idle_thread(int *report)
{
	pthread_t thread;

	CHECK_EQ(pthread_create(&thread, NULL, unshare_and_idle, report), 0);
}

/* The thread keeps the directory's users from outnumbering the child's threads. */
TEST(set_user_id_yields_to_a_shared_working_directory)
{
	int ends[2];
	pid_t thread;

	prepare_set_user_id();
	CHECK_OK(pipe(ends));

	pid_t child = CHECK_OK(syscall(SYS_clone, CLONE_FS | SIGCHLD, 0, 0, 0, 0));
	if (child == 0) {
		start_idle_thread(&ends[1]);
		CHECK_OK(read(ends[0], &thread, sizeof(thread)));
		CHECK_OK(execl("./program", "program", "--helper", "privileges", NULL));
	}
	CHECK_EQ(child_status(child), 2);
}

/* The exec is held half way by a thread that stops for its tracer on the way out. */
TEST(a_set_user_id_exec_cannot_be_traced_once_it_has_begun)
{
	int report[2], leave[2], status;
	pid_t thread;

	if (!in_sandbox())
		test_skip("Linux makes the tracer wait for the exec, which waits for the tracer");
	prepare_set_user_id();
	CHECK_OK(prctl(PR_SET_DUMPABLE, 1));
	CHECK(pipe(report) == 0 && pipe(leave) == 0);

	pid_t child = CHECK_OK(fork());
	if (child == 0) {
		start_idle_thread(&report[1]);
		CHECK_OK(read(leave[0], &status, 1));
		CHECK_OK(execl("./program", "program", "--helper", "privileges", NULL));
	}
	CHECK_OK(read(report[0], &thread, sizeof(thread)));
	CHECK_OK(ptrace(PTRACE_SEIZE, thread, 0, PTRACE_O_TRACEEXIT));
	CHECK_OK(write(leave[1], "", 1));
	CHECK_EQ(waitpid(thread, &status, __WALL), thread);
	CHECK_EQ(status >> 16, PTRACE_EVENT_EXIT);
	CHECK_ERRNO(ptrace(PTRACE_SEIZE, child, 0, 0), EPERM);
	CHECK_OK(ptrace(PTRACE_DETACH, thread, 0, 0));
	CHECK_EQ(child_status(child), 7);
}

TEST(file_capabilities_are_granted)
{
	const struct vfs_cap_data caps = { VFS_CAP_REVISION_2 | VFS_CAP_FLAGS_EFFECTIVE,
					   { { .permitted = 1 << CAP_KILL } } };

	copy_helper("program", 0755);
	if (prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) ||
	    setxattr("program", "security.capability", &caps, sizeof(caps), 0) < 0)
		test_skip("file capabilities cannot be set or used here");
	CHECK_OK(setuid(1000));
	CHECK_EQ(privileges_of("./program"), 3);
}

TEST(the_longest_list_of_groups_is_taken_and_sorted)
{
	enum {
		MOST = 65536
	};
	static gid_t groups[MOST];

	for (int i = 0; i < MOST; i++)
		groups[i] = MOST - i;
	CHECK_OK(setgroups(MOST, groups));
	CHECK_EQ(getgroups(MOST, groups), MOST);
	CHECK_EQ(groups[0], 1);
}
