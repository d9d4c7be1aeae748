/* fork, threads, exit, wait, groups and sessions. */
#include "tests/guest/harness.h"

#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

static pid_t fork_sleeper(void)
{
	pid_t child = CHECK_OK(fork());

	if (child)
		return child;
	for (;;)
		pause();
}

static pid_t fork_exiter(int code)
{
	pid_t child = CHECK_OK(fork());

	if (!child)
		_exit(code);
	return child;
}

TEST(a_child_has_its_own_memory_and_its_parents_id)
{
	static volatile int value = 1;
	pid_t parent = getpid();
	pid_t child = CHECK_OK(fork());

	if (!child) {
		value = 2;
		_exit(getppid() == parent && gettid() == getpid() ? 300 : 0);
	}
	CHECK_EQ(child_status(child), 300 & 0xff);
	CHECK_EQ(value, 1);
	CHECK_ERRNO(wait(NULL), ECHILD);
}

TEST(a_vfork_child_shares_memory_and_holds_its_parent)
{
	static volatile int value;
	pid_t child = vfork(); /* NOLINT */

	if (!child) {
		usleep(20000); /* NOLINT */
		value = 7;
		_exit(0);
	}
	CHECK_EQ(value, 7);
	CHECK_EQ(child_status(child), 0);
}

TEST(wait_reports_a_stop_and_a_continue_once_each)
{
	pid_t child = fork_sleeper();
	int status;

	CHECK_OK(kill(child, SIGSTOP));
	CHECK_EQ(waitpid(child, &status, WUNTRACED), child);
	CHECK(WIFSTOPPED(status) && WSTOPSIG(status) == SIGSTOP);
	CHECK_EQ(waitpid(child, &status, WUNTRACED | WNOHANG), 0);
	CHECK_OK(kill(child, SIGCONT));
	CHECK_EQ(waitpid(child, &status, WCONTINUED), child);
	CHECK(WIFCONTINUED(status));
	CHECK_OK(kill(child, SIGTERM));
	CHECK_EQ(child_status(child), 128 + SIGTERM);
}

TEST(waitid_can_leave_the_child_to_be_reaped)
{
	pid_t child = fork_exiter(3);
	siginfo_t info;

	CHECK_OK(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
	CHECK(info.si_pid == child && info.si_code == CLD_EXITED && info.si_status == 3);
	CHECK_OK(kill(child, 0));
	CHECK_EQ(child_status(child), 3);
	CHECK_ERRNO(kill(child, 0), ESRCH);
	CHECK_ERRNO(waitid(P_ALL, 0, &info, 0), EINVAL);
}

TEST(wait_selects_by_group)
{
	pid_t inside = fork_exiter(1);
	pid_t outside = fork_sleeper();

	CHECK_OK(setpgid(outside, outside));
	CHECK_OK(kill(-outside, SIGKILL));
	CHECK_EQ(waitpid(-outside, NULL, 0), outside);
	CHECK_EQ(waitpid(0, NULL, 0), inside);
}

TEST(ignoring_sigchld_leaves_no_zombie)
{
	signal(SIGCHLD, SIG_IGN);
	fork_exiter(0);
	CHECK_ERRNO(wait(NULL), ECHILD);
}

TEST(an_orphan_goes_to_the_subreaper)
{
	CHECK_OK(prctl(PR_SET_CHILD_SUBREAPER, 1));

	pid_t self = getpid();
	pid_t child = CHECK_OK(fork());
	if (!child) {
		if (fork())
			_exit(0);
		while (getppid() != self)
			usleep(1000);
		_exit(9);
	}
	CHECK_EQ(child_status(child), 0);
	CHECK_EQ(child_status(-1), 9);
}

static void *exit_process(void *code)
{
	exit((int)(intptr_t)code);
}

static void *spin(void *unused)
{
	for (volatile bool forever = true; forever;)
		;
	return NULL;
}

TEST(exit_from_one_thread_ends_the_spinning_others)
{
	pid_t child = CHECK_OK(fork());
	pthread_t thread;

	if (!child) {
		pthread_create(&thread, NULL, spin, NULL);
		pthread_create(&thread, NULL, exit_process, (void *)5);
		spin(NULL);
	}
	CHECK_EQ(child_status(child), 5);
}

static void *outlive_leader(void *leader)
{
	pthread_join((pthread_t)leader, NULL);
	return exit_process(mmap(NULL, 1, PROT_READ, MAP_SHARED | MAP_ANONYMOUS, -1, 0) ==
					    MAP_FAILED
				    ? NULL
				    : (void *)6);
}

TEST(a_process_outlives_its_leader)
{
	pid_t child = CHECK_OK(fork());
	pthread_t thread;

	if (!child) {
		pthread_create(&thread, NULL, outlive_leader, (void *)pthread_self());
		pthread_exit(NULL);
	}
	CHECK_EQ(child_status(child), 6);
}

static void *read_byte(void *fd)
{
	char byte;

	return (void *)read((int)(intptr_t)fd, &byte, 1);
}

/* More than may wait on the listener, and more than one sweep of the tracees takes in. */
TEST(hundreds_of_blocked_threads_all_wake)
{
	enum {
		THREADS = 200
	};
	static const char bytes[THREADS];
	pthread_t threads[THREADS];
	int ends[2];

	CHECK_OK(pipe(ends));
	for (int i = 0; i < THREADS; i++)
		CHECK_EQ(pthread_create(&threads[i], NULL, read_byte, (void *)(intptr_t)ends[0]),
			 0);
	CHECK_EQ(child_status(fork_exiter(4)), 4);
	CHECK_EQ(write(ends[1], bytes, THREADS), THREADS);
	for (int i = 0; i < THREADS; i++) {
		void *result;

		pthread_join(threads[i], &result);
		CHECK_EQ(result, 1);
	}
}

TEST(clone_refuses_flags_that_contradict)
{
	struct clone_args args = { .flags = CLONE_THREAD };

	CHECK_ERRNO(syscall(SYS_clone, CLONE_SIGHAND, 0, 0, 0, 0), EINVAL);
	CHECK_ERRNO(syscall(SYS_clone3, &args, sizeof(args)), EINVAL);
	CHECK_ERRNO(syscall(SYS_clone3, &args, 8), EINVAL);
	CHECK_ERRNO(syscall(SYS_clone3, bad_pointer, sizeof(args)), EFAULT);
}

TEST(fork_keeps_to_the_process_limit)
{
	CHECK_OK(setrlimit(RLIMIT_NPROC, &(struct rlimit){ 1, 1 }));
	CHECK_OK(setuid(43210));
	CHECK_ERRNO(fork(), EAGAIN);
}

TEST(groups_stay_within_a_session)
{
	pid_t child = fork_sleeper();

	CHECK_ERRNO(setsid(), EPERM);
	CHECK_ERRNO(setpgid(0, child), EPERM);
	CHECK_ERRNO(setpgid(child, getppid()), EPERM);
	CHECK_ERRNO(setpgid(getppid(), 0), ESRCH);
	CHECK_ERRNO(setpgid(child, -1), EINVAL);
	CHECK_EQ(getsid(child), getpid());
	CHECK_EQ(getpgid(child), getpid());
}

TEST(a_stopped_job_is_hung_up_when_it_is_orphaned)
{
	CHECK_OK(prctl(PR_SET_CHILD_SUBREAPER, 1));

	pid_t shell = CHECK_OK(fork());
	if (!shell) {
		setsid();

		pid_t job = fork_sleeper();
		setpgid(job, job);
		kill(job, SIGSTOP);
		_exit(waitpid(job, NULL, WUNTRACED) != job);
	}
	CHECK_EQ(child_status(shell), 0);
	CHECK_EQ(child_status(-1), 128 + SIGHUP);
}
