/* Takes memory in one of the ways that a guest can: hog WAY MIB [PATH]. It stops at MIB, or at the
 * first refusal, prints how much it got, and then waits for the end of its standard input. */
#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
	PAGE = 4096,
	CHUNK = 16 * PAGE,
	MIB = 1 << 20,
	THREADS = 4,
};

static char chunk[CHUNK];
static size_t wanted;
static const char *path;

static char *map(size_t size, int fd)
{
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED, fd, 0);

	if (memory == MAP_FAILED) {
		perror("mmap");
		exit(EXIT_FAILURE);
	}
	return memory;
}

static size_t touch(volatile char *memory, size_t size)
{
	for (size_t at = 0; at < size; at += PAGE)
		memory[at] = 1;
	return size;
}

static size_t by_touching(void)
{
	return touch(map(wanted, -1), wanted);
}

static void *touch_share(void *memory)
{
	touch(memory, wanted / THREADS);
	return NULL;
}

static size_t by_threads(void)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		if (pthread_create(&threads[i], NULL, touch_share, map(wanted / THREADS, -1)))
			exit(EXIT_FAILURE);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return wanted;
}

/* Here it is the kernel that first touches each page. */
static size_t by_reading(void)
{
	char *memory = map(wanted, -1);
	int zero = open("/dev/zero", O_RDONLY);
	size_t got = 0;

	for (; got < wanted; got += CHUNK) {
		struct iovec parts[] = { { chunk, 1 }, { memory + got, CHUNK } };

		if (readv(zero, parts, 2) < 0)
			break;
	}
	return got;
}

static int open_file(void)
{
	int fd = path ? open(path, O_RDWR | O_CREAT, 0600) : memfd_create("hog", 0);

	if (fd < 0) {
		perror("open");
		exit(EXIT_FAILURE);
	}
	return fd;
}

static size_t fill(int fd, size_t most)
{
	size_t got = 0;

	for (ssize_t size; got < most && (size = write(fd, chunk, sizeof(chunk))) > 0;)
		got += size;
	return got;
}

static size_t by_writing(void)
{
	return fill(open_file(), wanted);
}

static size_t by_mapping(void)
{
	int fd = open_file();

	return ftruncate(fd, (off_t)wanted) < 0 ? 0 : touch(map(wanted, fd), wanted);
}

static size_t fill_many(bool (*connect_pair)(int ends[2]))
{
	size_t got = 0;
	int ends[2];

	while (got < wanted && connect_pair(ends) && fcntl(ends[1], F_SETFL, O_NONBLOCK) == 0) {
		got += fill(ends[1], wanted - got);
		if (errno != EAGAIN)
			break;
	}
	return got;
}

static bool connect_pipe(int ends[2])
{
	return pipe(ends) == 0;
}

static bool connect_unix(int ends[2])
{
	return socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0;
}

static bool connect_tcp(int ends[2])
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct sockaddr *name = (struct sockaddr *)&address;
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	ends[1] = socket(AF_INET, SOCK_STREAM, 0);
	return bind(listener, name, size) == 0 && listen(listener, 1) == 0 &&
	       getsockname(listener, name, &size) == 0 && connect(ends[1], name, size) == 0 &&
	       (ends[0] = accept(listener, NULL, NULL)) >= 0 && close(listener) == 0;
}

static size_t by_pipes(void)
{
	return fill_many(connect_pipe);
}

static size_t by_unix(void)
{
	return fill_many(connect_unix);
}

static size_t by_tcp(void)
{
	return fill_many(connect_tcp);
}

static const struct {
	const char *name;
	size_t (*take)(void);
} ways[] = {
	{ "touch", by_touching }, { "threads", by_threads }, { "read", by_reading },
	{ "write", by_writing },  { "map", by_mapping },     { "pipes", by_pipes },
	{ "unix", by_unix },	  { "tcp", by_tcp },
};

int main(int argc, char **argv)
{
	struct rlimit files;

	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	for (size_t i = 0; argc > 2 && i < sizeof(ways) / sizeof(*ways); i++) {
		if (strcmp(argv[1], ways[i].name) != 0)
			continue;
		wanted = strtoul(argv[2], NULL, 0) * MIB;
		path = argv[3];
		printf("%zu\n", ways[i].take() / MIB);
		fflush(stdout);
		return read(STDIN_FILENO, chunk, 1) < 0;
	}
	fprintf(stderr, "usage: hog WAY MIB [PATH]\n");
	return EXIT_FAILURE;
}
