/* Code cannot be decoded backwards, so sites are matched by their shape. There are three: a load of
 * the number and then only moves; read(), which has no number to load; and the functions that make
 * whatever call they are given. A site that has made a call is known to be code, and its number is
 * known, which leaves far less to guess. */
#include "platform/sites.h"

#include "platform/decode.h"
#include "platform/encoding.h"
#include "platform/route.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#define SYSCALL "\x0f\x05"
#define WITH_OPERAND "\x01\x03\x09\x0b\x21\x23\x29\x2b\x31\x33\x39\x3b\x63\x85\x87\x89\x8b\x8d"
#define WITH_CONSTANT "\x69\x81\xc7\xf7" /* and an operand */

#define LOAD_RAX "\x48\xc7\xc0" /* with 32 bits */

enum {
	OPERAND_STACK_OFFSET = 0x44,
	LOAD_SIZE = JUMP_SIZE,
	XOR_SIZE = 2,
	MOVE_SIZE = 3,
	LOOK_BEHIND = SITE_PRELUDE_MAX + 3,
};

static bool names_high_register(unsigned char prefix)
{
	return (prefix & (REX_MASK | REX_B)) == (REX | REX_B);
}

/* The byte that loads eax can also be part of a longer instruction that ends in 32 bits: a load of
 * r8d, an operand that is relative to r8, or the offset -0x48 before a constant. */
static bool loads_eax(const unsigned char *code)
{
	return code[0] == MOV_IMMEDIATE && !names_high_register(code[-1]) &&
	       !(names_high_register(code[-2]) && decode_is_one_of(code[-1], WITH_OPERAND)) &&
	       !(decode_is_one_of(code[-2], WITH_CONSTANT) &&
		 (code[-1] & MODE_MASK) == MODE_OFFSET) &&
	       !(decode_is_one_of(code[-3], WITH_CONSTANT) &&
		 (code[-2] & ~REGISTER_FIELD) == OPERAND_STACK_OFFSET);
}

/* Returns the number that the site loads, or -1. */
static int match_numbered(const unsigned char *call, struct site *site)
{
	for (site->prelude = LOAD_SIZE; site->prelude <= SITE_PRELUDE_MAX; site->prelude++) {
		const unsigned char *load = call - site->prelude;
		size_t opcode_size = loads_eax(load) ? 1
				     : memcmp(load, LOAD_RAX, strlen(LOAD_RAX)) == 0
					     ? strlen(LOAD_RAX)
					     : 0;
		int32_t number;

		if (!opcode_size ||
		    !decode_are_movable(load + opcode_size + sizeof(number), call, false))
			continue;
		memcpy(&number, load + opcode_size, sizeof(number));
		site->rank = route_rank(number);
		site->is_known = !route_may_go_direct(number);
		return site->rank >= 0 ? number : -1;
	}
	return -1;
}

/* So short a pattern could be part of some other instruction, and counts only with the usual test
 * of the result. With a prefix, the xor is of r8d. */
static bool match_read(const unsigned char *call, const unsigned char *end, struct site *site)
{
	static const char pattern[] = "\x31\xc0" SYSCALL "\x48\x3d\x00\xf0\xff\xff";

	site->prelude = XOR_SIZE;
	site->rank = route_rank(SYS_read);
	site->is_known = true;
	return end - call >= (long)sizeof(pattern) && !names_high_register(call[-XOR_SIZE - 1]) &&
	       memcmp(call - XOR_SIZE, pattern, sizeof(pattern) - 1) == 0;
}

/* The last two instructions of those that put a function's arguments in their registers. */
static bool match_general(const unsigned char *call, struct site *site)
{
	static const char *const endings[] = {
		/* glibc's syscall() */
		"\x4d\x89\xc8\x4c\x8b\x4c\x24\x08",
		/* A cancellable call, in musl and glibc 2.41. */
		"\x4c\x8b\x4c\x24\x10\x4c\x89\x5c\x24\x08",
	};

	site->prelude = LOAD_SIZE;
	site->rank = -1;
	site->is_known = false;
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		if (memcmp(call - strlen(endings[i]), endings[i], strlen(endings[i])) == 0)
			return true;
	return false;
}

/* The function of Go's runtime that makes any call. */
static bool match_go(const unsigned char *call, struct site *site)
{
	static const char moves[] = "\x48\x89\xfa\x48\x89\xce\x48\x89\xdf";

	site->prelude = MOVE_SIZE;
	return memcmp(call - strlen(moves), moves, strlen(moves)) == 0;
}

/* Linux keeps the flags across a call, and the stub does not. A C library is known not to mind. */
bool site_at(const unsigned char *text, size_t size, size_t call, int number, struct site *site)
{
	const unsigned char *code = text + call, *end = text + MIN(size, call + SITE_REACH);

	site->call = call;
	return call >= LOOK_BEHIND && call + DECODE_LOOK_AHEAD <= size &&
	       memcmp(code, SYSCALL, strlen(SYSCALL)) == 0 &&
	       decode_discards_flags(code + strlen(SYSCALL), end) &&
	       (match_general(code, site) || match_go(code, site) ||
		(number == SYS_read && match_read(code, end, site)) ||
		match_numbered(code, site) == number);
}

static int compare_ranks(const void *first, const void *second)
{
	const struct site *a = first;
	const struct site *b = second;

	return a->rank != b->rank ? a->rank - b->rank : (a->call > b->call) - (a->call < b->call);
}

size_t sites_find(const unsigned char *text, size_t size, struct site *sites, size_t capacity)
{
	const unsigned char *end = text + size;
	size_t count = 0;

	/* The instruction's second byte is the rarer. */
	for (size_t at = LOOK_BEHIND; count < capacity && at + DECODE_LOOK_AHEAD < size; at++) {
		const unsigned char *last =
			memchr(text + at + 1, SYSCALL[1], size - at - DECODE_LOOK_AHEAD);

		if (!last)
			break;

		const unsigned char *call = last - 1;
		struct site *site = &sites[count];

		site->call = at = call - text;
		count += *call == (unsigned char)SYSCALL[0] &&
			 (match_general(call, site) || match_read(call, end, site) ||
			  match_numbered(call, site) >= 0);
	}
	qsort(sites, count, sizeof(*sites), compare_ranks);
	return count;
}
