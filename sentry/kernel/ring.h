/* A queue of bytes in one circular allocation, which grows as needed, is given up when it
 * empties, and is charged to the sandbox. A zeroed ring is empty and ready. Any run of bytes in it
 * is at most two spans, so data moves in or out with one vectored copy. Whoever fills a ring
 * decides how full it may get. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

#define RING_SPANS 2

struct account;
struct snapshot;
struct uio;

struct ring {
	uint8_t *bytes;
	size_t capacity; /* zero or a power of two */
	size_t head; /* where the oldest byte is */
	size_t length;
	size_t extent; /* `length`, plus whatever ring_place() put beyond it */
	size_t former_capacity;
};

void ring_fini(struct ring *ring);

/* Describes `size` bytes from `offset`, which must lie in what is queued or reserved. Returns the
 * number of spans used. They are good until the ring next changes. */
int ring_spans(const struct ring *ring, size_t offset, size_t size,
	       struct iovec spans[static RING_SPANS]);

/* Copies out up to `size` bytes from `offset`, leaving them queued. Returns the count. */
size_t ring_peek(const struct ring *ring, size_t offset, void *data, size_t size);

/* Drops the oldest `size` bytes. */
void ring_consume(struct ring *ring, size_t size);

/* Makes room for `size` bytes after the end: fill their spans, then commit. 0 or -ENOMEM. */
int ring_reserve(struct ring *ring, size_t size);
void ring_commit(struct ring *ring, size_t size);

/* The same for bytes that come from outside, when no task is there to be charged. */
int ring_reserve_for(struct ring *ring, size_t size, struct account *payer);

/* Stores bytes `gap` past the end, for a later commit to cover. 0 or -ENOMEM. */
int ring_place(struct ring *ring, size_t gap, const void *data, size_t size);

/* All or nothing: 0 or -ENOMEM. */
int ring_append(struct ring *ring, const void *data, size_t size);

/* Appends `size` bytes from `src`. Returns the count, or an error if nothing moved. */
long ring_fill(struct ring *ring, struct uio *src, size_t size);

/* Copies `size` queued bytes from `offset` to `dst`, leaving them queued. Returns as above. */
long ring_copy_out(const struct ring *ring, size_t offset, size_t size, struct uio *dst);

/* Whether all rings together hold so much that each should be kept short. */
bool rings_are_crowded(void);

/* Saves the queued bytes, or loads at most `limit` into an empty ring. */
void ring_snapshot(struct snapshot *snapshot, struct ring *ring, size_t limit);
