#include "store/store.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "store/journal.h"

#define READ_ATTEMPTS 20

static int open_latest_table(const struct store *store, struct table *latest, struct error *error)
{
	struct table own = { 0 };
	int result = store->top < 0 ? 0 : table_open(&own, store->top, STORE_TABLE, error);

	result = result ?: table_open(latest, store->sealed, STORE_TABLE, error);
	if (result < 0 || own.position <= latest->position) {
		table_close(&own);
		return result;
	}
	table_close(latest);
	*latest = own;
	return 0;
}

static void unload(struct store *store)
{
	table_close(&store->table);
	recent_fini(&store->recent);
}

static int replay(struct store *store, struct error *error)
{
	int result = journal_replay(store);

	if (result < 0)
		return error_wrap(error, result, "cannot read the journal of files");
	if (store->damaged && store->writable)
		return error_set(error, -EBADMSG, "the journal of files is damaged at byte %llu",
				 (unsigned long long)store->end);
	return 0;
}

int store_reload(struct store *store, struct error *error)
{
	struct store fresh = { store->top, store->sealed, store->writable, store->journal,
			       .reserved = store->reserved };
	int result = open_latest_table(store, &fresh.table, error) ?: replay(&fresh, error);

	unload(result < 0 ? &fresh : store);
	if (result == 0)
		*store = fresh;
	return result;
}

/* The writer frees the part of the journal that a new table covers, perhaps as it is being read. */
static int load_beside_writer(struct store *store, struct error *error)
{
	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
		struct table latest = { 0 };
		int result = store_reload(store, error) ?: open_latest_table(store, &latest, error);
		bool is_same = latest.position == store->table.position;

		table_close(&latest);
		if (result < 0 || is_same)
			return result;
	}
	return error_set(error, -EAGAIN, "the files keep changing; pause the sandbox");
}

/* Cuts off a record that a crash left unfinished; or starts a journal after a snapshot's table. */
static int load_to_write(struct store *store, struct error *error)
{
	int result = store_reload(store, error);

	if (result == 0 && ftruncate(store->journal, (off_t)store->end) < 0)
		return error_errno(error, "cannot write the journal of files");
	return result;
}

int store_open(struct store *store, int top, int sealed, bool writable, struct error *error)
{
	int flags = (writable ? O_RDWR | O_CREAT : O_RDONLY) | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;

	*store = (struct store){ top, sealed, writable, .journal = -1 };
	if (top >= 0) {
		store->journal = openat(top, STORE_JOURNAL, flags, S_IRUSR | S_IWUSR);
		if (store->journal < 0 && (writable || errno != ENOENT))
			return error_errno(error, "cannot open the journal of files");
	}

	int result = writable ? load_to_write(store, error) : load_beside_writer(store, error);
	if (result < 0)
		store_close(store);
	return result;
}

void store_close(struct store *store)
{
	unload(store);
	fd_close(&store->journal);
}

int store_get(const struct store *store, struct bytes key, struct bytes *value)
{
	const struct recent_item *recent = recent_seek(&store->recent, key);
	struct item item = recent ? recent_item_read(recent) : (struct item){ 0 };

	if (!recent || bytes_compare(item.key, key) != 0) {
		struct table_cursor cursor;

		table_seek(&store->table, key, &cursor);

		int result = table_peek(&cursor, &item);
		if (result < 0)
			return result;
	}
	if (bytes_compare(item.key, key) != 0 || item.value.size == 0)
		return -ENOENT;
	*value = item.value;
	return 0;
}

void store_seek(const struct store *store, struct bytes prefix, struct bytes first,
		struct store_cursor *cursor)
{
	cursor->prefix = prefix;
	cursor->recent = recent_seek(&store->recent, first);
	table_seek(&store->table, first, &cursor->table);
}

/* Gives deletions too. */
static int merge_next(struct store_cursor *cursor, struct item *item)
{
	int in_table = table_peek(&cursor->table, item);

	if (in_table == -EBADMSG)
		table_advance(&cursor->table, NULL);
	if (in_table == -EBADMSG || (in_table < 0 && !cursor->recent))
		return in_table;

	struct item recent = cursor->recent ? recent_item_read(cursor->recent) : (struct item){ 0 };
	int order = !cursor->recent ? -1 : in_table < 0 ? 1 : bytes_compare(item->key, recent.key);
	if (order <= 0)
		table_advance(&cursor->table, item);
	if (order >= 0) {
		cursor->recent = cursor->recent->next[0];
		*item = recent;
	}
	return 0;
}

int store_next(struct store_cursor *cursor, struct item *item)
{
	for (;;) {
		int result = merge_next(cursor, item);

		if (result < 0)
			return result;
		if (!bytes_begin_with(item->key, cursor->prefix))
			return -ENOENT;
		if (item->value.size > 0)
			return 0;
	}
}
