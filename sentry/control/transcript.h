/* The latest output of a call, with its two streams in the order in which they were read. */
#pragma once

#include "kernel/ring.h"
#include "protocol/call.h"

/* Each piece takes two bytes more than it holds. */
#define TRANSCRIPT_MAX MIB

/* A place between two pieces. Both counts are from the call's start. */
struct transcript_place {
	uint64_t offset; /* as stored */
	uint64_t bytes; /* as written */
};

/* All zeroes is an empty one. */
struct transcript {
	struct ring pieces;
	struct transcript_place start, end;
};

/* Adds at most CALL_PIECE_MAX bytes of CALL_OUTPUT_STDOUT or CALL_OUTPUT_STDERR. To make room it
 * drops the oldest. */
void transcript_add(struct transcript *transcript, enum call_output stream, const void *bytes,
		    size_t size);

/* Whether one more piece can be added without dropping what follows `place`. */
bool transcript_has_room(const struct transcript *transcript, const struct transcript_place *place);

/* Moves a place that is before the end on by one message, which it appends to the empty `body`:
 * bytes of one stream, or the count of those that have been dropped. Returns which. */
enum call_output transcript_read(const struct transcript *transcript,
				 struct transcript_place *place, struct buffer *body);

/* Drops everything, and frees the memory. */
void transcript_clear(struct transcript *transcript);

/* `place` is saved with it. */
void transcript_snapshot(struct snapshot *snapshot, struct transcript *transcript,
			 struct transcript_place *place);
