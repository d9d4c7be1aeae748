#include "layer/source.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "base/auto.h"

#define READ_FLAGS (O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)

/* Each follows a checkpoint or a rewrite that moved the file's data at just the wrong moment. */
#define CHASES_MAX 4

static void add_items(struct recent *items, const struct table *table)
{
	struct table_cursor cursor = { table, 0 };
	struct item item;

	while (items->bytes < STORE_RECENT_MAX && table_peek(&cursor, &item) == 0) {
		struct recent_item *copy = recent_item_new(item);

		if (!copy)
			return;
		recent_add(items, copy);
		table_advance(&cursor, &item);
	}
}

/* A table that has lost its end still has items with checksums of their own. It no longer says
 * where the journal goes on, so they are all that can be had. Returns false for a sound table. */
static bool salvage_table(struct store *store, int folder)
{
	struct table table;
	struct stat status;

	if (folder < 0 ||
	    table_open(&table, folder, STORE_TABLE, &(struct error){ 0 }) != -EBADMSG) {
		if (folder >= 0)
			table_close(&table);
		return false;
	}

	AUTO(close) int fd = openat(folder, STORE_TABLE, READ_FLAGS);
	void *bytes = fstat(fd, &status) < 0
			      ? MAP_FAILED
			      : mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (bytes != MAP_FAILED) {
		table = (struct table){ .bytes = bytes,
					.size = status.st_size,
					.index = status.st_size };
		add_items(&store->recent, &table);
		table_close(&table);
	}
	return true;
}

int source_open(struct source *source, int top, int sealed, struct error *error)
{
	*source = (struct source){ .latest.journal = -1, .blobs = -1 };

	int result = store_open(&source->store, top, sealed, false, &source->damage);

	if (result == -EBADMSG &&
	    (salvage_table(&source->store, top) || salvage_table(&source->store, sealed)))
		result = 0;
	if (result < 0) {
		*error = source->damage;
		return result;
	}
	if (source->store.damaged)
		error_set(&source->damage, -EBADMSG, "the journal of files is damaged at byte %llu",
			  (unsigned long long)source->store.end);
	if (top >= 0)
		source->blobs = openat(top, STORE_BLOBS, READ_FLAGS | O_DIRECTORY);
	return 0;
}

void source_close_auto(struct source *source)
{
	store_close(&source->store);
	store_close(&source->latest);
	fd_close(&source->blobs);
	buffer_fini(&source->value);
}

int source_require_whole(const struct source *source, struct error *error)
{
	return source->damage.text[0] ? error_set(error, -EBADMSG, "%s", source->damage.text) : 0;
}

int source_each(const struct source *source, enum key_kind kind, item_visitor *visit, void *context)
{
	struct store_cursor cursor;
	struct item item;
	struct key key;
	struct bytes prefix = key_plain(&key, kind);

	store_seek(&source->store, prefix, prefix, &cursor);
	for (;;) {
		int result = store_next(&cursor, &item);

		if (result == -ENOENT)
			return 0;
		result = result ?: visit(context, item);
		if (result < 0)
			return result;
	}
}

int source_unpack_inode(struct source *source, struct bytes value, struct inode_record *record)
{
	buffer_clear(&source->value);
	buffer_add(&source->value, value.data, value.size);
	if (source->value.failed)
		return -ENOMEM;
	return record_unpack_inode((struct bytes){ source->value.data, source->value.size },
				   record);
}

int source_get_inode(struct source *source, uint64_t id, struct inode_record *record)
{
	struct bytes value;
	struct key key;

	return store_get(&source->store, key_numbered(&key, KEY_INODE, id), &value)
		       ?: source_unpack_inode(source, value, record);
}

int source_open_numbered(int folder, uint64_t number, struct stat *status)
{
	char name[DATA_NAME_SIZE];
	AUTO(close) int fd = openat(folder, data_name(number, name), READ_FLAGS);

	if (fd < 0 || fstat(fd, status) < 0)
		return -errno;
	return S_ISREG(status->st_mode) ? fd_take(&fd) : -EBADMSG;
}

static int open_where_recorded(const struct source *source, struct stored_inode *inode,
			       struct span *data)
{
	const struct stored_data *place = &inode->data;
	struct stat status = { 0 };

	if (!place->blob && !place->pack)
		return 0;

	AUTO(close)
	int fd = source_open_numbered(place->blob ? source->blobs : source->store.sealed,
				      place->blob ?: place->pack, &status);
	if (fd < 0)
		return fd == -EBADF || fd == -ELOOP ? -EBADMSG : fd;
	if (place->blob)
		record_take_from_blob(inode, &status);
	else if (place->offset + inode->size > (uint64_t)status.st_size)
		return -EBADMSG;
	*data = (struct span){ fd_take(&fd), place->blob ? 0 : place->offset, inode->size };
	return 0;
}

static bool is_same_place(const struct stored_data *one, const struct stored_data *other)
{
	return one->blob == other->blob && one->pack == other->pack;
}

/* One reading of the map serves all the files that had gone by then. */
static int find_new_place(struct source *source, uint64_t id, struct stored_inode *inode)
{
	const struct store *first = &source->store;
	struct inode_record now;
	int result =
		source->latest.journal < 0 ? -EAGAIN : record_get_inode(&source->latest, id, &now);

	if (result == -EAGAIN || (result == 0 && is_same_place(&now.fixed.data, &inode->data))) {
		store_close(&source->latest);
		if (store_open(&source->latest, first->top, first->sealed, false,
			       &(struct error){ 0 }) < 0 ||
		    source->latest.damaged) {
			store_close(&source->latest);
			return -EBADMSG;
		}
		result = record_get_inode(&source->latest, id, &now);
	}
	if (result < 0)
		return result;
	if (!S_ISREG(now.fixed.mode) || is_same_place(&now.fixed.data, &inode->data))
		return -EBADMSG;
	*inode = now.fixed;
	return 0;
}

int source_open_data(struct source *source, uint64_t id, struct stored_inode *inode,
		     struct span *data)
{
	for (int chase = 0; chase < CHASES_MAX; chase++) {
		int result = open_where_recorded(source, inode, data);

		if (result != -ENOENT)
			return result;
		result = source->store.top < 0 ? -EBADMSG : find_new_place(source, id, inode);
		if (result < 0)
			return result;
	}
	return -EAGAIN;
}

int source_check_data(const struct stored_inode *inode, const struct span *data)
{
	uint32_t crc;

	if (!inode->data.pack)
		return 0;
	return span_checksum(data, NULL, &crc) ?: crc == inode->data.crc ? 0 : -EBADMSG;
}
