#include "base/visible.h"

#include <string.h>

#include "base/utf8.h"

enum {
	ASCII_DELETE = 0x7f,
	UTF16_HIGH = 0xd800,
	UTF16_LOW = 0xdc00,
	UTF16_HALF = 0x400,
	UTF16_PAIRED = 0x10000,
};

static bool is_hidden(uint32_t character)
{
	static const struct {
		uint32_t first, last;
	} ranges[] = {
		{ 0x0000, 0x001f }, /* C0 controls */
		{ 0x007f, 0x009f }, /* delete, and C1 controls */
		{ 0x00ad, 0x00ad }, /* soft hyphen */
		{ 0x061c, 0x061c }, /* Arabic letter mark */
		{ 0x200b, 0x200f }, /* zero-width characters, and direction marks */
		{ 0x2028, 0x202e }, /* separators, and direction overrides */
		{ 0x2060, 0x206f }, /* joiners, and direction isolates */
		{ 0xfeff, 0xfeff }, /* byte order mark */
		{ 0xe0000, 0xe007f }, /* tags */
	};

	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++)
		if (character >= ranges[i].first && character <= ranges[i].last)
			return true;
	return false;
}

/* Appends the first character, and returns its length. */
static size_t add_character(struct buffer *out, const uint8_t *bytes, size_t size)
{
	uint32_t character = 0;
	size_t length = utf8_decode(bytes, size, &character);

	if (length && !is_hidden(character))
		buffer_add(out, bytes, length);
	else if (character == '\n' || character == '\t')
		buffer_add_text(out, character == '\n' ? "\\n" : "\\t");
	else if (length <= 1)
		buffer_printf(out, "\\x%02x", bytes[0]);
	else
		buffer_printf(out, "\\u{%x}", character);
	return MAX(length, 1);
}

static void add_escaping(struct buffer *out, const char *text, size_t size, char quote)
{
	const char *end = text + size;

	while (text < end) {
		const char *run = text;

		while (text < end && *text >= ' ' && *text < ASCII_DELETE && *text != quote)
			text++;
		buffer_add(out, run, text - run);
		if (text == end)
			break;
		if (quote && *text == quote)
			buffer_add_text(out, "\\");
		text += add_character(out, (const uint8_t *)text, end - text);
	}
}

void visible_add(struct buffer *out, const char *text, size_t size)
{
	add_escaping(out, text, size, 0);
}

void visible_add_text(struct buffer *out, const char *text)
{
	add_escaping(out, text, strlen(text), 0);
}

void visible_add_quoted(struct buffer *out, const char *text, size_t size)
{
	buffer_add_text(out, "\"");
	add_escaping(out, text, size, '"');
	buffer_add_text(out, "\"");
}

static void add_json_escape(struct buffer *out, uint32_t character)
{
	if (character >= UTF16_PAIRED) {
		character -= UTF16_PAIRED;
		buffer_printf(out, "\\u%04x", UTF16_HIGH + character / UTF16_HALF);
		character = UTF16_LOW + character % UTF16_HALF;
	}
	buffer_printf(out, "\\u%04x", character);
}

void visible_add_json(struct buffer *out, const char *text)
{
	for (const char *end = text + strlen(text); text < end;) {
		uint32_t character = 0;
		size_t length = utf8_decode((const uint8_t *)text, end - text, &character);

		if (length == 0)
			add_json_escape(out, UTF16_LOW + (uint8_t)*text);
		else if (is_hidden(character) || character == '"' || character == '\\')
			add_json_escape(out, character);
		else
			buffer_add(out, text, length);
		text += MAX(length, 1);
	}
}

void visible_print_html(FILE *out, const char *text)
{
	while (*text) {
		size_t run = strcspn(text, "<>&\"'");

		fwrite(text, 1, run, out);
		text += run;
		if (*text)
			fprintf(out, "&#%d;", *text++);
	}
}
