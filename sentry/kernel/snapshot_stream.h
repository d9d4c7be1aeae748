/* A snapshot's two files, for the code that drives a save or a load.
 *
 * `state` is the objects, in the order that they are visited. `memory` is pages: those of guests
 * and of memfds, at page-aligned offsets that `state` gives, so that they can be mapped. */
#pragma once

#include "base/hash.h"
#include "kernel/snapshot.h"

#include <sys/stat.h>

enum {
	SNAPSHOT_STDIO = 3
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
	int memory_fd;
	uint64_t memory_size;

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
	int fd; /* when loading; borrowed */
};

/* Saves or loads the header of `state`. It comes first. */
void snapshot_begin(struct snapshot *snapshot);
void snapshot_flush(struct snapshot *snapshot);

/* A hash that is the same in every run and release. It need resist nobody. */
uint64_t snapshot_hash(const void *bytes, size_t size);

/* Visits every object that has been mentioned, and all that those mention. */
void snapshot_drain(struct snapshot *snapshot);
void snapshot_run_stage(struct snapshot *snapshot, enum snapshot_stage stage);

/* Appends whole pages to `memory`, leaving holes for those that are zero. Returns their offset. */
uint64_t snapshot_add_pages(struct snapshot *snapshot, const void *pages, size_t size);
/* Whether a loaded extent is aligned and lies within `memory`. */
bool snapshot_check_extent(struct snapshot *snapshot, uint64_t offset, uint64_t size);
/* Copies such an extent into a file. */
void snapshot_copy_extent(struct snapshot *snapshot, uint64_t offset, uint64_t size, int fd,
			  uint64_t to);

/* Finishes the files, or drops the loader's references; frees the rest. Returns the result. */
int snapshot_finish(struct snapshot *snapshot);
