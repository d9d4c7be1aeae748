/* A table: a store's whole map as of one position in its journal, in a file that never changes. It
 * is mapped, so that opening it takes the same time at any size, and its pages are the host's to
 * drop. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"
#include "store/item.h"

#define STORE_FORMAT 1

/* All zeroes is an empty table. */
struct table {
	const char *bytes;
	size_t size;
	uint64_t position; /* the journal goes on from here */
	size_t index; /* where the items end and the offsets of their groups begin */
	size_t groups;
};

/* Leaves it empty if there is no such file. */
int table_open(struct table *table, int folder, const char *name, struct error *error);
void table_close(struct table *table);

struct table_cursor {
	const struct table *table;
	size_t at;
};

/* Puts the cursor on the first item whose key is not before `key`, or on damage that may hide it.
 */
void table_seek(const struct table *table, struct bytes key, struct table_cursor *cursor);

/* Returns 0, -ENOENT at the end, or -EBADMSG. */
int table_peek(const struct table_cursor *cursor, struct item *item);

/* Passes an item that table_peek() has given; or, with NULL, the damage that it has found. */
void table_advance(struct table_cursor *cursor, const struct item *item);

/* Set `fd`, an empty file, and `position`, and leave the rest zero. */
struct table_writer {
	int fd;
	uint64_t position;
	struct buffer pending, index;
	uint64_t written, count;
};

/* The keys must rise. */
int table_writer_add(struct table_writer *writer, struct item item);

/* The caller then syncs the file, and renames it into place. */
int table_writer_finish(struct table_writer *writer);

/* Leaves `fd` open. */
void table_writer_fini(struct table_writer *writer);

static inline void table_writer_fini_auto(struct table_writer *writer)
{
	table_writer_fini(writer);
}
