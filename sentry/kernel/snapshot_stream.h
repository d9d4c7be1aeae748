/* A snapshot's files, for the code that drives a save or a load.
 *
 * `state` is the objects, in the order that they are visited. The memory files have pages: those of
 * guests and of memfds, at page-aligned places that `state` gives, so that they can be mapped. */
#pragma once

#include "base/hash.h"
#include "kernel/snapshot.h"
#include "protocol/spec.h"

#include <sys/stat.h>

enum {
	SNAPSHOT_STDIO = 3
};

#define SNAPSHOT_CHUNK_SIZE (64 * KIB)

struct snapshot_memory {
	/* The first is the snapshot's own. A save may point into the others. */
	struct memory_file {
		int fd; /* borrowed */
		uint64_t size, inode;
		uint64_t used; /* by a save, in bytes */
		size_t number; /* its place in the new snapshot, once it is used */
	} files[MEMORY_FILES_MAX];
	size_t count, shared_count;

	struct buffer index; /* of the snapshot's own file */
	struct indexed_chunk *earlier; /* a hash table of what the others have */
	size_t slots;
	uint64_t expected; /* where the next chunk is, if it has not changed */
};

struct snapshot {
	bool loading;
	bool is_format1;
	int result;
	struct error *error;
	struct container *container;
	struct scope *scope; /* the container's, when loading */
	struct file *stdio[SNAPSHOT_STDIO];

	struct buffer out; /* what is yet to be written to `state_fd` */
	struct reader in;
	int state_fd;
	struct snapshot_memory memory;
	struct buffer *omitted; /* of packed strings; set only in a load of the files alone */

	struct buffer objects; /* pointers to struct snapshot_object, by id */
	struct hash by_address;
	size_t visited;
	unsigned depth;
	struct buffer steps[SNAPSHOT_STAGES];
	struct buffer memfds; /* struct snapshot_memfd */
};

/* A host file that guests may have mapped shared. */
struct snapshot_memfd {
	uint64_t device, inode; /* when saving */
	int fd; /* when loading; borrowed, or -1 */
};

/* Saves or loads the header of `state`. It comes first. */
void snapshot_begin(struct snapshot *snapshot);
void snapshot_flush(struct snapshot *snapshot);

/* A hash that is the same in every run and release. It need resist nobody. */
uint64_t snapshot_hash(const void *bytes, size_t size);

/* Visits every object that has been mentioned, and all that those mention. */
void snapshot_drain(struct snapshot *snapshot);
void snapshot_run_stage(struct snapshot *snapshot, enum snapshot_stage stage);

/* Pages that lie together in one memory file. A list of these ends with one of size 0. */
struct snapshot_extent {
	uint64_t position; /* in an address space or a file */
	uint64_t size;
	uint64_t place; /* a memory file's number, and an offset in it */
};

/* Where the pages to be saved come from. */
struct page_source {
	const char *field; /* the name under which its extents are saved */
	void (*read)(struct snapshot *snapshot, const struct page_source *source, char *chunk,
		     size_t size, uint64_t position);
	int fd;
};

/* Before all else. A save then reads the indexes too, so as to share what has not changed. */
void snapshot_open_memory(struct snapshot *snapshot, const int *fds, size_t count);
void snapshot_read_indexes(struct snapshot *snapshot);
void snapshot_finish_memory(struct snapshot *snapshot);

/* Saves whole pages, and the extents that say where they are. */
void snapshot_save_pages(struct snapshot *snapshot, const struct page_source *source,
			 uint64_t start, uint64_t end);

/* Whether a loaded extent is aligned and lies within a memory file; and, if so, where. */
bool snapshot_check_extent(struct snapshot *snapshot, const struct snapshot_extent *extent);
int snapshot_place_fd(const struct snapshot *snapshot, uint64_t place);
int64_t snapshot_place_offset(uint64_t place);

/* Checks a loaded extent, and copies it into a file. */
void snapshot_copy_extent(struct snapshot *snapshot, const struct snapshot_extent *extent, int fd);

/* Writes the pages that are not zero. Returns 0 or a negative errno. */
int snapshot_write_sparsely(int fd, const char *pages, size_t size, uint64_t offset);

/* Finishes the files, or drops the loader's references; frees the rest. Returns the result. */
int snapshot_finish(struct snapshot *snapshot);
