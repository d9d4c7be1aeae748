/* The `memory` file of a snapshot, and the memfds that are kept in it. */
#include "kernel/snapshot_stream.h"

#include "base/auto.h"

#include <string.h>
#include <sys/mman.h>

#define CHUNK_SIZE (64 * KIB)

struct extent {
	uint64_t position; /* in the memfd */
	uint64_t size; /* 0 ends the list */
	uint64_t offset; /* in `memory` */
};

/* Writes the runs of pages that are not zero. Returns 0 or a negative errno. */
static int write_sparsely(int fd, const char *pages, size_t size, uint64_t offset)
{
	for (size_t start = 0; start < size;) {
		size_t end = start;

		while (end < size && !memory_is_zero(pages + end, PAGE_SIZE))
			end += PAGE_SIZE;
		if (end == start) {
			start += PAGE_SIZE;
			continue;
		}
		while (start < end) {
			ssize_t done =
				pwrite(fd, pages + start, end - start, (off_t)(offset + start));

			if (done <= 0)
				return done < 0 ? -errno : -ENOSPC;
			start += done;
		}
	}
	return 0;
}

uint64_t snapshot_add_pages(struct snapshot *snapshot, const void *pages, size_t size)
{
	uint64_t offset = snapshot->memory_size;
	int result = snapshot_has_failed(snapshot)
			     ? 0
			     : write_sparsely(snapshot->memory_fd, pages, size, offset);

	if (result < 0)
		snapshot_fail(snapshot, result, "writing its memory: %s", strerror(-result));
	snapshot->memory_size += size;
	return offset;
}

bool snapshot_check_extent(struct snapshot *snapshot, uint64_t offset, uint64_t size)
{
	return snapshot_check(snapshot,
			      (offset | size) % PAGE_SIZE == 0 && offset <= snapshot->memory_size &&
				      size <= snapshot->memory_size - offset,
			      "pages lie outside its memory file");
}

void snapshot_copy_extent(struct snapshot *snapshot, uint64_t offset, uint64_t size, int fd,
			  uint64_t to)
{
	char chunk[CHUNK_SIZE];

	for (uint64_t done = 0; done < size && snapshot_check_extent(snapshot, offset, size);
	     done += CHUNK_SIZE) {
		size_t part = MIN(size - done, CHUNK_SIZE);
		int result = pread(snapshot->memory_fd, chunk, part, (off_t)(offset + done)) ==
					     (ssize_t)part
				     ? write_sparsely(fd, chunk, part, to + done)
				     : -EIO;

		if (result < 0)
			snapshot_fail(snapshot, result, "copying its pages: %s", strerror(-result));
	}
}

static void save_extent(struct snapshot *snapshot, int fd, uint64_t start, uint64_t end)
{
	struct extent extent = { start, end - start, snapshot->memory_size };
	char chunk[CHUNK_SIZE];

	for (uint64_t at = start; at < end && !snapshot_has_failed(snapshot); at += CHUNK_SIZE) {
		size_t part = MIN(end - at, CHUNK_SIZE);
		ssize_t got = pread(fd, chunk, part, (off_t)at);

		if (got < 0) {
			snapshot_fail(snapshot, -errno, "reading a file in memory: %m");
			return;
		}
		memset(chunk + got, 0, part - got);
		snapshot_add_pages(snapshot, chunk, part);
	}
	SNAPSHOT_FIELD(snapshot, "memfd.extent", extent);
}

static void save_memfd(struct snapshot *snapshot, int fd, struct snapshot_memfd *entry)
{
	struct extent end = { 0 };
	struct stat status;

	if (fstat(fd, &status) < 0) {
		snapshot_fail(snapshot, -errno, "reading a file in memory: %m");
		return;
	}
	*entry = (struct snapshot_memfd){ .device = status.st_dev, .inode = status.st_ino };
	SNAPSHOT_FIELD(snapshot, "memfd.size", status.st_size);
	for (off_t hole = 0, data; (data = lseek(fd, hole, SEEK_DATA)) >= 0;) {
		hole = (off_t)align_up(lseek(fd, data, SEEK_HOLE), PAGE_SIZE);
		if (!snapshot_check(snapshot, hole > data, "a file in memory"))
			return;
		save_extent(snapshot, fd, align_down(data, PAGE_SIZE), hole);
	}
	if (errno != ENXIO)
		snapshot_fail(snapshot, -errno, "reading a file in memory: %m");
	SNAPSHOT_FIELD(snapshot, "memfd.extent", end);
}

static int load_memfd(struct snapshot *snapshot)
{
	AUTO(close) int fd = memfd_create("picket-file", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	struct extent extent;
	off_t size;

	if (fd < 0)
		snapshot_fail(snapshot, -errno, "making a file in memory: %m");
	SNAPSHOT_FIELD(snapshot, "memfd.size", size);
	for (;;) {
		SNAPSHOT_FIELD(snapshot, "memfd.extent", extent);
		if (!extent.size)
			break;
		snapshot_copy_extent(snapshot, extent.offset, extent.size, fd, extent.position);
	}
	return snapshot_check(snapshot, ftruncate(fd, size) == 0, "a file's size") ? fd_take(&fd)
										   : -1;
}

void snapshot_memfd(struct snapshot *snapshot, int *fd)
{
	struct snapshot_memfd entry = { .fd = -1 };

	if (snapshot->loading)
		*fd = entry.fd = load_memfd(snapshot);
	else
		save_memfd(snapshot, *fd, &entry);
	buffer_add(&snapshot->memfds, &entry, sizeof(entry));
	if (snapshot->memfds.failed)
		snapshot_check_memory(snapshot, NULL);
}
