/* A store as picket-layer reads it: perhaps damaged, perhaps hostile, and perhaps being written. */
#pragma once

#include "layer/span.h"
#include "store/record.h"

struct source {
	struct store store; /* the map as of the opening */
	struct store latest; /* read again when some data has gone from where that says */
	int blobs;
	struct buffer value; /* what the last record points into */
	struct error damage; /* why a part of the map is missing, if one is */
};

/* Borrows the two folders; `top` may be -1. Opens a damaged store with what is intact. Close it
 * after a failure too. */
int source_open(struct source *source, int top, int sealed, struct error *error);
void source_close_auto(struct source *source);

/* Gives -EBADMSG, with the cause, if a part of the map is known to be missing. */
int source_require_whole(const struct source *source, struct error *error);

/* Visits the items of one kind, until one is damaged or the visit fails. */
typedef int item_visitor(void *context, struct item item);
int source_each(const struct source *source, enum key_kind kind, item_visitor *visit,
		void *context);

/* The record is a copy, which the sentry cannot change, and lasts until the next call. */
int source_unpack_inode(struct source *source, struct bytes value, struct inode_record *record);
int source_get_inode(struct source *source, uint64_t id, struct inode_record *record);

/* Opens a regular file's data, and brings `inode` up to date with it. Gives -ENOENT if a guest has
 * deleted the file since the map was read, and -EBADMSG if the data is missing or cut short. */
int source_open_data(struct source *source, uint64_t id, struct stored_inode *inode,
		     struct span *data);

/* Gives -EBADMSG if data from a pack is not what was sealed. */
int source_check_data(const struct stored_inode *inode, const struct span *data);

/* Opens a blob or a pack, which must be a regular file. */
int source_open_numbered(int folder, uint64_t number, struct stat *status);
