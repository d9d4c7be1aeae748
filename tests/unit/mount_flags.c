#include <libmount/libmount.h>

#include "oci/mount_flags.h"
#include "unit.h"

UNIT_TEST(each_mount_flag_means_what_it_does_to_libmount)
{
	size_t shared = 0;

	for (const struct libmnt_optmap *row = mnt_get_builtin_optmap(MNT_LINUX_MAP); row->name;
	     row++) {
		const struct mount_flag *flag = mount_flag_find(row->name);

		if (!flag)
			continue;
		ck_assert_msg(flag->bits == (unsigned long)row->id &&
				      flag->clears == !!(row->mask & MNT_INVERT),
			      "%s", row->name);
		shared++;
	}
	ck_assert_uint_ge(shared, 38);
	ck_assert_ptr_null(mount_flag_find("size"));
}
