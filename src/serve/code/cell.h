/* Turns what an interpreter prints while it runs a *cell* of code into the lines of JSON that the
 *SDK reads. Nothing here touches a descriptor.
 *
 * An interpreter's standard streams are the cell's own, so that a child's output needs no help.
 *Amid them the interpreter writes *frames*: the byte 0x1e, the cell's random mark, a kind, some
 *printable ASCII and a newline. A frame is at most PIPE_BUF bytes, so that no other writer can
 *split it.
 *
 *	^	on each stream: it is ready for the cell. What came before is another's.
 *	< + >	on standard output: the first part of an event, one more part, and that it is whole
 *	$	on each stream: the cell has ended
 *
 * All of it is a guest's text. The lines are ASCII, since the SDK decodes each piece by itself. */
#pragma once

#include "base/buffer.h"

#define CELL_MARK_SIZE 17
#define CELL_EVENT_MAX (16 * MIB)

enum cell_phase {
	CELL_AWAITED,
	CELL_READY,
	CELL_ENDED,
};

enum {
	CELL_STDOUT,
	CELL_STDERR,
	CELL_STREAM_COUNT
};

/* All zeroes but for the mark is a new one. */
struct cell {
	char mark[CELL_MARK_SIZE];
	struct cell_stream {
		enum cell_phase phase;
		struct buffer unsure; /* may be the start of a frame */
		struct buffer text; /* not yet made a line */
	} streams[CELL_STREAM_COUNT];
	struct buffer event;
	struct buffer complaint; /* the last of standard error before it was ready */
	struct buffer lines; /* for the caller to send, and clear */
};

void cell_feed(struct cell *cell, int stream, const char *bytes, size_t size);

/* Text is gathered until this is called, or an event comes, so that a burst is one line. */
bool cell_has_text(const struct cell *cell);
void cell_flush(struct cell *cell);

enum cell_phase cell_phase(const struct cell *cell);

/* Adds an error that is not the interpreter's own. */
void cell_fail(struct cell *cell, const char *name, const char *text);

void cell_fini(struct cell *cell);

static inline void cell_fini_auto(struct cell *cell)
{
	cell_fini(cell);
}
