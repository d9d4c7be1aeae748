#include "store/table.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/crc.h"
#include "base/io.h"

#define TABLE_MAGIC "PicketTb"

/* A search finds a group by halving, and reads through it. */
#define GROUP_ITEMS 8
#define WRITE_SIZE (128 * KIB)

/* The key and the value follow. */
struct item_head {
	uint32_t crc; /* of all that comes after it */
	uint32_t key_size, value_size;
};

/* It ends the file. */
struct trailer {
	uint64_t position, index;
	char magic[sizeof(TABLE_MAGIC) - 1];
	uint32_t format;
	uint32_t crc; /* of all that comes before it */
};

static uint32_t trailer_crc(const struct trailer *trailer)
{
	return crc32c((const char *)trailer, offsetof(struct trailer, crc));
}

static int read_trailer(struct table *table, struct error *error)
{
	size_t end = table->size - sizeof(struct trailer);
	struct trailer trailer;

	memcpy(&trailer, table->bytes + end, sizeof(trailer));
	if (memcmp(trailer.magic, TABLE_MAGIC, sizeof(trailer.magic)) != 0 ||
	    trailer.crc != trailer_crc(&trailer) || trailer.index > end ||
	    trailer.position > INT64_MAX / 2)
		return error_set(error, -EBADMSG, "the table of files is damaged or cut short");
	if (trailer.format != STORE_FORMAT)
		return error_set(error, -EPROTONOSUPPORT,
				 "the files are in format %u, of a later Picket", trailer.format);
	table->position = trailer.position;
	table->index = trailer.index;
	table->groups = (end - trailer.index) / sizeof(uint64_t);
	return 0;
}

int table_open(struct table *table, int folder, const char *name, struct error *error)
{
	AUTO(close) int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	struct stat status;

	*table = (struct table){ 0 };
	if (fd < 0 && errno == ENOENT)
		return 0;
	if (fd < 0 || fstat(fd, &status) < 0)
		return error_errno(error, "cannot open the table of files");
	if (!S_ISREG(status.st_mode) || status.st_size < (off_t)sizeof(struct trailer))
		return error_set(error, -EBADMSG, "the table of files is cut short");

	void *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
	if (bytes == MAP_FAILED)
		return error_errno(error, "cannot map the table of files");
	*table = (struct table){ .bytes = bytes, .size = status.st_size };

	int result = read_trailer(table, error);
	if (result < 0)
		table_close(table);
	return result;
}

void table_close(struct table *table)
{
	if (table->bytes)
		munmap((void *)table->bytes, table->size);
	*table = (struct table){ 0 };
}

static size_t group_start(const struct table *table, size_t group)
{
	uint64_t start;

	memcpy(&start, table->bytes + table->index + group * sizeof(start), sizeof(start));
	return start;
}

int table_peek(const struct table_cursor *cursor, struct item *item)
{
	const struct table *table = cursor->table;
	struct item_head head;

	if (cursor->at >= table->index)
		return cursor->at == table->index ? -ENOENT : -EBADMSG;

	struct reader reader = reader_of(table->bytes + cursor->at, table->index - cursor->at);
	reader_copy(&reader, &head, sizeof(head));
	item->key = (struct bytes){ reader_take(&reader, head.key_size), head.key_size };
	item->value = (struct bytes){ reader_take(&reader, head.value_size), head.value_size };
	if (reader.failed || head.key_size > ITEM_KEY_MAX || head.value_size > ITEM_VALUE_MAX ||
	    head.value_size == 0)
		return -EBADMSG;

	size_t covered = sizeof(head) - sizeof(head.crc) + head.key_size + head.value_size;
	return head.crc == crc32c(table->bytes + cursor->at + sizeof(head.crc), covered) ? 0
											 : -EBADMSG;
}

/* Always later than `at`, or the end, whatever the index says. */
static size_t next_group(const struct table *table, size_t at)
{
	size_t low = 0, high = table->groups;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (group_start(table, middle) <= at)
			low = middle + 1;
		else
			high = middle;
	}

	size_t start = low < table->groups ? group_start(table, low) : table->index;
	return start > at ? MIN(start, table->index) : table->index;
}

void table_advance(struct table_cursor *cursor, const struct item *item)
{
	if (item)
		cursor->at += sizeof(struct item_head) + item->key.size + item->value.size;
	else
		cursor->at = next_group(cursor->table, cursor->at);
}

/* A group whose first key cannot be read is judged by the next that can. */
static bool group_is_after(const struct table *table, size_t group, struct bytes key)
{
	struct item first;

	for (; group < table->groups; group++)
		if (table_peek(&(struct table_cursor){ table, group_start(table, group) },
			       &first) == 0)
			return bytes_compare(first.key, key) > 0;
	return true;
}

void table_seek(const struct table *table, struct bytes key, struct table_cursor *cursor)
{
	size_t low = 0, high = table->groups;
	struct item item;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (group_is_after(table, middle, key))
			high = middle;
		else
			low = middle;
	}
	*cursor = (struct table_cursor){ table, low ? group_start(table, low) : 0 };
	while (table_peek(cursor, &item) == 0 && bytes_compare(item.key, key) < 0)
		table_advance(cursor, &item);
}

static int write_out(struct table_writer *writer, struct buffer *bytes)
{
	int result = bytes->failed ? -ENOMEM : io_write_all(writer->fd, bytes->data, bytes->size);

	writer->written += bytes->size;
	buffer_clear(bytes);
	return result;
}

int table_writer_add(struct table_writer *writer, struct item item)
{
	struct buffer *pending = &writer->pending;
	struct item_head head = { .key_size = item.key.size, .value_size = item.value.size };
	size_t start = pending->size;

	if (writer->count++ % GROUP_ITEMS == 0)
		buffer_pack_u64(&writer->index, writer->written + start);
	buffer_add(pending, &head, sizeof(head));
	buffer_add(pending, item.key.data, item.key.size);
	buffer_add(pending, item.value.data, item.value.size);
	if (pending->failed)
		return -ENOMEM;
	head.crc = crc32c(pending->data + start + sizeof(head.crc),
			  pending->size - start - sizeof(head.crc));
	memcpy(pending->data + start, &head.crc, sizeof(head.crc));
	return pending->size < WRITE_SIZE ? 0 : write_out(writer, pending);
}

int table_writer_finish(struct table_writer *writer)
{
	struct trailer trailer = { .position = writer->position,
				   .index = writer->written + writer->pending.size,
				   .format = STORE_FORMAT };

	memcpy(trailer.magic, TABLE_MAGIC, sizeof(trailer.magic));
	trailer.crc = trailer_crc(&trailer);
	buffer_add(&writer->index, &trailer, sizeof(trailer));
	return write_out(writer, &writer->pending) ?: write_out(writer, &writer->index);
}

void table_writer_fini(struct table_writer *writer)
{
	buffer_fini(&writer->pending);
	buffer_fini(&writer->index);
}
