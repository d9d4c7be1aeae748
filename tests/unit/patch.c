#include "unit.h"

#include <string.h>

#include "platform/padding.h"
#include "platform/patch.h"

#define NO_OP_11 "\x66\x66\x2e\x0f\x1f\x84\x00\x00\x00\x00\x00"
#define NO_OP_4 "\x0f\x1f\x40\x00"
#define EMPTY_FUNCTION "\xc3" NO_OP_11 NO_OP_4
#define GETPID_FUNCTION "\xb8\x27\x00\x00\x00\x0f\x05\xc3\x0f\x1f\x84\x00\x00\x00\x00\x00"
#define PADDING_AT(code, at) padding_at((const uint8_t *)(code), sizeof(code) - 1, at, 16)

enum {
	SITE = 4 * 16
};

/* Where the distance that ends at `end` points. */
static size_t target(const unsigned char *text, size_t end)
{
	int32_t distance;

	memcpy(&distance, text + end - sizeof(distance), sizeof(distance));
	return end + distance;
}

UNIT_TEST(padding_follows_a_return_or_a_jump)
{
	ck_assert_uint_eq(PADDING_AT("....\xc3" NO_OP_11, 5), 11);
	ck_assert_uint_eq(PADDING_AT("\xe9\x10\x00\x00\x00" NO_OP_11, 5), 11);
	ck_assert_uint_eq(PADDING_AT("..\x48\x89\xc3" NO_OP_11, 5), 0); /* mov %rax, %rbx */
	ck_assert_uint_eq(PADDING_AT("....\xc3" NO_OP_4 ".......", 5), 0);

	/* What looks like one more prefix is the distance of a short jump. */
	ck_assert_uint_eq(PADDING_AT("\xe9...\xeb" NO_OP_11, 5), 0);
}

UNIT_TEST(with_no_slack_a_trampoline_goes_into_padding)
{
	unsigned char text[] = "................" EMPTY_FUNCTION EMPTY_FUNCTION EMPTY_FUNCTION
		GETPID_FUNCTION EMPTY_FUNCTION;
	size_t size = sizeof(text) - 1;

	ck_assert_uint_eq(patch_text(text, size, size), 1);
	ck_assert_mem_eq(text + SITE + 5, "\x0f\x05\xc3", 3);

	size_t first = target(text, SITE + 5);
	ck_assert_mem_eq(text + first, "\xb8\x27\x00\x00\x00\xe9", 6);

	size_t second = target(text, first + 10);
	ck_assert_uint_eq(target(text, second + 7), SITE + 7);
	ck_assert_mem_eq(text + target(text, second + 12), "\x49\xbb", 2);
}

UNIT_TEST(with_no_room_at_all_a_site_is_left_as_it_was)
{
	unsigned char text[] = "................................" GETPID_FUNCTION;
	size_t size = sizeof(text) - 1;

	ck_assert_uint_eq(patch_text(text, size, size), 0);
	ck_assert_mem_eq(text + 32, GETPID_FUNCTION, 16);
}
