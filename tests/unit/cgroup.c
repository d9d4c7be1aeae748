#include "oci/cgroup.h"
#include "unit.h"

UNIT_TEST(shares_become_the_weights_that_runc_gives)
{
	static const struct {
		uint64_t shares, weight;
	} known[] = { { 1, 1 },	     { 2, 1 },		{ 3, 2 },
		      { 102, 17 },   { 512, 59 },	{ 1024, 100 },
		      { 2048, 174 }, { 262143, 10000 }, { 300000, 10000 } };

	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		ck_assert_uint_eq(cgroup_cpu_weight(known[i].shares), known[i].weight);
}
