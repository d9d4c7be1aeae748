/* Two tasks at once, where the sentry suspends in the middle of a call. No order of events may fail
 * these; each repeats often enough to meet the bad one. */
#include "tests/guest/harness.h"

#include "platform/stub.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>

enum {
	ROUNDS = 20,
	THREADS = 6,
};

static _Atomic bool finished;

static void in_child(void (*body)(void))
{
	pid_t child = CHECK_OK(fork());

	if (!child) {
		body();
		_exit(0);
	}
	CHECK_EQ(child_status(child), 0);
}

static pthread_t start_thread(void *(*body)(void *))
{
	pthread_t thread;

	CHECK_EQ(pthread_create(&thread, NULL, body, NULL), 0);
	return thread;
}

static pthread_barrier_t filtered;
static _Atomic int started;

static void *expect_the_filter(void *unused)
{
	pthread_barrier_wait(&filtered);
	CHECK_EQ(prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0), 1);
	CHECK_ERRNO(sched_yield(), EDOM);
	return unused;
}

static void *start_threads(void *unused)
{
	pthread_t threads[THREADS];

	for (; started < THREADS; started++)
		threads[started] = start_thread(expect_the_filter);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return unused;
}

static void filter_while_threads_start(void)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_sched_yield, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EDOM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};

	pthread_barrier_init(&filtered, NULL, THREADS + 1);

	pthread_t starter = start_thread(start_threads);
	CHECK_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	while (!started)
		usleep(50);
	CHECK_EQ(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
			 &(struct sock_fprog){ ARRAY_SIZE(code), code }),
		 0);
	pthread_barrier_wait(&filtered);
	pthread_join(starter, NULL);
}

TEST(a_filter_for_all_threads_reaches_one_that_is_being_made)
{
	for (int round = 0; round < 5 * ROUNDS; round++)
		in_child(filter_while_threads_start);
}

HELPER(do_nothing)
{
	return 0;
}

/* The end of the stub's own page is unused, and is the one place that every program has. */
static void read_a_child_as_it_execs(void)
{
	const off_t place = STUB_BASE + STUB_SCRIPT_OFFSET + PAGE_SIZE - 1;
	char path[64], byte;
	int go[2], status;

	*(volatile char *)place = 'o';
	CHECK_OK(pipe(go));

	pid_t child = CHECK_OK(fork());
	if (!child) {
		CHECK_OK(read(go[0], &byte, 1));
		CHECK_OK(execl(helper_path(), "new", "--helper", "do_nothing", NULL));
	}
	snprintf(path, sizeof(path), "/proc/%d/mem", child);

	int memory = CHECK_OK(open(path, O_RDONLY));
	CHECK_EQ(pread(memory, &byte, 1, place), 1);
	CHECK_OK(write(go[1], "", 1));
	while (CHECK_OK(waitpid(child, &status, WNOHANG)) == 0)
		for (int i = 0; i < ROUNDS; i++)
			CHECK(pread(memory, &byte, 1, place) < 1 || byte == 'o');
	CHECK_EQ(status, 0);
}

TEST(memory_that_was_opened_before_an_exec_never_shows_the_new_program)
{
	if (!in_sandbox())
		test_skip("only the sandbox has a stub");
	for (int round = 0; round < ROUNDS; round++)
		in_child(read_a_child_as_it_execs);
}

static int contested;

static void do_nothing(int signo)
{
}

/* A signal to the group makes a clone that is under way give up, and start again. */
static void *take_the_number(void *unused)
{
	sigset_t all;

	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, NULL);
	for (int round = 0; round < 10 * ROUNDS; round++) {
		if (dup2(STDIN_FILENO, contested) < 0 && errno == EBUSY)
			continue;
		CHECK_OK(kill(0, SIGURG));
		usleep(300);
		CHECK_OK(close(contested));
		usleep(round);
	}
	finished = true;
	return unused;
}

TEST(a_clone_that_gives_up_closes_only_its_own_pidfd)
{
	contested = CHECK_OK(dup(STDIN_FILENO));
	close(contested);
	signal(SIGURG, do_nothing);

	pthread_t taker = start_thread(take_the_number);
	while (!finished) {
		int pidfd;
		pid_t child = CHECK_OK(syscall(SYS_clone, CLONE_PIDFD | SIGCHLD, 0, &pidfd, 0, 0));

		if (!child)
			_exit(0);
		if (pidfd != contested)
			close(pidfd);
		CHECK_EQ(child_status(child), 0);
	}
	pthread_join(taker, NULL);
}
