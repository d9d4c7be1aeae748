/* A store: the files that a sandbox keeps on the host's disk. docs/storage.md has the format.
 *
 * It is an ordered map from keys to values (record.h says which), and the files' data. The map is a
 * table, which never changes, and a journal of the changes since. Opening it replays the journal
 * into memory. A change is whole or absent after any crash, since it is one record of the journal.
 *
 * The sentry writes a store, so whoever else reads one must treat all of it as hostile. */
#pragma once

#include "base/error.h"
#include "store/recent.h"
#include "store/table.h"

/* The folders of a store. The sentry writes the first, and can only read the second, whose files
 * snapshots and other sandboxes share. */
#define STORE_TOP "top"
#define STORE_SEALED "sealed"

#define STORE_TABLE "table" /* in either; the later one counts */
#define STORE_TABLE_DRAFT "table.new" /* is renamed to that */
#define STORE_JOURNAL "journal" /* in the top */
#define STORE_BLOBS "blobs" /* in the top: a host file for each file that was written */

/* The sentry makes a new table long before the journal has changed this much. */
#define STORE_RECENT_MAX (512 * MIB)

struct store {
	int top, sealed; /* borrowed; `top` is -1 for a snapshot, which has none */
	bool writable;
	int journal;
	struct table table;
	struct recent recent;
	uint64_t end; /* of the journal */
	uint64_t reserved; /* the host has room for the journal up to here */
	bool damaged; /* the journal goes on beyond `end`, with a record that is not as written */
};

/* A store with no files in it yet is empty. One that is damaged opens only for reading, with what
 * is intact. A reader may open it while the sentry writes, and gets the map of one moment. */
int store_open(struct store *store, int top, int sealed, bool writable, struct error *error);
void store_close(struct store *store);

/* For the writer: takes up a table that has been made since. A failure changes nothing. */
int store_reload(struct store *store, struct error *error);

/* What these give lasts until the next commit or reload. They return -ENOENT for no such key, or
 * -EBADMSG for a damaged part of the table. */
int store_get(const struct store *store, struct bytes key, struct bytes *value);

struct store_cursor {
	struct bytes prefix;
	struct table_cursor table;
	const struct recent_item *recent;
};

/* Visits the keys from `first` on that begin with `prefix`, in order. After -EBADMSG, store_next()
 * goes on beyond the damage. */
void store_seek(const struct store *store, struct bytes prefix, struct bytes first,
		struct store_cursor *cursor);
int store_next(struct store_cursor *cursor, struct item *item);

/* Changes that happen together. All zeroes is an empty batch; free it with buffer_fini(). */
void batch_put(struct buffer *batch, struct bytes key, struct bytes value);
void batch_delete(struct buffer *batch, struct bytes key);

/* Once it returns, the change outlives the process; fdatasync() of `journal` makes it outlive the
 * host. Only a batch that `frees` room may use the last that the host's disk has for the journal.
 */
int store_commit(struct store *store, struct buffer *batch, bool frees);

static inline void store_close_auto(struct store *store)
{
	store_close(store);
}
