/* The writer spends most of its time here, so nothing in a line's path uses printf. */
#include "audit/line.h"

#include <string.h>

#include "base/clock.h"
#include "base/crc.h"
#include "base/utf8.h"

#define CHECKSUM_OPENING ",\"crc\":\""
#define CHECKSUM_CLOSING "\"}"
#define SECONDS_FORMAT "%Y-%m-%dT%H:%M:%S."
#define EACH_BYTE(value) ((value)*UINT64_C(0x0101010101010101))
#define EXACT_INTEGER_MAX (UINT64_C(1) << 53)

enum {
	DIGITS_MAX = 20,
	NANOSECOND_DIGITS = 9,
	CHECKSUM_DIGITS = 8,
	CHECKSUM_LENGTH = sizeof(CHECKSUM_OPENING CHECKSUM_CLOSING) - 1 + CHECKSUM_DIGITS,
	SECONDS_LENGTH = AUDIT_TIME_LENGTH - NANOSECOND_DIGITS - 1,
	HIGH_BIT = 0x80,
	ASCII_DELETE = 0x7f,
	C1_CONTROL_LAST = 0x9f,
	LINE_SEPARATOR = 0x2028,
	PARAGRAPH_SEPARATOR = 0x2029,
	UNICODE_ESCAPE_DIGITS = 4,
};

static const char digits[] = "0123456789abcdef";

/* Writes the digits so that they end at `end`, and returns their start. */
static inline char *spell(char *end, uint64_t value, unsigned base, size_t width)
{
	char *next = end;

	do {
		*--next = digits[value % base];
		value /= base;
	} while (value || (size_t)(end - next) < width);
	return next;
}

static inline void add_digits(struct buffer *out, uint64_t value, unsigned base, size_t width)
{
	char text[DIGITS_MAX];
	const char *start = spell(text + sizeof(text), value, base, width);

	line_add(out, start, text + sizeof(text) - start);
}

static void add_time(struct buffer *out, int64_t time)
{
	static char text[AUDIT_TIME_LENGTH + 1];
	static time_t spelled = -1;
	struct timespec parts = ns_to_timespec(MAX(time, 0));

	if (parts.tv_sec != spelled) {
		struct tm calendar;

		strftime(text, sizeof(text), SECONDS_FORMAT, gmtime_r(&parts.tv_sec, &calendar));
		text[AUDIT_TIME_LENGTH - 1] = 'Z';
		spelled = parts.tv_sec;
	}
	spell(text + AUDIT_TIME_LENGTH - 1, parts.tv_nsec, DECIMAL, NANOSECOND_DIGITS);
	line_add(out, text, AUDIT_TIME_LENGTH);
}

int64_t line_parse_time(const char *text)
{
	static char known[SECONDS_LENGTH];
	static int64_t known_time = -1;

	if (strlen(text) != AUDIT_TIME_LENGTH)
		return -1;
	if (memcmp(text, known, sizeof(known)) != 0) {
		struct tm calendar = { 0 };

		if (strptime(text, SECONDS_FORMAT, &calendar) != text + SECONDS_LENGTH)
			return -1;
		time_t seconds = timegm(&calendar);
		if (seconds < 0 || seconds >= INT64_MAX / NS_PER_SECOND)
			return -1;
		known_time = seconds * NS_PER_SECOND;
		memcpy(known, text, sizeof(known));
	}

	int64_t nanoseconds = 0;
	for (size_t i = SECONDS_LENGTH; i < SECONDS_LENGTH + NANOSECOND_DIGITS; i++) {
		if (text[i] < '0' || text[i] > '9')
			return -1;
		nanoseconds = nanoseconds * DECIMAL + (text[i] - '0');
	}
	return known_time + nanoseconds;
}

size_t line_open(struct buffer *out, uint64_t seq, const char *type, int64_t time)
{
	size_t start = out->size;

	line_add_text(out, "{\"seq\":");
	add_digits(out, seq, DECIMAL, 0);
	line_add_text(out, ",\"type\":\"");
	line_add_text(out, type);
	line_add_text(out, "\",\"time\":\"");
	add_time(out, time);
	line_add_text(out, "\"");
	return start;
}

static void spell_checksum(char text[static CHECKSUM_LENGTH + 1], const char *line, size_t size)
{
	memcpy(text, CHECKSUM_OPENING "00000000" CHECKSUM_CLOSING, CHECKSUM_LENGTH + 1);
	spell(text + strlen(CHECKSUM_OPENING) + CHECKSUM_DIGITS, crc32c(line, size), HEXADECIMAL,
	      0);
}

void line_close(struct buffer *out, size_t start)
{
	char checksum[CHECKSUM_LENGTH + 1];

	if (out->failed)
		return;
	spell_checksum(checksum, out->data + start, out->size - start);
	checksum[CHECKSUM_LENGTH] = '\n';
	line_add(out, checksum, sizeof(checksum));
}

bool line_is_intact(const char *line, size_t size)
{
	char checksum[CHECKSUM_LENGTH + 1];

	if (size < CHECKSUM_LENGTH)
		return false;
	spell_checksum(checksum, line, size - CHECKSUM_LENGTH);
	return memcmp(line + size - CHECKSUM_LENGTH, checksum, CHECKSUM_LENGTH) == 0;
}

static void add_hex_string(struct buffer *out, const char *opening, uint64_t value)
{
	line_add_text(out, opening);
	add_digits(out, value, HEXADECIMAL, 0);
	line_add_text(out, "\"");
}

void line_add_address(struct buffer *out, uint64_t value)
{
	add_hex_string(out, "\"0x", value);
}

void line_add_integer(struct buffer *out, uint64_t magnitude, bool negative)
{
	if (magnitude > EXACT_INTEGER_MAX) {
		add_hex_string(out, negative ? "\"-0x" : "\"0x", magnitude);
		return;
	}
	if (negative)
		line_add_text(out, "-");
	add_digits(out, magnitude, DECIMAL, 0);
}

static bool is_plain(uint8_t byte)
{
	return byte >= ' ' && byte < ASCII_DELETE && byte != '"' && byte != '\\';
}

/* Appends the first character, which is not plain, and returns its length. Controls are escaped
 * beyond what JSON requires, so that the log is safe to print and to split into lines. */
static size_t add_escaped(struct buffer *out, const uint8_t *bytes, size_t size)
{
	uint32_t character = 0;
	size_t length = utf8_decode(bytes, size, &character);

	if (length == 0 || (character == '\\' && size > 1 && bytes[1] == 'x')) {
		line_add_text(out, "\\\\x");
		add_digits(out, bytes[0], HEXADECIMAL, 2);
		return 1;
	}
	if (character == '"' || character == '\\') {
		line_add_text(out, character == '"' ? "\\\"" : "\\\\");
	} else if (character == '\n' || character == '\t') {
		line_add_text(out, character == '\n' ? "\\n" : "\\t");
	} else if (character <= C1_CONTROL_LAST || character == LINE_SEPARATOR ||
		   character == PARAGRAPH_SEPARATOR) {
		line_add_text(out, "\\u");
		add_digits(out, character, HEXADECIMAL, UNICODE_ESCAPE_DIGITS);
	} else {
		line_add(out, bytes, length);
	}
	return length;
}

/* Whether any byte of the word is below the limit, which is at most 128. */
static bool has_byte_below(uint64_t word, uint8_t limit)
{
	return (word - EACH_BYTE(limit)) & ~word & EACH_BYTE(HIGH_BIT);
}

static bool are_plain(uint64_t word)
{
	return !((word | (word + EACH_BYTE(1))) & EACH_BYTE(HIGH_BIT)) &&
	       !has_byte_below(word, ' ') && !has_byte_below(word ^ EACH_BYTE('"'), 1) &&
	       !has_byte_below(word ^ EACH_BYTE('\\'), 1);
}

/* Appends the plain bytes at the start, and returns how many. */
static size_t add_plain(struct buffer *out, const uint8_t *bytes, size_t size)
{
	char *room = line_reserve(out, size);
	size_t count = 0;
	uint64_t word;

	if (!room)
		return size;
	for (; size - count >= sizeof(word); count += sizeof(word)) {
		memcpy(&word, bytes + count, sizeof(word));
		if (!are_plain(word))
			break;
		memcpy(room + count, &word, sizeof(word));
	}
	for (; count < size && is_plain(bytes[count]); count++)
		room[count] = (char)bytes[count];
	line_commit(out, room + count);
	return count;
}

void line_add_string(struct buffer *out, const void *bytes, size_t size)
{
	const uint8_t *next = bytes;
	const uint8_t *end = next + size;

	line_add_text(out, "\"");
	while (next < end) {
		next += add_plain(out, next, end - next);
		if (next < end)
			next += add_escaped(out, next, end - next);
	}
	line_add_text(out, "\"");
}

void line_add_hex(struct buffer *out, const uint8_t *bytes, size_t size)
{
	line_add_text(out, "\"");
	for (size_t i = 0; i < size; i++)
		add_digits(out, bytes[i], HEXADECIMAL, 2);
	line_add_text(out, "\"");
}

bool hex_parse(const char *text, uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < 2 * size; i++) {
		const char *digit = text[i] ? strchr(digits, text[i]) : NULL;

		if (!digit)
			return false;
		bytes[i / 2] = (i % 2 ? bytes[i / 2] * HEXADECIMAL : 0) + (digit - digits);
	}
	return true;
}
