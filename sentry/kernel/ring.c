#include "kernel/ring.h"

#include <string.h>

#include "kernel/account.h"
#include "kernel/charge.h"
#include "kernel/snapshot.h"
#include "kernel/uio.h"

#define CAPACITY_MIN (2 * KIB)
#define CROWDED_AT (32 * MIB)

#define SIZE_CLASSES 12 /* up to 4 MiB */

static size_t total_capacity;

/* One idle block of each size. A busy ring gets its own back, still in the cache, and an idle
 * connection holds nothing. */
static uint8_t *spares[SIZE_CLASSES];

static uint8_t **spare_slot(size_t capacity)
{
	size_t class = capacity ? (size_t)__builtin_ctzl(capacity / CAPACITY_MIN) : SIZE_CLASSES;

	return class < SIZE_CLASSES ? &spares[class] : NULL;
}

static uint8_t *take_spare(size_t capacity)
{
	uint8_t **slot = spare_slot(capacity);

	return slot && *slot && charged_hand_over(*slot, account_current()) ? TAKE(*slot) : NULL;
}

static void give_up_block(struct ring *ring)
{
	uint8_t **slot = spare_slot(ring->capacity);

	total_capacity -= ring->capacity;
	if (slot && !*slot && charged_hand_over(ring->bytes, NULL))
		*slot = ring->bytes;
	else
		charged_free(ring->bytes);
}

bool rings_are_crowded(void)
{
	return total_capacity > CROWDED_AT;
}

void ring_fini(struct ring *ring)
{
	give_up_block(ring);
	*ring = (struct ring){ 0 };
}

int ring_spans(const struct ring *ring, size_t offset, size_t size,
	       struct iovec spans[static RING_SPANS])
{
	if (size == 0)
		return 0;

	size_t start = (ring->head + offset) & (ring->capacity - 1);
	size_t first = MIN(size, ring->capacity - start);

	spans[0] = (struct iovec){ ring->bytes + start, first };
	spans[1] = (struct iovec){ ring->bytes, size - first };
	return first == size ? 1 : 2;
}

static void gather(const struct ring *ring, size_t offset, void *data, size_t size)
{
	struct iovec spans[RING_SPANS];
	int count = ring_spans(ring, offset, size, spans);

	for (int i = 0; i < count; i++)
		data = mempcpy(data, spans[i].iov_base, spans[i].iov_len);
}

size_t ring_peek(const struct ring *ring, size_t offset, void *data, size_t size)
{
	size = offset < ring->length ? MIN(size, ring->length - offset) : 0;
	gather(ring, offset, data, size);
	return size;
}

void ring_consume(struct ring *ring, size_t size)
{
	ring->length -= size;
	ring->extent -= size;
	ring->head = (ring->head + size) & (ring->capacity - 1);
	if (ring->extent > 0 || size == 0)
		return;
	give_up_block(ring);
	*ring = (struct ring){ .former_capacity = ring->capacity };
}

int ring_reserve(struct ring *ring, size_t size)
{
	size_t needed = ring->length + size;
	size_t capacity = ring->former_capacity;

	if (needed <= ring->capacity)
		return 0;

	uint8_t *bytes = needed <= capacity && !rings_are_crowded() ? take_spare(capacity) : NULL;
	if (!bytes) {
		for (capacity = CAPACITY_MIN; capacity < needed;)
			capacity *= 2;
		bytes = take_spare(capacity) ?: charged_realloc(NULL, capacity);
	}
	if (!bytes)
		return -ENOMEM;
	gather(ring, 0, bytes, ring->extent);
	give_up_block(ring);
	total_capacity += capacity;
	*ring = (struct ring){ bytes, capacity, .length = ring->length, .extent = ring->extent };
	return 0;
}

int ring_reserve_for(struct ring *ring, size_t size, struct account *payer)
{
	struct account *before = account_act_for(payer);
	int result = ring_reserve(ring, size);

	account_act_for(before);
	return result;
}

void ring_commit(struct ring *ring, size_t size)
{
	ring->length += size;
	ring->extent = MAX(ring->extent, ring->length);
}

int ring_place(struct ring *ring, size_t gap, const void *data, size_t size)
{
	struct iovec spans[RING_SPANS];
	const uint8_t *next = data;

	if (ring_reserve(ring, gap + size) < 0)
		return -ENOMEM;

	int count = ring_spans(ring, ring->length + gap, size, spans);
	for (int i = 0; i < count; next += spans[i++].iov_len)
		memcpy(spans[i].iov_base, next, spans[i].iov_len);
	ring->extent = MAX(ring->extent, ring->length + gap + size);
	return 0;
}

int ring_append(struct ring *ring, const void *data, size_t size)
{
	int status = ring_place(ring, 0, data, size);

	if (status == 0)
		ring_commit(ring, size);
	return status;
}

long ring_fill(struct ring *ring, struct uio *src, size_t size)
{
	struct iovec spans[RING_SPANS];

	if (ring_reserve(ring, size) < 0)
		return -ENOMEM;

	long moved = uio_copy_in_parts(src, spans, ring_spans(ring, ring->length, size, spans));
	if (moved > 0)
		ring_commit(ring, moved);
	return moved;
}

long ring_copy_out(const struct ring *ring, size_t offset, size_t size, struct uio *dst)
{
	struct iovec spans[RING_SPANS];

	return uio_copy_out_parts(dst, spans, ring_spans(ring, offset, size, spans));
}

void ring_snapshot(struct snapshot *snapshot, struct ring *ring, size_t limit)
{
	size_t size = snapshot_count(snapshot, ring->length, limit);
	struct iovec spans[RING_SPANS];

	if (snapshot_is_loading(snapshot)) {
		if (!snapshot_check_memory(snapshot, ring_reserve(ring, size) == 0 ? ring : NULL))
			return;
		ring_commit(ring, size);
	}

	int count = ring_spans(ring, 0, size, spans);
	for (int i = 0; i < count; i++)
		snapshot_bytes(snapshot, spans[i].iov_base, spans[i].iov_len);
}
