/* Building bytes and taking them apart, with no pointer arithmetic left to the caller.
 *
 * Both types fail stickily: after a failed step the rest do nothing, so a run of steps needs one
 * check of `failed` at its end. Numbers are in the host's byte order. */
#pragma once

#include "base/macro.h"

#include <string.h>

/* All zeroes is an empty buffer. Once anything is added, a NUL follows the contents. */
struct buffer {
	char *data;
	size_t size;
	size_t capacity;
	size_t limit; /* the most that it may hold; 0 for no limit */
	bool failed;
};

void buffer_fini(struct buffer *buffer);

/* AUTO(buffer_fini) struct buffer text = { 0 }; */
static inline void buffer_fini_auto(struct buffer *buffer)
{
	buffer_fini(buffer);
}

/* Makes room for `size` more bytes and returns where they go, or NULL. buffer_commit() then
 * says how many were written. */
void *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_commit(struct buffer *buffer, size_t size);

/* Empties the buffer and forgets a failure, keeping its memory. */
void buffer_clear(struct buffer *buffer);
/* Drops the first `size` bytes. */
void buffer_consume(struct buffer *buffer, size_t size);

void buffer_add(struct buffer *buffer, const void *bytes, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_printf(struct buffer *buffer, const char *format, ...) PRINTF(2, 3);

/* Fields of a message, which the reader functions of the same names take back. */
void buffer_pack_u32(struct buffer *buffer, uint32_t value);
void buffer_pack_u64(struct buffer *buffer, uint64_t value);
void buffer_pack_blob(struct buffer *buffer, const void *bytes, size_t size);
void buffer_pack_string(struct buffer *buffer, const char *text); /* NULL packs as "" */

/* `size` is not 0. */
bool memory_is_zero(const char *bytes, size_t size);

/* A view of untrusted bytes. What it returns points into them. */
struct reader {
	const unsigned char *next;
	size_t left;
	bool failed;
};

static inline struct reader reader_of(const void *bytes, size_t size)
{
	return (struct reader){ .next = bytes, .left = size };
}

/* The next `size` bytes, or NULL. They may be unaligned. */
static inline const void *reader_take(struct reader *reader, size_t size)
{
	const void *bytes = reader->next;

	if (reader->failed || size > reader->left) {
		reader->failed = true;
		return NULL;
	}
	if (size)
		reader->next += size;
	reader->left -= size;
	return bytes;
}

/* Fills `out` with zeroes on failure. */
static inline bool reader_copy(struct reader *reader, void *out, size_t size)
{
	const void *bytes = reader_take(reader, size);

	if (size && bytes)
		memcpy(out, bytes, size);
	else if (size)
		memset(out, 0, size);
	return !reader->failed;
}

/* On failure these give 0, an empty blob or "". */
static inline uint8_t reader_u8(struct reader *reader)
{
	uint8_t value;

	reader_copy(reader, &value, sizeof(value));
	return value;
}

static inline uint32_t reader_u32(struct reader *reader)
{
	uint32_t value;

	reader_copy(reader, &value, sizeof(value));
	return value;
}

static inline uint64_t reader_u64(struct reader *reader)
{
	uint64_t value;

	reader_copy(reader, &value, sizeof(value));
	return value;
}

uint16_t reader_be16(struct reader *reader);
uint32_t reader_be32(struct reader *reader);
const void *reader_blob(struct reader *reader, size_t *size);
const char *reader_string(struct reader *reader);

/* A reader of the next `size` bytes, failed if there are not so many. */
struct reader reader_slice(struct reader *reader, size_t size);
