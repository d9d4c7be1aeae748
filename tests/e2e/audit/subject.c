/* The guest of audit.sh: makes the calls whose records the tests look for. */
#include <fcntl.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	MARKED_SIZE = 7 * 4096,
	UNKNOWN_CALL = 499
};

static char shifting[] = "/tmp/a";

static void *shift(void *unused)
{
	for (;;)
		((volatile char *)shifting)[sizeof(shifting) - 2] ^= 'a' ^ 'b';
	return unused;
}

/* /tmp/a exists and /tmp/b does not, so each result shows which name the sentry acted on. */
static void race(long count)
{
	pthread_t thread;

	close(creat("/tmp/a", S_IRUSR));
	pthread_create(&thread, NULL, shift, NULL);
	while (count--)
		syscall(SYS_access, shifting, F_OK);
}

static void repeat(long count)
{
	while (count--) {
		syscall(SYS_getppid);
		munmap(mmap(NULL, MARKED_SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
		       MARKED_SIZE);
		syscall(SYS_sched_yield);
	}
}

static void ask_too_much(void)
{
	syscall(SYS_io_uring_setup, 0, 0);
	syscall(SYS_bpf, 0, 0, 0);
	syscall(SYS_userfaultfd, 0);
	syscall(UNKNOWN_CALL);
}

int main(int argc, char **argv)
{
	long count = argc > 2 ? strtol(argv[2], NULL, 0) : 0;
	int word = 0;

	if (strcmp(argv[1], "repeat") == 0)
		repeat(count);
	else if (strcmp(argv[1], "race") == 0)
		race(count);
	else if (strcmp(argv[1], "unsupported") == 0)
		ask_too_much();
	else if (strcmp(argv[1], "futex") == 0)
		syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL);
	else if (strcmp(argv[1], "pause") == 0)
		syscall(SYS_pause);
	else
		return 2;
	return 0;
}
