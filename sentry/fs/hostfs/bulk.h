/* Host calls that take the longer, the larger their file is. For a large one they run on a worker.
 * The host locks the file meanwhile, so the caller should hold the inode's `data_lock`. */
#pragma once

#include "base/list.h"
#include "base/macro.h"

/* Filling or freeing this much takes the host some hundreds of microseconds. */
#define BULK_SIZE (4 * MIB)

/* Return 0 or a negative errno. */
SUSPENDS int bulk_truncate(int fd, int64_t size);
SUSPENDS int bulk_allocate(int fd, int mode, int64_t offset, int64_t length);

/* As host_close(), for what may be the last hold on a removed file, whose pages the host then
 * frees. The close may finish later. */
void bulk_close(int *fd);

/* Work that a call has left to another fiber, from a place where it could not suspend. */
struct errand {
	struct list link;
	const struct fiber *caller; /* only compared: it may have ended */
	SUSPENDS void (*run)(struct errand *errand); /* see errand_defer() */
};

void errand_begin(struct errand *errand);
void errand_end(struct errand *errand);

/* Leaves it to this very fiber, which must be serving a call, for when it comes to wait. The errand
 * has ended by the time that `run` is called. */
void errand_defer(struct errand *errand, void (*run)(struct errand *errand));

/* Waits for those that this fiber has begun. Each call and each process does so as it ends. */
SUSPENDS void errands_await(void);
