/* The text of one line of the log, for those who write it and those who read it.
 *
 *	{"seq":7,"type":"dns","time":"2026-01-02T03:04:05.000000006Z",...,"crc":"1a2b3c4d"}
 *
 * Every line opens and closes like this one. The CRC-32C of what precedes it is
 * no defence, which is the seals' job: it finds which line was changed, where a
 * seal can only say that one was. */
#pragma once

#include <string.h>

#include "base/buffer.h"

enum {
	AUDIT_FORMAT = 1,
	/* Above the longest record with every byte escaped. */
	AUDIT_LINE_MAX = 4 << 20,
	AUDIT_TIME_LENGTH = sizeof("2026-01-02T03:04:05.000000006Z") - 1,
};

/* As buffer_reserve(), buffer_commit() and buffer_add(), for a buffer with no limit. A line is a
 * hundred small pieces, so the common case is inlined. */
static inline char *line_reserve(struct buffer *out, size_t size)
{
	return size < out->capacity - out->size ? out->data + out->size : buffer_reserve(out, size);
}

static inline void line_commit(struct buffer *out, char *end)
{
	out->size = end - out->data;
	*end = '\0';
}

static inline void line_add(struct buffer *out, const void *bytes, size_t size)
{
	char *next = line_reserve(out, size);

	if (next)
		line_commit(out, mempcpy(next, bytes, size));
}

static inline void line_add_text(struct buffer *out, const char *text)
{
	line_add(out, text, strlen(text));
}

/* Appends the opening of a line, and returns where in `out` the line starts. */
size_t line_open(struct buffer *out, uint64_t seq, const char *type, int64_t time);

/* Appends the checksum, the closing brace and the newline. */
void line_close(struct buffer *out, size_t start);

/* Whether a line, given without its newline, ends in its own checksum. */
bool line_is_intact(const char *line, size_t size);

/* Appends a JSON number, or a hex string where a double would lose digits. */
void line_add_integer(struct buffer *out, uint64_t magnitude, bool negative);
void line_add_address(struct buffer *out, uint64_t value);

/* Appends a JSON string for any bytes. A byte that is not part of valid UTF-8
 * becomes the four characters \xNN, and so does a backslash before an x: to get
 * the bytes back, decode the JSON and then replace each \xNN. */
void line_add_string(struct buffer *out, const void *bytes, size_t size);

/* Appends a quoted string of two hex digits for each byte. */
void line_add_hex(struct buffer *out, const uint8_t *bytes, size_t size);

/* Reads exactly `size` bytes from lower-case hex digits, of which `text` may be short. */
bool hex_parse(const char *text, uint8_t *bytes, size_t size);

/* Reads a time as line_open() writes it, in nanoseconds since the epoch; -1 if it is not one. */
int64_t line_parse_time(const char *text);
