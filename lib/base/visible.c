#include "base/visible.h"

#include <string.h>

#include "base/utf8.h"

enum {
	ASCII_DELETE = 0x7f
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
