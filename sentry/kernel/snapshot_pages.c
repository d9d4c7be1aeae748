/* Host files in memory, whose pages a snapshot keeps in its memory files. */
#include "kernel/snapshot_stream.h"

#include "base/auto.h"

#include <string.h>
#include <sys/mman.h>

void snapshot_copy_extent(struct snapshot *snapshot, const struct snapshot_extent *extent, int fd)
{
	static char chunk[SNAPSHOT_CHUNK_SIZE];

	for (uint64_t done = 0; done < extent->size && snapshot_check_extent(snapshot, extent);
	     done += sizeof(chunk)) {
		size_t part = MIN(extent->size - done, sizeof(chunk));
		int result =
			pread(snapshot_place_fd(snapshot, extent->place), chunk, part,
			      snapshot_place_offset(extent->place + done)) == (ssize_t)part
				? snapshot_write_sparsely(fd, chunk, part, extent->position + done)
				: -EIO;

		if (result == -ENOSPC)
			snapshot_fail(snapshot, result, "its files do not fit in --disk");
		else if (result < 0)
			snapshot_fail(snapshot, result, "copying its pages: %s", strerror(-result));
	}
}

static void read_file(struct snapshot *snapshot, const struct page_source *source, char *chunk,
		      size_t size, uint64_t position)
{
	ssize_t got = pread(source->fd, chunk, size, (off_t)position);

	if (got < 0)
		snapshot_fail(snapshot, -errno, "reading a file in memory: %m");
	else
		memset(chunk + got, 0, size - got);
}

static void save_contents(struct snapshot *snapshot, int fd, struct snapshot_memfd *entry)
{
	struct page_source source = { .field = "memfd.extent", .read = read_file, .fd = fd };
	struct snapshot_extent end = { 0 };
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
		snapshot_save_pages(snapshot, &source, align_down(data, PAGE_SIZE), hole);
	}
	if (errno != ENXIO)
		snapshot_fail(snapshot, -errno, "reading a file in memory: %m");
	SNAPSHOT_FIELD(snapshot, "memfd.extent", end);
}

static bool load_contents(struct snapshot *snapshot, int fd)
{
	bool can_copy = snapshot->memory.count || !snapshot_is_for_files(snapshot);
	bool is_whole = true;
	struct snapshot_extent extent;
	off_t size;

	SNAPSHOT_FIELD(snapshot, "memfd.size", size);
	for (;;) {
		SNAPSHOT_FIELD(snapshot, "memfd.extent", extent);
		if (!extent.size)
			break;
		if (can_copy)
			snapshot_copy_extent(snapshot, &extent, fd);
		is_whole = can_copy;
	}
	snapshot_check(snapshot, ftruncate(fd, size) == 0, "a file's size");
	return is_whole;
}

static bool visit_contents(struct snapshot *snapshot, int fd, bool stays_open)
{
	struct snapshot_memfd entry = { .fd = stays_open ? fd : -1 };
	bool is_whole = true;

	if (snapshot->loading)
		is_whole = load_contents(snapshot, fd);
	else
		save_contents(snapshot, fd, &entry);
	buffer_add(&snapshot->memfds, &entry, sizeof(entry));
	if (snapshot->memfds.failed)
		snapshot_check_memory(snapshot, NULL);
	return is_whole;
}

bool snapshot_contents(struct snapshot *snapshot, int fd)
{
	return visit_contents(snapshot, fd, false);
}

void snapshot_memfd(struct snapshot *snapshot, int *fd)
{
	if (snapshot->loading &&
	    (*fd = memfd_create("picket-file", MFD_CLOEXEC | MFD_ALLOW_SEALING)) < 0)
		snapshot_fail(snapshot, -errno, "making a file in memory: %m");
	visit_contents(snapshot, *fd, true);
	if (snapshot->loading && snapshot_has_failed(snapshot))
		fd_close(fd);
}
