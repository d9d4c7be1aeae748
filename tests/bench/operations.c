/* Times single operations, and work that should grow in step with its size. Runs inside the
 * container, in a folder that it may fill.
 *
 *	operations NAME		prints nanoseconds for one operation
 *	operations NAME SIZE	prints nanoseconds for the whole work */
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define FILE_NAME "/usr/lib/python3.11/os.py"
#define MEASURE_NS 3e8
#define WARM_UP_NS 5e7

enum {
	PAGE = 4096,
	MAPPED_PAGES = 16,
	BATCH = 16,
	SLEEPERS = 1000,
	SMALL_STACK = 64 * 1024
};

static int file, there[2], back[2];

#define CHECK(call)                          \
	({                                   \
		long result = (long)(call);  \
		if (result < 0)              \
			err(1, "%s", #call); \
		result;                      \
	})

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void do_stat(void)
{
	struct stat status;

	CHECK(stat(FILE_NAME, &status));
}

static void do_open(void)
{
	CHECK(close(CHECK(open(FILE_NAME, O_RDONLY))));
}

static void do_read(void)
{
	char page[PAGE];

	if (pread(file, page, sizeof(page), 0) != sizeof(page))
		err(1, "pread");
}

static void do_map(void)
{
	size_t size = (size_t)MAPPED_PAGES * PAGE;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (memory == MAP_FAILED)
		err(1, "mmap");
	for (size_t offset = 0; offset < size; offset += PAGE)
		memory[offset] = 1;
	CHECK(munmap(memory, size));
}

static void reap(void)
{
	int status;

	CHECK(wait(&status));
	if (status != 0)
		errx(1, "a child ended with status %#x", status);
}

static void do_fork(void)
{
	if (CHECK(fork()) == 0)
		_exit(0);
	reap();
}

static void do_exec(void)
{
	if (CHECK(fork()) == 0)
		_exit(execl("/bin/true", "true", NULL));
	reap();
}

static void *idle(void *argument)
{
	return argument;
}

static void do_thread(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, idle, NULL) || pthread_join(thread, NULL))
		errx(1, "cannot run a thread");
}

static void do_pipe(void)
{
	char byte = 0;

	CHECK(write(there[1], &byte, 1));
	CHECK(read(back[0], &byte, 1));
}

static void take_signal(int signo)
{
	(void)signo;
}

static void handle_signal(void)
{
	CHECK(sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = take_signal }, NULL));
}

static void do_signal(void)
{
	CHECK(raise(SIGUSR1));
}

static void start_echo(void)
{
	char byte;

	if (CHECK(fork()) > 0)
		return;
	close(there[1]);
	while (read(there[0], &byte, 1) == 1)
		CHECK(write(back[1], &byte, 1));
	_exit(0);
}

static void *sleep_on_pipe(void *argument)
{
	char byte = 0;

	CHECK(write(back[1], &byte, 1));
	CHECK(read(there[0], &byte, 1));
	return argument;
}

static void start_sleepers(void)
{
	pthread_attr_t attributes;
	pthread_t thread;
	char byte;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, SMALL_STACK);
	for (int i = 0; i < SLEEPERS; i++) {
		if (pthread_create(&thread, &attributes, sleep_on_pipe, NULL))
			errx(1, "cannot start thread %d", i);
		CHECK(read(back[0], &byte, 1));
	}
}

static void grow_files(long count)
{
	char name[32];
	struct stat status;

	for (long i = 0; i < count; i++) {
		snprintf(name, sizeof(name), "f%ld", i);
		CHECK(close(CHECK(creat(name, S_IRUSR))));
	}
	DIR *folder = opendir(".");
	for (struct dirent *entry; folder && (entry = readdir(folder));)
		CHECK(stat(entry->d_name, &status));
	if (!folder || closedir(folder) < 0)
		err(1, "listing");
	for (long i = 0; i < count; i++) {
		snprintf(name, sizeof(name), "f%ld", i);
		CHECK(unlink(name));
	}
}

static void grow_descriptors(long count)
{
	int first = CHECK(eventfd(0, 0));

	for (long i = 1; i < count; i++)
		CHECK(eventfd(0, 0));
	for (int i = 0; i < count; i++)
		CHECK(eventfd_write(first + i, 1));
	for (int i = 0; i < count; i++)
		CHECK(close(first + i));
}

static void grow_processes(long count)
{
	char byte;

	for (long i = 0; i < count; i++) {
		if (CHECK(fork()) == 0) {
			close(there[1]);
			_exit(read(there[0], &byte, 1) != 0);
		}
	}
	close(there[1]);
	for (long i = 0; i < count; i++)
		reap();
}

static const struct operation {
	const char *name;
	void (*once)(void);
	void (*prepare)(void);
	void (*grow)(long count);
} operations[] = {
	{ "stat", .once = do_stat },
	{ "open", .once = do_open },
	{ "read", .once = do_read },
	{ "map", .once = do_map },
	{ "fork", .once = do_fork },
	{ "exec", .once = do_exec },
	{ "thread", .once = do_thread },
	{ "pipe", .once = do_pipe, .prepare = start_echo },
	{ "signal", .once = do_signal, .prepare = handle_signal },
	{ "crowded", .once = do_stat, .prepare = start_sleepers },
	{ "files", .grow = grow_files },
	{ "descriptors", .grow = grow_descriptors },
	{ "processes", .grow = grow_processes },
};

static double repeat(void (*once)(void), double duration)
{
	double start = now();
	double count = 0;

	do {
		for (int i = 0; i < BATCH; i++)
			once();
		count += BATCH;
	} while (now() - start < duration);
	return (now() - start) / count;
}

static double measure(const struct operation *operation, long size)
{
	if (operation->prepare)
		operation->prepare();
	if (operation->once) {
		repeat(operation->once, WARM_UP_NS);
		return repeat(operation->once, MEASURE_NS);
	}

	double start = now();
	operation->grow(size);
	return now() - start;
}

int main(int argc, char **argv)
{
	file = CHECK(open(FILE_NAME, O_RDONLY));
	CHECK(pipe(there));
	CHECK(pipe(back));
	for (size_t i = 0; argc > 1 && i < sizeof(operations) / sizeof(*operations); i++) {
		if (strcmp(argv[1], operations[i].name) == 0) {
			printf("%.0f\n",
			       measure(&operations[i], argc > 2 ? strtol(argv[2], NULL, 0) : 1));
			return 0;
		}
	}
	errx(2, "usage: operations NAME [SIZE]");
}
