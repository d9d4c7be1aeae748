/* Reads a log line by line, in bounded memory, and shows how far it has got if that takes a while
 * and someone is watching. It goes on through the files of a rotated log (parts.h), and fails at
 * one that is missing or is not the next. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

enum stream_place {
	STREAM_WITHIN,
	STREAM_ROTATED, /* a rotate record was the last, and its seal comes next */
	STREAM_AT_JOIN, /* the file is whole */
	STREAM_JOINED, /* the next is open, and its continue record comes next */
};

struct stream {
	const char *name; /* of the file that is being read */
	int fd;
	bool follow; /* at the end, wait for more while the log's writer lives */
	bool has_ended; /* the end record has been read */
	int64_t writer_seen_at; /* 0: never */

	uint64_t line_number; /* of the last line returned, from 1 in each file */
	struct buffer pending;
	size_t next; /* where in `pending` the next line starts */

	const char *path; /* NULL for standard input */
	int first_fd; /* the writer's lock is on this one */
	unsigned part; /* the number of the file */
	char *part_path;
	enum stream_place place;
	struct buffer link; /* the members of the last rotate record */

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

/* At the end: whether part of a line is left over, or a file has not got its first. */
bool stream_is_cut(const struct stream *stream);
