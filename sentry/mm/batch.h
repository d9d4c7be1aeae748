/* Many fixed mappings in few trips to the host, for filling a fresh address space.
 *
 * Begin with `struct map_batch batch = { .task = task }`, and end with batch_flush(). Any step may
 * suspend. After a failure the rest do nothing. Files and descriptors must last until the end. */
#pragma once

#include "mm/source.h"

struct map_batch {
	struct task *task;
	struct map_source sources[HOST_SLOTS];
	size_t source_count;
	struct host_call calls[HOST_CALLS_MAX];
	size_t call_count;
	long result;
};

SUSPENDS void batch_map_file(struct map_batch *batch, uint64_t address, size_t length, int prot,
			     int flags, struct file *file, int64_t offset);

/* Takes over the source. */
SUSPENDS void batch_map_source(struct map_batch *batch, uint64_t address, size_t length, int prot,
			       int flags, const struct map_source *source, int64_t offset);

/* With `host_fd` negative, the memory is anonymous. */
SUSPENDS void batch_map_host(struct map_batch *batch, uint64_t address, size_t length, int prot,
			     int flags, int host_fd, int64_t offset);

SUSPENDS void batch_call(struct map_batch *batch, struct host_call call);

/* Returns 0 or the first failure. The batch can be used again. */
SUSPENDS int batch_flush(struct map_batch *batch);
