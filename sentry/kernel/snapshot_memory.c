/* The memory files of a snapshot: its own, and those that it shares with earlier snapshots.
 *
 * Pages are saved in chunks. A chunk that an earlier file has already is not written again: the
 * state points there. Nothing tracks what a guest has written, so a chunk is found by its contents.
 * It usually follows the one that was found before it. Otherwise its checksum leads to it, through
 * the index with which each file ends. Either way the bytes are compared, so a wrong index can cost
 * only space.
 *
 *	pages, with holes for those that are zero
 *	a struct indexed_chunk for each chunk that is not all zero
 *	padding, and a struct index_footer that ends a page */
#include "kernel/snapshot_stream.h"

#include "base/auto.h"
#include "base/crc.h"

#include <string.h>

#define FILE_SHIFT 48
#define INDEX_MAGIC UINT64_C(0x7865646e692d6b70) /* "pk-index" */

enum {
	INDEXED_PER_READ = 1024,
	PROBES_MAX = 8
};

struct indexed_chunk {
	uint32_t crc, size;
	uint64_t place;
};

struct index_footer {
	uint64_t start, count, magic;
};

static uint64_t place_in(size_t file, uint64_t offset)
{
	return (uint64_t)file << FILE_SHIFT | offset;
}

static size_t file_of(uint64_t place)
{
	return place >> FILE_SHIFT;
}

int64_t snapshot_place_offset(uint64_t place)
{
	return (int64_t)(place & (place_in(1, 0) - 1));
}

int snapshot_place_fd(const struct snapshot *snapshot, uint64_t place)
{
	return snapshot->memory.files[file_of(place)].fd;
}

void snapshot_open_memory(struct snapshot *snapshot, const int *fds, size_t count)
{
	struct snapshot_memory *memory = &snapshot->memory;

	if (!snapshot_check(snapshot, count <= MEMORY_FILES_MAX, "its memory files"))
		return;
	for (; memory->count < count; memory->count++) {
		struct stat status = { 0 };

		if (fstat(fds[memory->count], &status) < 0)
			snapshot_fail(snapshot, -errno, "reading its memory: %m");
		memory->files[memory->count] =
			(struct memory_file){ .fd = fds[memory->count],
					      .size = align_down(status.st_size, PAGE_SIZE),
					      .inode = status.st_ino };
	}
}

static bool is_within_file(const struct snapshot_memory *memory, uint64_t place, uint64_t size)
{
	uint64_t offset = snapshot_place_offset(place);

	return file_of(place) < memory->count && (offset | size) % PAGE_SIZE == 0 &&
	       offset <= memory->files[file_of(place)].size &&
	       size <= memory->files[file_of(place)].size - offset;
}

bool snapshot_check_extent(struct snapshot *snapshot, const struct snapshot_extent *extent)
{
	return snapshot_check(snapshot,
			      is_within_file(&snapshot->memory, extent->place, extent->size),
			      "pages lie outside its memory files");
}

/* The slot that has this chunk, or an empty one, or NULL if its part of the table is crowded. */
static struct indexed_chunk *slot_for(const struct snapshot_memory *memory, uint32_t crc,
				      uint32_t size)
{
	for (size_t probe = 0; memory->slots && probe < PROBES_MAX; probe++) {
		struct indexed_chunk *slot = &memory->earlier[(crc + probe) % memory->slots];

		if (!slot->size || (slot->crc == crc && slot->size == size))
			return slot;
	}
	return NULL;
}

static struct index_footer read_footer(const struct memory_file *file)
{
	struct index_footer footer;

	if (pread(file->fd, &footer, sizeof(footer), (off_t)(file->size - sizeof(footer))) !=
		    sizeof(footer) ||
	    footer.magic != INDEX_MAGIC || footer.count > file->size / PAGE_SIZE)
		return (struct index_footer){ 0 };
	return footer;
}

static void read_index(struct snapshot_memory *memory, size_t file)
{
	struct index_footer footer = read_footer(&memory->files[file]);
	struct indexed_chunk chunks[INDEXED_PER_READ];

	for (uint64_t done = 0; done < footer.count; done += INDEXED_PER_READ) {
		size_t count = MIN(footer.count - done, (uint64_t)INDEXED_PER_READ);

		if (pread(memory->files[file].fd, chunks, count * sizeof(*chunks),
			  (off_t)(footer.start + done * sizeof(*chunks))) !=
		    (ssize_t)(count * sizeof(*chunks)))
			return;
		for (const struct indexed_chunk *chunk = chunks; chunk < chunks + count; chunk++) {
			struct indexed_chunk *slot = slot_for(memory, chunk->crc, chunk->size);

			if (slot && !slot->size)
				*slot = (struct indexed_chunk){
					chunk->crc, chunk->size,
					place_in(file, snapshot_place_offset(chunk->place))
				};
		}
	}
}

void snapshot_read_indexes(struct snapshot *snapshot)
{
	struct snapshot_memory *memory = &snapshot->memory;
	size_t slots = 0;

	for (size_t file = 1; file < memory->count; file++)
		slots += 4 * read_footer(&memory->files[file]).count;
	memory->earlier = slots ? calloc(slots, sizeof(*memory->earlier)) : NULL;
	memory->slots = memory->earlier ? slots : 0;
	for (size_t file = 1; file < memory->count; file++)
		read_index(memory, file);
}

static bool is_at(const struct snapshot_memory *memory, uint64_t place, const char *chunk,
		  size_t size)
{
	static char found[SNAPSHOT_CHUNK_SIZE];

	return file_of(place) && is_within_file(memory, place, size) &&
	       pread(memory->files[file_of(place)].fd, found, size, snapshot_place_offset(place)) ==
		       (ssize_t)size &&
	       memcmp(found, chunk, size) == 0;
}

/* Only the files that are used go into the snapshot, and the state counts only those. */
static uint64_t reuse(struct snapshot_memory *memory, uint64_t place, size_t size)
{
	struct memory_file *file = &memory->files[file_of(place)];

	if (!file->used)
		file->number = ++memory->shared_count;
	file->used += size;
	memory->expected = place + size;
	return place_in(file->number, snapshot_place_offset(place));
}

int snapshot_write_sparsely(int fd, const char *pages, size_t size, uint64_t offset)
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

static uint64_t append(struct snapshot *snapshot, const char *pages, size_t size)
{
	struct memory_file *own = &snapshot->memory.files[0];
	int result = snapshot_write_sparsely(own->fd, pages, size, own->size);

	if (result < 0)
		snapshot_fail(snapshot, result, "writing its memory: %s", strerror(-result));
	own->size += size;
	return place_in(0, own->size - size);
}

static uint64_t save_chunk(struct snapshot *snapshot, const char *chunk, size_t size)
{
	struct snapshot_memory *memory = &snapshot->memory;

	if (is_at(memory, memory->expected, chunk, size))
		return reuse(memory, memory->expected, size);
	memory->expected += size;
	if (memory_is_zero(chunk, size))
		return append(snapshot, chunk, size);

	struct indexed_chunk entry = { .crc = crc32c(chunk, size), .size = size };
	const struct indexed_chunk *known = slot_for(memory, entry.crc, entry.size);

	if (known && is_at(memory, known->place, chunk, size))
		return reuse(memory, known->place, size);
	entry.place = append(snapshot, chunk, size);
	buffer_add(&memory->index, &entry, sizeof(entry));
	return entry.place;
}

void snapshot_save_pages(struct snapshot *snapshot, const struct page_source *source,
			 uint64_t start, uint64_t end)
{
	static char chunk[SNAPSHOT_CHUNK_SIZE];
	struct snapshot_extent extent = { .position = start };

	for (uint64_t at = start, size; at < end; at += size) {
		/* Chunks end at the same positions in every snapshot. */
		size = MIN(end - at, SNAPSHOT_CHUNK_SIZE - at % SNAPSHOT_CHUNK_SIZE);
		source->read(snapshot, source, chunk, size, at);
		if (snapshot_has_failed(snapshot))
			return;

		uint64_t place = save_chunk(snapshot, chunk, size);

		if (extent.size && place != extent.place + extent.size) {
			SNAPSHOT_FIELD(snapshot, source->field, extent);
			extent.size = 0;
		}
		if (!extent.size)
			extent = (struct snapshot_extent){ .position = at, .place = place };
		extent.size += size;
	}
	if (extent.size)
		SNAPSHOT_FIELD(snapshot, source->field, extent);
}

static void write_index(struct snapshot *snapshot)
{
	struct memory_file *own = &snapshot->memory.files[0];
	struct buffer *index = &snapshot->memory.index;
	struct index_footer footer = { own->size, index->size / sizeof(struct indexed_chunk),
				       INDEX_MAGIC };

	own->used = own->size;
	while ((index->size + sizeof(footer)) % PAGE_SIZE && !index->failed)
		buffer_add(index, &(uint64_t){ 0 }, sizeof(uint64_t));
	buffer_add(index, &footer, sizeof(footer));
	if (snapshot_check_memory(snapshot, index->failed ? NULL : index))
		append(snapshot, index->data, index->size);
}

void snapshot_finish_memory(struct snapshot *snapshot)
{
	if (!snapshot->loading && !snapshot_has_failed(snapshot))
		write_index(snapshot);
	buffer_fini(&snapshot->memory.index);
	free(TAKE(snapshot->memory.earlier));
}
