#include "unit.h"

#include <string.h>

#include "platform/decode.h"
#include "platform/sites.h"

#define SYSCALL "\x0f\x05"
#define GETPID "\xb8\x27\x00\x00\x00"
#define FIND(code, sites) find(code, sizeof(code) - 1, sites)

enum {
	MARGIN = 48,
	NO_OP = 0x90,
	FOUND_MAX = 4
};

static size_t find(const char *code, size_t size, struct site sites[FOUND_MAX])
{
	unsigned char text[4 * MARGIN];

	memset(text, NO_OP, sizeof(text));
	memcpy(text + MARGIN, code, size);
	return sites_find(text, sizeof(text), sites, FOUND_MAX);
}

UNIT_TEST(a_load_of_the_number_may_be_followed_by_moves)
{
	struct site sites[FOUND_MAX];

	ck_assert_uint_eq(FIND(GETPID SYSCALL, sites), 1);
	ck_assert_uint_eq(sites[0].call, MARGIN + 5);
	ck_assert_uint_eq(sites[0].prelude, 5);
	ck_assert(sites[0].is_known);

	/* mov 0x10(%rsp), %rdx; mov 8(%rsp), %edi; xor %esi, %esi */
	ck_assert_uint_eq(
		FIND(GETPID "\x48\x8b\x54\x24\x10\x8b\x7c\x24\x08\x31\xf6" SYSCALL, sites), 1);
	ck_assert_uint_eq(sites[0].prelude, 16);
}

UNIT_TEST(what_changes_the_number_or_depends_on_its_place_is_left_alone)
{
	struct site sites[FOUND_MAX];

	ck_assert_uint_eq(FIND(GETPID "\x89\xf0" SYSCALL, sites), 0); /* mov %esi, %eax */
	ck_assert_uint_eq(FIND(GETPID "\x8b\x44\x24\x08" SYSCALL, sites),
			  0); /* mov 8(%rsp), %eax */
	ck_assert_uint_eq(FIND(GETPID "\x48\x8d\x35\x01\x00\x00\x00" SYSCALL, sites), 0); /* lea */
}

UNIT_TEST(the_end_of_another_instruction_is_not_a_load)
{
	struct site sites[FOUND_MAX];

	ck_assert_uint_eq(FIND("\x41" GETPID SYSCALL, sites), 0); /* mov $39, %r8d */
	ck_assert_uint_eq(FIND("\x41\x8b" GETPID SYSCALL, sites), 0); /* mov 39(%r8), %edi */
	ck_assert_uint_eq(FIND("\xc7\x45" GETPID SYSCALL, sites), 0); /* movl $39, -0x48(%rbp) */
	ck_assert_uint_eq(FIND("\xc7\x44\x24" GETPID SYSCALL, sites), 0); /* the same, of rsp */
}

UNIT_TEST(clearing_r8d_does_not_make_a_call_a_read)
{
	struct site sites[FOUND_MAX];

	ck_assert_uint_eq(FIND(GETPID "\x45\x31\xc0" SYSCALL "\x48\x3d\x00\xf0\xff\xff", sites), 1);
	ck_assert_uint_eq(sites[0].prelude, 8);
}

UNIT_TEST(calls_of_the_direct_lane_are_not_diverted)
{
	struct site sites[FOUND_MAX];

	ck_assert_uint_eq(FIND("\xb8\x0b\x00\x00\x00" SYSCALL, sites), 0); /* munmap */
	ck_assert_uint_eq(FIND("\xb8\xca\x00\x00\x00" SYSCALL, sites), 1); /* futex */
	ck_assert(!sites[0].is_known);
	ck_assert_uint_eq(FIND("\xb8\x09\x00\x00\x00" SYSCALL, sites), 1); /* mmap */
	ck_assert(!sites[0].is_known);
}

UNIT_TEST(a_site_for_any_call_comes_first)
{
	struct site sites[FOUND_MAX];

	ck_assert_uint_eq(FIND(GETPID SYSCALL "\x4d\x89\xc8\x4c\x8b\x4c\x24\x08" SYSCALL, sites),
			  2);
	ck_assert_uint_eq(sites[0].call, MARGIN + 15);
	ck_assert(!sites[0].is_known);
}

static bool suits(const char *before, size_t size, const char *after, int number)
{
	unsigned char text[4 * MARGIN];
	struct site site;

	memset(text, NO_OP, sizeof(text));
	memcpy(text + MARGIN - size, before, size);
	memcpy(mempcpy(text + MARGIN, SYSCALL, 2), after, strlen(after) + 1);
	return site_at(text, sizeof(text), MARGIN, number, &site);
}

UNIT_TEST(a_site_that_has_called_must_load_that_number)
{
	ck_assert(suits(GETPID, 5, "\xc3", 39));
	ck_assert(suits("\x48\xc7\xc0\x27\x00\x00\x00", 7, "\xc3", 39));
	ck_assert(!suits(GETPID, 5, "\xc3", 110));
}

UNIT_TEST(a_site_whose_flags_may_be_used_is_left_alone)
{
	ck_assert(suits(GETPID, 5, "\x89\x44\x24\x08\x5b\x85\xc0", 39)); /* mov; pop; test */
	ck_assert(!suits(GETPID, 5, "\x89\x44\x24\x08\x72\x02", 39)); /* mov; jc */
	ck_assert(!suits(GETPID, 5, "\x48\x83\xd0\x01", 39)); /* adc */
}

/* Or a thread there would be taken to be in the trampoline that lies after its function. */
UNIT_TEST(the_end_of_a_function_is_no_prelude)
{
	const unsigned char code[2 * DECODE_LOOK_AHEAD] = "\x89\xf0\xc3\xeb\x0c\x31\xc0";

	ck_assert(decode_are_movable(code, code + 2, true));
	ck_assert(!decode_are_movable(code, code + 3, true));
	ck_assert(!decode_are_movable(code + 2, code + 7, true));
}
