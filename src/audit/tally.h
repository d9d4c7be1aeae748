/* Counts of things, by their text, in the order first seen. A tally has a fixed number of rows and
 * cuts long text, so that no log can make it grow without bound. */
#pragma once

#include "base/buffer.h"
#include "base/hash.h"
#include "base/list.h"

enum {
	TALLY_ROWS_MAX = 10000,
	TALLY_TEXT_MAX = 1000,
};

struct tally_row {
	struct hash_link by_text;
	struct list link;
	uint64_t count;
	char *note; /* owned; may be NULL */
	uint64_t flows, sent, received; /* of a host */
	char text[];
};

struct tally {
	struct hash by_text;
	struct list rows;
	uint64_t left_out; /* the times that there was no room for a row */
};

void tally_init(struct tally *tally);
void tally_fini(struct tally *tally);

/* Cuts visible text to TALLY_TEXT_MAX, between characters and with a mark. Returns the text. */
const char *tally_shorten(struct buffer *text);

/* Both shorten `text`. tally_row() adds a row with a count of 0 if need be, and if there is room.
 */
struct tally_row *tally_find(const struct tally *tally, struct buffer *text);
struct tally_row *tally_row(struct tally *tally, struct buffer *text);

/* Adds a phrase to the row's note, unless it is there or the note is full. */
void tally_note(struct tally_row *row, const char *phrase);

/* Puts the rows in the order of their text, if there is memory for that. */
void tally_sort(struct tally *tally);
