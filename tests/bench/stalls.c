/* Times another process's calls beside one long call. Runs inside the container.
 *
 *	stalls NAME FILE SIZE	prints the nanoseconds of the worst stat()
 *
 * For `copy-up`, FILE lies in an overlay's lower layer already. The others make it. */
#include <err.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_SECOND 1000000000L
/* Picket patches the C library once, some calls into a run. That stall has another cause. */
#define WARM_UP_CALLS 1000

#define CHECK(call)                          \
	({                                   \
		long result = (long)(call);  \
		if (result < 0)              \
			err(1, "%s", #call); \
		result;                      \
	})

enum phase {
	STARTING,
	READY,
	FINISHED
};

static const char *path;
static long size;
static char *bytes;
static int file;

static long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

static void make_empty(void)
{
	bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (bytes == MAP_FAILED)
		err(1, "mmap");
	memset(bytes, 1, size);
	file = CHECK(open(path, O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR));
}

static void do_write(void)
{
	if (CHECK(write(file, bytes, size)) != size)
		errx(1, "a short write");
}

static void make_full(void)
{
	make_empty();
	do_write();
}

static void do_read(void)
{
	if (CHECK(pread(file, bytes, size, 0)) != size)
		errx(1, "a short read");
}

static void do_copy_up(void)
{
	CHECK(write(CHECK(open(path, O_WRONLY | O_APPEND)), "", 1));
}

static void do_allocate(void)
{
	CHECK(fallocate(file, 0, 0, size));
}

static void do_truncate(void)
{
	CHECK(ftruncate(file, 0));
}

static void do_remove(void)
{
	CHECK(close(file));
	CHECK(unlink(path));
}

static const struct stall {
	const char *name;
	void (*prepare)(void);
	void (*run)(void);
} stalls[] = {
	{ "read", make_full, do_read },		{ "write", make_empty, do_write },
	{ "copy-up", NULL, do_copy_up },	{ "fallocate", make_empty, do_allocate },
	{ "truncate", make_full, do_truncate }, { "unlink", make_full, do_remove },
};

static void watch(_Atomic enum phase *phase, int start)
{
	struct stat status;
	long worst = 0;
	char byte;

	CHECK(read(start, &byte, 1));
	for (int i = 0; i < WARM_UP_CALLS; i++)
		CHECK(stat("/usr/bin", &status));
	for (*phase = READY; *phase != FINISHED;) {
		long before = now();

		CHECK(stat("/usr/bin", &status));

		long taken = now() - before;
		worst = taken > worst ? taken : worst;
	}
	printf("%ld\n", worst);
}

static int measure(const struct stall *stall)
{
	_Atomic enum phase *phase = mmap(NULL, sizeof(*phase), PROT_READ | PROT_WRITE,
					 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int start[2], status;

	if (phase == MAP_FAILED)
		err(1, "mmap");
	CHECK(pipe(start));
	if (CHECK(fork()) == 0) {
		watch(phase, start[0]);
		return 0;
	}
	if (stall->prepare)
		stall->prepare();
	CHECK(write(start[1], "", 1));
	while (*phase != READY)
		usleep(1000);
	stall->run();
	*phase = FINISHED;
	CHECK(wait(&status));
	return status != 0;
}

int main(int argc, char **argv)
{
	for (size_t i = 0; argc == 4 && i < sizeof(stalls) / sizeof(*stalls); i++) {
		if (strcmp(argv[1], stalls[i].name) == 0) {
			path = argv[2];
			size = strtol(argv[3], NULL, 0);
			return measure(&stalls[i]);
		}
	}
	errx(2, "usage: stalls NAME FILE SIZE");
}
