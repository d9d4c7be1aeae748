/* Reads a log line by line, in bounded memory, and shows how far it has got if that takes a while
 * and someone is watching. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

struct stream {
	const char *name;
	int fd;
	bool follow; /* at the end, wait for more while the log's writer lives */

	uint64_t line_number; /* of the last line returned, from 1 */
	struct buffer pending;
	size_t next; /* where in `pending` the next line starts */

	off_t total, done;
	int64_t progress_due;
	bool progress_shown;
};

/* "-" is standard input. `path` must outlive the stream. */
int stream_open(struct stream *stream, const char *path, struct error *error);
void stream_close(struct stream *stream);

static inline void stream_close_auto(struct stream *stream)
{
	stream_close(stream);
}

/* Returns 1 with the next whole line, which is followed by its newline and lasts until the next
 * call; 0 if there is none; or a negative errno. */
int stream_next(struct stream *stream, const char **line, size_t *size, struct error *error);

/* Takes the progress line off the terminal, before something else is printed there. */
void stream_erase_progress(struct stream *stream);

/* At the end: whether part of a line is left over. */
bool stream_is_cut(const struct stream *stream);
