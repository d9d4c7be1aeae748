#include "control/transcript.h"

#include "kernel/snapshot.h"

/* A piece starts with its size, and this bit. */
typedef uint16_t piece_header;
#define PIECE_IS_STDERR 0x8000

static piece_header header_at(const struct transcript *transcript,
			      const struct transcript_place *place)
{
	piece_header header = 0;

	ring_peek(&transcript->pieces, place->offset - transcript->start.offset, &header,
		  sizeof(header));
	return header;
}

static size_t size_of(piece_header header)
{
	return header & ~PIECE_IS_STDERR;
}

static void step(struct transcript_place *place, size_t size)
{
	place->offset += sizeof(piece_header) + size;
	place->bytes += size;
}

static void drop_oldest(struct transcript *transcript)
{
	size_t size = size_of(header_at(transcript, &transcript->start));

	ring_consume(&transcript->pieces, sizeof(piece_header) + size);
	step(&transcript->start, size);
}

void transcript_add(struct transcript *transcript, enum call_output stream, const void *bytes,
		    size_t size)
{
	struct ring *pieces = &transcript->pieces;
	piece_header header = size | (stream == CALL_OUTPUT_STDERR ? PIECE_IS_STDERR : 0);
	size_t needed = sizeof(header) + size;

	while (pieces->length + needed > TRANSCRIPT_MAX || ring_reserve(pieces, needed) < 0) {
		if (!pieces->length) {
			step(&transcript->end, size);
			transcript->start = transcript->end;
			return;
		}
		drop_oldest(transcript);
	}
	ring_append(pieces, &header, sizeof(header));
	ring_append(pieces, bytes, size);
	step(&transcript->end, size);
}

bool transcript_has_room(const struct transcript *transcript, const struct transcript_place *place)
{
	return transcript->end.offset - place->offset + sizeof(piece_header) + CALL_PIECE_MAX <=
	       TRANSCRIPT_MAX;
}

enum call_output transcript_read(const struct transcript *transcript,
				 struct transcript_place *place, struct buffer *body)
{
	if (place->offset < transcript->start.offset) {
		buffer_pack_u64(body, transcript->start.bytes - place->bytes);
		*place = transcript->start;
		return CALL_OUTPUT_DROPPED;
	}

	piece_header stream = header_at(transcript, place) & PIECE_IS_STDERR;

	while (place->offset < transcript->end.offset) {
		piece_header header = header_at(transcript, place);
		size_t size = size_of(header);

		if ((header & PIECE_IS_STDERR) != stream || body->size + size > CALL_PIECE_MAX)
			break;

		void *room = buffer_reserve(body, size);
		if (!room)
			break;
		ring_peek(&transcript->pieces,
			  place->offset - transcript->start.offset + sizeof(header), room, size);
		buffer_commit(body, size);
		step(place, size);
	}
	return stream ? CALL_OUTPUT_STDERR : CALL_OUTPUT_STDOUT;
}

void transcript_clear(struct transcript *transcript)
{
	ring_fini(&transcript->pieces);
	transcript->start = transcript->end;
}

/* Walks the pieces to find the end. `place` must be on the way, or before it. */
static bool find_end(struct transcript *transcript, const struct transcript_place *place)
{
	struct transcript_place *end = &transcript->end;
	uint64_t last = transcript->start.offset + transcript->pieces.length;
	bool is_on_the_way = place->offset <= transcript->start.offset;

	for (*end = transcript->start; end->offset < last;) {
		size_t size = size_of(header_at(transcript, end));

		if (!size || size > CALL_PIECE_MAX)
			return false;
		step(end, size);
		is_on_the_way |= end->offset == place->offset;
	}
	return end->offset == last && is_on_the_way;
}

void transcript_snapshot(struct snapshot *snapshot, struct transcript *transcript,
			 struct transcript_place *place)
{
	SNAPSHOT_FIELD(snapshot, "transcript.start", transcript->start);
	SNAPSHOT_FIELD(snapshot, "transcript.place", *place);
	ring_snapshot(snapshot, &transcript->pieces, TRANSCRIPT_MAX);
	if (snapshot_is_loading(snapshot))
		snapshot_check(snapshot,
			       transcript->start.offset <= INT64_MAX && find_end(transcript, place),
			       "a call's output");
}
