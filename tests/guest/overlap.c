/* Calls that overlap: one changes what another has looked at and is about to rely on. */
#include "tests/guest/harness.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

enum {
	PAGE = 4096,
	ROUNDS = 150,
	STRANGER = 54321,
	OTHER_GROUP = 54322
};

static atomic_long heap;
static atomic_bool stop;

static long current_break(void)
{
	return syscall(SYS_brk, 0);
}

static void *move_break(void *pages)
{
	while (!heap)
		sched_yield();
	while (!stop) {
		syscall(SYS_brk, heap + (long)pages * PAGE);
		syscall(SYS_brk, heap + PAGE);
	}
	return NULL;
}

static void start_heap(void)
{
	long start = (current_break() + PAGE - 1) & -PAGE;

	syscall(SYS_brk, start + PAGE);
	heap = start;
}

/* Everything below the break is mapped, and the page above it is not. */
static bool heap_ends_at_break(void)
{
	long end = current_break();

	return msync((void *)heap, end - heap, MS_ASYNC) == 0 &&
	       msync((void *)end, PAGE, MS_ASYNC) < 0;
}

TEST(fork_beside_brk)
{
	pthread_t other;

	if (!in_sandbox())
		test_skip(
			"Linux copies the break before it locks the mappings, and loses this race");
	CHECK_EQ(pthread_create(&other, NULL, move_break, (void *)8), 0);
	start_heap();
	for (int round = 0; round < ROUNDS; round++) {
		pid_t child = CHECK_OK(fork());

		if (child == 0)
			_exit(!heap_ends_at_break());
		CHECK_EQ(child_status(child), 0);
	}
}

TEST(brk_beside_brk)
{
	pthread_t other;

	CHECK_EQ(pthread_create(&other, NULL, move_break, (void *)8), 0);
	start_heap();
	for (int round = 0; round < 10 * ROUNDS; round++) {
		long wanted = heap + (round % 5 + 1) * PAGE;

		CHECK_EQ(syscall(SYS_brk, wanted), wanted);
	}
	stop = true;
	pthread_join(other, NULL);
	CHECK(heap_ends_at_break());
}

static void copy_self(const char *name)
{
	int from = CHECK_OK(open(helper_path(), O_RDONLY));
	int to = CHECK_OK(open(name, O_WRONLY | O_CREAT, 0755));

	while (CHECK_OK(sendfile(to, from, NULL, INT32_MAX)) > 0)
		continue;
	close(from);
	close(to);
	if (access(name, X_OK) < 0)
		test_skip("this folder is mounted noexec");
}

HELPER(say_and_pause)
{
	return write(atoi(argv[argc - 1]), "", 1) < 0 || pause();
}

/* Returns the running program, or 0 if it was busy. */
static pid_t try_to_run(const char *path)
{
	int started[2];
	char number[16];

	CHECK_OK(pipe(started));
	snprintf(number, sizeof(number), "%d", started[1]);

	pid_t child = CHECK_OK(fork());
	if (child == 0) {
		CHECK_ERRNO(execl(path, path, "--helper", "say_and_pause", number, NULL), ETXTBSY);
		_exit(0);
	}
	close(started[1]);
	if (read(started[0], number, 1) == 1)
		return child;
	CHECK_EQ(child_status(child), 0);
	return 0;
}

TEST(exec_beside_an_open_that_waits_for_a_lease)
{
	sigset_t notice;

	copy_self("program");
	sigemptyset(&notice);
	sigaddset(&notice, SIGIO);
	sigprocmask(SIG_BLOCK, &notice, NULL);

	int holder = CHECK_OK(open("program", O_RDONLY | O_CLOEXEC));
	CHECK_OK(fcntl(holder, F_SETLEASE, F_RDLCK));

	pid_t writer = CHECK_OK(fork());
	if (writer == 0)
		_exit(open("program", O_WRONLY) < 0 ? errno : 0);
	CHECK_EQ(sigwaitinfo(&notice, NULL), SIGIO);
	wait_until_asleep(writer);

	pid_t running = try_to_run("./program");
	CHECK_OK(fcntl(holder, F_SETLEASE, F_UNLCK));
	CHECK_EQ(child_status(writer), running ? ETXTBSY : 0);
	if (running)
		kill(running, SIGKILL);
}

HELPER(is_not_root)
{
	(void)argc, (void)argv;
	return geteuid() == 0;
}

static void *change_mode(void *path)
{
	while (!stop) {
		chmod(path, 0755);
		chmod(path, S_ISUID | 0750);
	}
	return NULL;
}

/* The program is never both set-user-ID and one that the stranger may run. */
TEST(exec_beside_chmod)
{
	pthread_t other;

	copy_self("program");
	CHECK_OK(chmod(".", 0755));
	CHECK_EQ(pthread_create(&other, NULL, change_mode, "program"), 0);
	for (int round = 0; round < ROUNDS / 3; round++) {
		pid_t child = CHECK_OK(fork());

		if (child == 0) {
			CHECK_OK(syscall(SYS_setgroups, 0, NULL));
			CHECK_OK(setgid(OTHER_GROUP));
			CHECK_OK(setuid(STRANGER));
			CHECK_ERRNO(execl("./program", "program", "--helper", "is_not_root", NULL),
				    EACCES);
			_exit(0);
		}
		CHECK_EQ(child_status(child), 0);
	}
}
