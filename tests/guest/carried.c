/* Calls through the C library, which the sandbox patches, behave as its own instructions would. */
#include "tests/guest/harness.h"

#include <link.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/time.h>

enum {
	CALLS_TO_GET_PATCHED = 500,
	ROUNDS = 3000
};

static void warm_up(void)
{
	for (int i = 0; i < CALLS_TO_GET_PATCHED; i++)
		getppid();
}

TEST(syscall_makes_any_call)
{
	struct stat root;
	int word = 1;

	warm_up();
	CHECK_EQ(syscall(SYS_getpid), getpid());
	CHECK_OK(syscall(SYS_newfstatat, AT_FDCWD, "/", &root, 0));
	CHECK(S_ISDIR(root.st_mode));
	CHECK_ERRNO(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL), EAGAIN);
	CHECK_ERRNO(syscall(-1), ENOSYS);
	CHECK_ERRNO(syscall(2000), ENOSYS);

	/* The sixth argument is the one that the patch moves. */
	int fd = CHECK_OK(memfd_create("pages", 0));
	CHECK_EQ(pwrite(fd, "second", 7, 4096), 7);
	CHECK_STR((char *)CHECK_OK(syscall(SYS_mmap, NULL, 4096, PROT_READ, MAP_SHARED, fd, 4096L)),
		  "second");

	pid_t child = CHECK_OK(syscall(SYS_fork));
	if (!child)
		_exit(7);
	CHECK_EQ(child_status(child), 7);
}

static void *echo(void *socket)
{
	int value;

	while (recv(*(int *)socket, &value, sizeof(value), 0) == sizeof(value))
		CHECK_EQ(send(*(int *)socket, &value, sizeof(value), 0), sizeof(value));
	return NULL;
}

static volatile sig_atomic_t ticks;

static int holds_code(struct dl_phdr_info *object, size_t size, void *address)
{
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];

		if (segment->p_type == PT_LOAD &&
		    (uintptr_t)address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz)
			return 1;
	}
	return 0;
}

static void *volatile interrupted_at[ROUNDS];

static void tick(int signo, siginfo_t *info, void *context)
{
	if (ticks < ROUNDS)
		interrupted_at[ticks++] =
			(void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
	else /* On a slow machine, the signals could take all of the time. */
		setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
}

TEST(signals_amid_the_calls_of_threads_lose_nothing_and_see_no_patch)
{
	struct sigaction action = { .sa_sigaction = tick, .sa_flags = SA_SIGINFO | SA_RESTART };
	const struct timeval often = { .tv_usec = 200 };
	pthread_t thread;
	int ends[2];

	warm_up();
	CHECK_OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));
	CHECK_EQ(pthread_create(&thread, NULL, echo, &ends[1]), 0);
	CHECK_OK(sigaction(SIGALRM, &action, NULL));
	CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){ often, often }, NULL));
	for (int sent = 0; sent < ROUNDS || !ticks; sent++) {
		int received;

		CHECK_EQ(send(ends[0], &sent, sizeof(sent), 0), sizeof(sent));
		CHECK_EQ(recv(ends[0], &received, sizeof(received), 0), sizeof(received));
		CHECK_EQ(received, sent);
	}
	CHECK_OK(setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL));

	void *result;
	CHECK_EQ(pthread_cancel(thread), 0);
	CHECK_EQ(pthread_join(thread, &result), 0);
	CHECK(result == PTHREAD_CANCELED);
	for (int i = 0; i < ticks; i++)
		CHECK(!interrupted_at[i] || dl_iterate_phdr(holds_code, interrupted_at[i]));
}
