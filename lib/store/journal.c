/* The journal only grows. Each record is one batch, and has its checksum. What a table has taken
 * over is punched out of the file, so a position in it means the same for the life of the store. */
#include "store/journal.h"

#include <fcntl.h>

#include "base/auto.h"
#include "base/crc.h"

#define BATCH_MAX (4 * ITEM_VALUE_MAX)
#define READ_SIZE (256 * KIB)
#define SECTOR_SIZE 512

/* The room that is kept for deletions, should the host's disk fill up. */
#define RESERVE (256 * KIB)

/* A blob for each key and each value follows. */
struct record_head {
	uint32_t size, crc; /* of those */
	uint32_t head_crc; /* of the two fields above */
};

static uint32_t head_crc(const struct record_head *head)
{
	return crc32c((const char *)head, offsetof(struct record_head, head_crc));
}

void batch_put(struct buffer *batch, struct bytes key, struct bytes value)
{
	if (batch->size == 0)
		buffer_add(batch, &(struct record_head){ 0 }, sizeof(struct record_head));
	buffer_pack_blob(batch, key.data, key.size);
	buffer_pack_blob(batch, value.data, value.size);
}

void batch_delete(struct buffer *batch, struct bytes key)
{
	batch_put(batch, key, (struct bytes){ "", 0 });
}

static void items_free(struct recent_item *items)
{
	for (struct recent_item *next; items; items = next) {
		next = items->next[0];
		free(items);
	}
}
DEFINE_AUTO(struct recent_item *, items_free)

/* Stores a chain, in the batch's order, which is the caller's to free even after a failure. */
static int items_unpack(struct reader batch, struct recent_item **items)
{
	while (batch.left > 0) {
		struct item item;

		item.key.data = reader_blob(&batch, &item.key.size);
		item.value.data = reader_blob(&batch, &item.value.size);
		if (batch.failed || item.key.size > ITEM_KEY_MAX ||
		    item.value.size > ITEM_VALUE_MAX)
			return -EBADMSG;
		*items = recent_item_new(item);
		if (!*items)
			return -ENOMEM;
		items = &(*items)->next[0];
	}
	return 0;
}

static void items_add(struct recent *recent, struct recent_item *items)
{
	for (struct recent_item *next; items; items = next) {
		next = items->next[0];
		recent_add(recent, items);
	}
}

static int keep_reserve(struct store *store, size_t size)
{
	off_t wanted = (off_t)(size + 2 * RESERVE);

	if (store->end + size + RESERVE <= store->reserved)
		return 0;
	if (fallocate(store->journal, FALLOC_FL_KEEP_SIZE, (off_t)store->end, wanted) < 0 &&
	    errno != EOPNOTSUPP)
		return -errno;
	store->reserved = store->end + wanted;
	return 0;
}

/* Part of a record must not stay, lest a shorter one be written over it and the rest pass for
 * damage. */
static int append(struct store *store, const struct buffer *batch)
{
	ssize_t written = pwrite(store->journal, batch->data, batch->size, (off_t)store->end);

	if (written == (ssize_t)batch->size)
		return 0;
	if (written < 0)
		return -errno;
	store->reserved = 0;
	return ftruncate(store->journal, (off_t)store->end) < 0 ? -errno : -ENOSPC;
}

int store_commit(struct store *store, struct buffer *batch, bool frees)
{
	AUTO(items_free) struct recent_item *items = NULL;
	struct record_head head;

	if (batch->failed || batch->size == 0)
		return batch->failed ? -ENOMEM : 0;
	if (batch->size - sizeof(head) > BATCH_MAX)
		return -E2BIG;
	head.size = batch->size - sizeof(head);
	head.crc = crc32c(batch->data + sizeof(head), head.size);
	head.head_crc = head_crc(&head);
	memcpy(batch->data, &head, sizeof(head));

	int result = items_unpack(reader_of(batch->data + sizeof(head), head.size), &items);
	if (result == 0 && !frees)
		result = keep_reserve(store, batch->size);
	result = result ?: append(store, batch);
	if (result < 0)
		return result;
	store->end += batch->size;
	items_add(&store->recent, TAKE(items));
	return 0;
}

/* A part of the journal, from `start` on. */
struct window {
	int fd;
	uint64_t start;
	struct buffer bytes;
};

/* Stores where `size` bytes at `position` are, or gives -ENODATA if the journal ends sooner. */
static int window_view(struct window *window, uint64_t position, size_t size, const char **view)
{
	if (position + size > window->start + window->bytes.size) {
		size_t wanted = MAX(size, READ_SIZE);

		buffer_clear(&window->bytes);
		window->start = position;

		void *room = buffer_reserve(&window->bytes, wanted);
		if (!room)
			return -ENOMEM;

		ssize_t count = pread(window->fd, room, wanted, (off_t)position);
		if (count < 0)
			return -errno;
		buffer_commit(&window->bytes, count);
		if ((size_t)count < size)
			return -ENODATA;
	}
	*view = window->bytes.data + (position - window->start);
	return 0;
}

/* After a power cut, a sector that was never synced reads as zeroes from the start of some record
 * on. Such a record is the journal's end; any other that is wrong has been damaged. */
static int judge_bad_record(uint64_t position, const char *record, size_t size)
{
	for (size_t at = 0, part; at < size; at += part) {
		part = MIN(size - at, SECTOR_SIZE - (position + at) % SECTOR_SIZE);
		if (memory_is_zero(record + at, part))
			return -ENODATA;
	}
	return -EBADMSG;
}

static int replay_record(struct store *store, struct window *window)
{
	AUTO(items_free) struct recent_item *items = NULL;
	struct record_head head;
	const char *record = NULL;

	int result = window_view(window, store->end, sizeof(head), &record);
	if (result < 0)
		return result;
	memcpy(&head, record, sizeof(head));
	if (head.head_crc != head_crc(&head) || head.size > BATCH_MAX)
		return judge_bad_record(store->end, record, sizeof(head));

	size_t size = sizeof(head) + head.size;
	result = window_view(window, store->end, size, &record);
	if (result < 0)
		return result;
	if (head.crc != crc32c(record + sizeof(head), head.size))
		return judge_bad_record(store->end, record, size);
	result = items_unpack(reader_of(record + sizeof(head), head.size), &items);
	if (result < 0)
		return result;
	items_add(&store->recent, TAKE(items));
	store->end += size;
	return 0;
}

int journal_replay(struct store *store)
{
	struct window window = { .fd = store->journal };
	int result = store->journal < 0 ? -ENODATA : 0;

	store->end = store->table.position;
	while (result == 0)
		result = store->recent.bytes > STORE_RECENT_MAX ? -EFBIG
								: replay_record(store, &window);
	buffer_fini(&window.bytes);
	store->damaged = result == -EBADMSG;
	return result == -ENODATA || store->damaged ? 0 : result;
}
