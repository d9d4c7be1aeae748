/* Code cannot be decoded backwards, so sites are matched by their shape. There are three: a load of
 * the number and then only moves; read(), which has no number to load; and the functions that make
 * whatever call they are given. */
#include "platform/sites.h"

#include "platform/encoding.h"
#include "platform/route.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>

#define SYSCALL "\x0f\x05"
#define WITH_OPERAND "\x01\x03\x09\x0b\x21\x23\x29\x2b\x31\x33\x39\x3b\x63\x85\x87\x89\x8b\x8d"
#define WITH_CONSTANT "\x69\x81\xc7\xf7" /* and an operand */

/* Of an instruction's encoding. */
enum {
	REX = 0x40,
	REX_MASK = 0xf0,
	REX_B = 1,
	REX_R = 4,
	REX_W = 8,
	XOR = 0x31,
	MOV_LOAD = 0x8b,
	MOV_IMMEDIATE = 0xb8, /* plus the register, which is 0 for eax */
	REGISTER_MASK = 7,
	REGISTER_FIELD = REGISTER_MASK << 3,
	MODE_MASK = 0xc0,
	MODE_OFFSET = 0x40,
	MODE_REGISTER = 0xc0,
	OPERAND_STACK = 0x04,
	OPERAND_STACK_OFFSET = 0x44,
	OPERAND_FRAME_OFFSET = 0x45,
	NO_INDEX = 0x24,
	LOAD_SIZE = JUMP_SIZE,
	XOR_SIZE = 2,
	LOOK_BEHIND = SITE_PRELUDE_MAX + 3,
};

/* The size of a load's operand from the stack, or 0. */
static size_t stack_operand_size(const unsigned char *operand)
{
	switch (operand[0] & ~REGISTER_FIELD) {
	case OPERAND_STACK:
		return operand[1] == NO_INDEX ? 2 : 0;
	case OPERAND_STACK_OFFSET:
		return operand[1] == NO_INDEX ? 3 : 0;
	case OPERAND_FRAME_OFFSET:
		return 2;
	default:
		return 0;
	}
}

/* The size of a move to a register other than rax, or 0 for anything else. */
static size_t move_size(const unsigned char *code)
{
	unsigned rex = (code[0] & REX_MASK) == REX ? *code++ : 0;
	size_t opcode_end = rex ? 2 : 1;

	if ((code[0] & ~REGISTER_MASK) == MOV_IMMEDIATE && !(rex & REX_W))
		return code[0] != MOV_IMMEDIATE || (rex & REX_B) ? opcode_end + sizeof(int32_t) : 0;
	if ((code[0] == MOV_STORE || code[0] == XOR) && code[1] >= MODE_REGISTER)
		return (code[1] & REGISTER_MASK) || (rex & REX_B) ? opcode_end + 1 : 0;
	if (code[0] == MOV_LOAD && ((code[1] & REGISTER_FIELD) || (rex & REX_R)) &&
	    stack_operand_size(code + 1))
		return opcode_end + stack_operand_size(code + 1);
	return 0;
}

static bool are_moves(const unsigned char *code, const unsigned char *end)
{
	while (code < end && move_size(code))
		code += move_size(code);
	return code == end;
}

static bool names_high_register(unsigned char prefix)
{
	return (prefix & (REX_MASK | REX_B)) == (REX | REX_B);
}

static bool is_one_of(unsigned char opcode, const char *opcodes)
{
	return opcode && strchr(opcodes, opcode);
}

/* The byte that loads eax can also be part of a longer instruction that ends in 32 bits: a load of
 * r8d, an operand that is relative to r8, or the offset -0x48 before a constant. */
static bool loads_eax(const unsigned char *code)
{
	return code[0] == MOV_IMMEDIATE && !names_high_register(code[-1]) &&
	       !(names_high_register(code[-2]) && is_one_of(code[-1], WITH_OPERAND)) &&
	       !(is_one_of(code[-2], WITH_CONSTANT) && (code[-1] & MODE_MASK) == MODE_OFFSET) &&
	       !(is_one_of(code[-3], WITH_CONSTANT) &&
		 (code[-2] & ~REGISTER_FIELD) == OPERAND_STACK_OFFSET);
}

static bool match_numbered(const unsigned char *call, struct site *site)
{
	for (site->prelude = LOAD_SIZE; site->prelude <= SITE_PRELUDE_MAX; site->prelude++) {
		const unsigned char *load = call - site->prelude;
		int32_t number;

		if (!loads_eax(load) || !are_moves(load + LOAD_SIZE, call))
			continue;
		memcpy(&number, load + 1, sizeof(number));
		site->rank = route_rank(number);
		site->is_known = number != SYS_mmap;
		return site->rank >= 0;
	}
	return false;
}

/* So short a pattern could be part of some other instruction, and counts only with the usual test
 * of the result. */
static bool match_read(const unsigned char *call, const unsigned char *end, struct site *site)
{
	static const char pattern[] = "\x31\xc0" SYSCALL "\x48\x3d\x00\xf0\xff\xff";

	site->prelude = XOR_SIZE;
	site->rank = route_rank(SYS_read);
	site->is_known = true;
	return end - call >= (long)sizeof(pattern) &&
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
	for (size_t at = LOOK_BEHIND; count < capacity && at + 1 < size; at++) {
		const unsigned char *last = memchr(text + at + 1, SYSCALL[1], size - at - 1);

		if (!last)
			break;

		const unsigned char *call = last - 1;
		struct site *site = &sites[count];

		site->call = at = call - text;
		count += *call == (unsigned char)SYSCALL[0] &&
			 (match_general(call, site) || match_read(call, end, site) ||
			  match_numbered(call, site));
	}
	qsort(sites, count, sizeof(*sites), compare_ranks);
	return count;
}
