#include "base/io.h"

#include "base/auto.h"
#include "base/clock.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>

int io_write_all(int fd, const void *bytes, size_t size)
{
	for (const char *next = bytes; size;) {
		ssize_t done = TEMP_FAILURE_RETRY(write(fd, next, size));

		if (done < 0)
			return -errno;
		next += done;
		size -= done;
	}
	return 0;
}

int io_read_all(int fd, struct buffer *out)
{
	char chunk[16 * KIB];

	for (;;) {
		ssize_t size = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)));

		if (size < 0)
			return -errno;
		buffer_add(out, chunk, size);
		if (out->failed)
			return out->limit ? -EFBIG : -ENOMEM;
		if (!size)
			return 0;
	}
}

int io_read_file(int directory, const char *path, struct buffer *out)
{
	AUTO(close) int fd = openat(directory, path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : io_read_all(fd, out);
}

int io_write_file(int directory, const char *path, const char *text)
{
	AUTO(close) int fd = openat(directory, path, O_WRONLY | O_CLOEXEC);

	return fd < 0 ? -errno : io_write_all(fd, text, strlen(text));
}

int io_fill_standard(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
			return -errno;
	return 0;
}

int io_await_input(int fd, int64_t deadline)
{
	struct pollfd source = { .fd = fd, .events = POLLIN };
	int ready;

	do {
		int64_t left = deadline - clock_now();
		struct timespec rest = ns_to_timespec(MAX(left, 0));

		ready = ppoll(&source, 1, deadline == NO_DEADLINE ? NULL : &rest, NULL);
	} while (ready < 0 && errno == EINTR);
	return ready < 0 ? -errno : ready ? 0 : -ETIMEDOUT;
}
