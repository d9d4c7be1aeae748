#include "base/utf8.h"

#include "base/macro.h"

enum {
	CONTINUATION_MASK = 0xc0,
	CONTINUATION_TAG = 0x80,
	CONTINUATION_BITS = 6,
	SURROGATE_FIRST = 0xd800,
	SURROGATE_LAST = 0xdfff,
	CHARACTER_LAST = 0x10ffff,
};

/* By length, from one byte. */
static const struct form {
	uint8_t mask, tag;
	uint32_t least;
} forms[] = {
	{ 0x80, 0x00, 0x0 },
	{ 0xe0, 0xc0, 0x80 },
	{ 0xf0, 0xe0, 0x800 },
	{ 0xf8, 0xf0, 0x10000 },
};

size_t utf8_decode(const uint8_t *bytes, size_t size, uint32_t *character)
{
	size_t last = 0;

	while (last < ARRAY_SIZE(forms) && (bytes[0] & forms[last].mask) != forms[last].tag)
		last++;
	if (last == ARRAY_SIZE(forms) || last >= size)
		return 0;

	uint32_t value = bytes[0] & ~forms[last].mask;
	for (size_t i = 1; i <= last; i++) {
		if ((bytes[i] & CONTINUATION_MASK) != CONTINUATION_TAG)
			return 0;
		value = value << CONTINUATION_BITS | (bytes[i] & ~CONTINUATION_MASK);
	}
	if (value < forms[last].least || value > CHARACTER_LAST ||
	    (value >= SURROGATE_FIRST && value <= SURROGATE_LAST))
		return 0;
	*character = value;
	return last + 1;
}

bool utf8_repair(struct buffer *out, const char *bytes, size_t size)
{
	size_t start = 0;
	uint32_t character;

	for (size_t at = 0, length; at < size; at += length ?: 1) {
		length = utf8_decode((const uint8_t *)bytes + at, size - at, &character);
		if (length)
			continue;
		buffer_add(out, bytes + start, at - start);
		buffer_add_text(out, "\xef\xbf\xbd");
		start = at + 1;
	}
	if (start < size)
		buffer_add(out, bytes + start, size - start);
	return start == 0;
}
