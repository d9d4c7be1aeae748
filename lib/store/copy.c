#include "store/copy.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* The host copies by itself only within one file system. */
static ssize_t copy_some(int from, off_t at, int to, off_t to_at, size_t size, char *buffer)
{
	ssize_t count = copy_file_range(from, &at, to, &to_at, size, 0);

	if (count >= 0 || (errno != EXDEV && errno != EINVAL && errno != EOPNOTSUPP))
		return count;
	count = pread(from, buffer, MIN(size, COPY_BUFFER_SIZE), at);
	return count <= 0 ? count : pwrite(to, buffer, count, to_at);
}

int copy_data(int from, int64_t offset, int64_t size, int to, char buffer[COPY_BUFFER_SIZE])
{
	struct stat source;

	if (fstat(from, &source) < 0)
		return -errno;

	off_t end = MAX(offset, MIN(offset + size, source.st_size));
	for (off_t at = offset; at < end;) {
		at = lseek(from, at, SEEK_DATA);

		off_t hole = at < 0 ? at : lseek(from, at, SEEK_HOLE);
		if (hole < 0 && errno != ENXIO)
			return -errno;
		if (hole <= at)
			break;
		while (at < MIN(hole, end)) {
			ssize_t count =
				copy_some(from, at, to, at - offset, MIN(hole, end) - at, buffer);

			if (count < 0)
				return -errno;
			if (count == 0)
				end = at;
			at += count;
		}
	}
	return ftruncate(to, end - offset) < 0 ? -errno : 0;
}
