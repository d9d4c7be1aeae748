#include <errno.h>

#include "base/macro.h"
#include "fs/tmpfs/tmpfs.h"
#include "unit.h"

UNIT_TEST(sizes_modes_and_owners_are_read)
{
	struct tmpfs_options options = { 0 };

	ck_assert_int_eq(
		tmpfs_parse_options("size=64m,huge=never,mode=1777,uid=5,gid=6,nr_inodes=1k", GIB,
				    &options),
		0);
	ck_assert_uint_eq(options.size, 64 * MIB);
	ck_assert_uint_eq(options.mode, 01777);
	ck_assert_uint_eq(options.uid, 5);
	ck_assert_uint_eq(options.gid, 6);
	ck_assert_uint_eq(options.inodes, 1024);
	ck_assert_int_eq(tmpfs_parse_options("size=50%", 100 * MIB, &options), 0);
	ck_assert_uint_eq(options.size, 50 * MIB);
}

UNIT_TEST(a_malformed_value_changes_nothing)
{
	static const char *const bad[] = { "size=",   "size=k",	  "size=1x",
					   "size=-1", "size=99e", "mode=8" };

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		struct tmpfs_options options = { .size = 1 };

		ck_assert_int_eq(tmpfs_parse_options(bad[i], GIB, &options), -EINVAL);
		ck_assert_uint_eq(options.size, 1);
	}
}
