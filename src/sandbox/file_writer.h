/* Writes a stream of any length to a file of a container, through a servant.
 *
 * A file that exists is written in place, so it keeps its mode, owner, links and watchers. But it
 * is not touched until the whole stream has come: a short one waits in memory, and a long one in a
 * nameless file beside it. A new file is removed again if its stream is not committed.
 *
 * Each function returns 0 or the negative errno of a file call; -ENXIO for a FIFO or a device. */
#pragma once

#include "sandbox/files.h"

/* All zeroes is one that has not begun. */
struct file_writer {
	struct sandbox_files *files;
	char *path;
	long fd; /* the servant's, once the file is open; it still is after the commit */
	long spool; /* the nameless file, or -1 */
	bool is_new, is_committed;
	uint64_t offset;
	struct buffer pending;
};

/* Missing folders on the way to the absolute `path` will be made. */
int file_writer_begin(struct file_writer *writer, struct sandbox_files *files, const char *path);
int file_writer_add(struct file_writer *writer, const void *bytes, size_t size);
int file_writer_commit(struct file_writer *writer);
void file_writer_fini(struct file_writer *writer);
