#include "protocol/changes.h"

#include <sys/stat.h>

#include "base/auto.h"
#include "unit.h"

static bool is_accepted(struct change change)
{
	AUTO(buffer_fini) struct buffer packed = { 0 };

	change_pack(&packed, &change);

	struct reader record = reader_of(packed.data, packed.size);
	ck_assert_uint_eq(reader_u32(&record), packed.size - sizeof(uint32_t));
	return change_unpack(record, &change);
}

UNIT_TEST(no_path_leads_out_of_the_layer)
{
	static const char *const bad[] = { "/etc", "..", "a/../b", "a/.", "a//b", "a/" };

	ck_assert(is_accepted((struct change){ CHANGE_ADDED, .path = "a/.../..b" }));
	ck_assert(!is_accepted((struct change){ CHANGE_DELETED, .path = "" }));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		ck_assert(!is_accepted((struct change){ CHANGE_ADDED, .path = bad[i] }));
		ck_assert(!is_accepted(
			(struct change){ CHANGE_ADDED, .path = "a", .same_as = bad[i] }));
	}
}

static bool has_extents(struct change_extent first, struct change_extent second)
{
	struct change_extent extents[] = { first, second };

	return is_accepted((struct change){ CHANGE_ADDED, "a", .mode = S_IFREG, .size = 100,
					    .extents = reader_of(extents, sizeof(extents)) });
}

UNIT_TEST(extents_are_in_order_and_within_the_file)
{
	struct change_extent first = { 10, 10 };

	ck_assert(has_extents(first, (struct change_extent){ 20, 80 }));
	ck_assert(!has_extents(first, (struct change_extent){ 19, 1 }));
	ck_assert(!has_extents(first, (struct change_extent){ 20, 81 }));
	ck_assert(!has_extents(first, (struct change_extent){ 20, UINT64_MAX }));
}

UNIT_TEST(only_a_regular_file_has_contents)
{
	ck_assert(is_accepted((struct change){ CHANGE_ADDED, "a", .mode = S_IFREG, .size = 1 }));
	ck_assert(!is_accepted((struct change){ CHANGE_ADDED, "a", .mode = S_IFDIR, .size = 1 }));
	ck_assert(!is_accepted((struct change){ CHANGE_DELETED, "a", .mode = S_IFREG, .size = 1 }));
}
