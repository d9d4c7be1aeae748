#include "layer/span.h"

#include "base/auto.h"
#include "base/crc.h"

/* The store's format depends on it. */
#define PIECE_SIZE (64 * KIB)

void span_close_auto(struct span *span)
{
	fd_close(&span->fd);
}

int span_read(const struct span *span, uint64_t at, void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = pread(span->fd, (char *)bytes + done, size - done,
				      (off_t)(span->offset + at + done));

		if (count <= 0) {
			memset((char *)bytes + done, 0, size - done);
			return count < 0 ? -errno : 0;
		}
		done += count;
	}
	return 0;
}

static int span_write(const struct span *span, uint64_t at, const char *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = pwrite(span->fd, bytes + done, size - done,
				       (off_t)(span->offset + at + done));

		if (count < 0)
			return -errno;
		done += count;
	}
	return 0;
}

/* Where the host cannot tell, all is data. */
bool span_find_data(const struct span *span, uint64_t from, struct change_extent *extent)
{
	off_t end = (off_t)(span->offset + span->size);
	off_t start = (off_t)(span->offset + from);

	if (from >= span->size)
		return false;

	off_t data = lseek(span->fd, start, SEEK_DATA);
	if (data >= end || (data < 0 && errno == ENXIO))
		return false;
	start = MAX(start, data);

	off_t hole = lseek(span->fd, start, SEEK_HOLE);
	*extent = (struct change_extent){ start - span->offset,
					  (hole > start ? MIN(hole, end) : end) - start };
	return true;
}

static uint32_t checksum_extend(uint32_t crc, uint64_t at, const char *piece, size_t size)
{
	struct {
		uint32_t before, own;
		uint64_t at;
	} link = { crc, crc32c(piece, size), at };

	return crc32c((const char *)&link, sizeof(link));
}

int span_checksum(const struct span *span, const struct span *copy, uint32_t *crc)
{
	static char piece[PIECE_SIZE];
	struct change_extent next;

	*crc = 0;
	for (uint64_t at = 0; at < span->size;) {
		size_t size = MIN(span->size - at, sizeof(piece));
		int result = span_read(span, at, piece, size);

		if (result == 0 && memory_is_zero(piece, size)) {
			at = span_find_data(span, at + size, &next)
				     ? align_down(next.offset, PIECE_SIZE)
				     : span->size;
			continue;
		}
		result = result ?: copy ? span_write(copy, at, piece, size) : 0;
		if (result < 0)
			return result;
		*crc = checksum_extend(*crc, at, piece, size);
		at += size;
	}
	return 0;
}

bool span_equals(const struct span *one, const struct span *other)
{
	static char first[PIECE_SIZE], second[PIECE_SIZE];

	for (uint64_t at = 0; at < one->size; at += PIECE_SIZE) {
		size_t size = MIN(one->size - at, PIECE_SIZE);

		if (span_read(one, at, first, size) < 0 || span_read(other, at, second, size) < 0 ||
		    memcmp(first, second, size) != 0)
			return false;
	}
	return one->size == other->size;
}
