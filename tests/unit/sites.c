#include "unit.h"

#include <string.h>

#include "platform/sites.h"

#define SYSCALL "\x0f\x05"
#define GETPID "\xb8\x27\x00\x00\x00"
#define FIND(code, sites) find(code, sizeof(code) - 1, sites)

enum {
	MARGIN = 32,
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

UNIT_TEST(calls_of_the_direct_lane_are_not_diverted)
{
	struct site sites[FOUND_MAX];

	ck_assert_uint_eq(FIND("\xb8\xca\x00\x00\x00" SYSCALL, sites), 0); /* futex */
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
