#include "platform/padding.h"

#include "platform/encoding.h"

#include <string.h>

#define DROP_FRAME "\x48\x83\xc4" /* add to rsp, with 8 bits */

enum {
	WIDE_PREFIX = 0x66,
	SEGMENT_PREFIX = 0x2e,
	BREAKPOINT = 0xcc,
	SHORT_BRANCH = 0x70, /* plus the condition */
};

/* The size of the no-op at `code`, which must end by `end`; or 0. */
static size_t no_op_size(const unsigned char *code, const unsigned char *end)
{
	static const struct {
		size_t size;
		const char *bytes;
	} forms[] = {
		{ 1, "\x90" },
		{ 1, "\xcc" }, /* no no-op, but what other linkers fill with */
		{ 3, "\x0f\x1f\x00" },
		{ 4, "\x0f\x1f\x40\x00" },
		{ 5, "\x0f\x1f\x44\x00\x00" },
		{ 7, "\x0f\x1f\x80\x00\x00\x00\x00" },
		{ 8, "\x0f\x1f\x84\x00\x00\x00\x00\x00" },
	};
	const unsigned char *next = code;

	while (next < end && (*next == WIDE_PREFIX || *next == SEGMENT_PREFIX))
		next++;
	for (size_t i = 0; i < ARRAY_SIZE(forms); i++)
		if (forms[i].size <= (size_t)(end - next) &&
		    memcmp(next, forms[i].bytes, forms[i].size) == 0)
			return next - code + forms[i].size;
	return 0;
}

/* A move to rbx ends in the same byte as a return. A jump within a library is not a long one. */
static bool follows_departure(const unsigned char *code)
{
	return (code[-1] == RETURN && code[-2] != MOV_STORE) ||
	       (code[-JUMP_SIZE] == JUMP && (code[-1] == 0 || code[-1] == UINT8_MAX));
}

size_t padding_at(const unsigned char *text, size_t size, size_t at, size_t alignment)
{
	size_t end = align_up(at, alignment);
	size_t next = at;

	if (at < JUMP_SIZE || end > size || !follows_departure(text + at))
		return 0;
	while (next < end && no_op_size(text + next, text + end))
		next += no_op_size(text + next, text + end);
	return next == end ? end - at : 0;
}

/* A return is known by the way out of a function that leads to it. */
bool padding_is_never_run(const unsigned char *text, size_t at)
{
	const unsigned char *code = text + at;

	return code[0] == BREAKPOINT || code[-1] != RETURN ||
	       (code[-3] & ~CONDITION_MASK) == SHORT_BRANCH ||
	       ((code[-2] & ~REGISTER_MASK) == POP && code[-3] != TWO_BYTE_OPCODE) ||
	       memcmp(code - JUMP_SIZE, DROP_FRAME, strlen(DROP_FRAME)) == 0;
}
