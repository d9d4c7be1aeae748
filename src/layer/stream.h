/* Writes a store's files as the stream of protocol/changes.h. After a failure to write, the rest
 * does nothing. A file that cannot be read is reported as omitted, and is no failure. */
#pragma once

#include "base/hash.h"
#include "layer/source.h"

/* Set the first three, and leave the rest zero. */
struct stream {
	struct source *source;
	int fd;
	bool contents;
	int failure;
	struct buffer out;
	struct hash first_names; /* of the files that have several */
	size_t names_size;
};

/* `change` has the kind, the path and the base. */
void stream_add_file(struct stream *stream, struct change change, uint64_t id,
		     struct inode_record *record);
void stream_add_deletion(struct stream *stream, const char *path, struct change_base base);
void stream_add_omission(struct stream *stream, const char *path, const char *reason);

/* Ends the stream and frees it. Returns the first failure. */
int stream_finish(struct stream *stream);
