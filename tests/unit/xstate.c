#include "unit.h"

#include "platform/xstate.h"

#define AVX 0x7
#define MPX 0x18
#define AVX_512 0xe0
#define KEYS 0x200
#define TILE_CONFIG 0x20000
#define APX 0x80000

/* From Intel's manual. APX, the last feature, lies where MPX once did. */
static struct xstate_component locate_on_intel(unsigned feature)
{
	static const struct xstate_component components[] = {
		[2] = { 576, 256 },  [3] = { 960, 64 },	  [4] = { 1024, 64 },
		[5] = { 1088, 64 },  [6] = { 1152, 512 }, [7] = { 1664, 1024 },
		[9] = { 2688, 8 },   [17] = { 2752, 64 }, [18] = { 2816, 8192 },
		[19] = { 960, 128 },
	};

	return components[feature];
}

UNIT_TEST(an_image_ends_with_its_furthest_component)
{
	static const struct {
		uint64_t features;
		size_t size;
	} cases[] = {
		{ 0, 512 },
		{ XSTATE_X87_SSE, 576 },
		{ AVX, 832 },
		{ AVX | MPX, 1088 },
		{ AVX | AVX_512, 2688 },
		{ AVX | AVX_512 | KEYS, 2696 },
		{ AVX | AVX_512 | KEYS | TILE_CONFIG, 2816 },
		{ AVX | AVX_512 | KEYS | TILE_CONFIG | APX, 2816 },
		{ AVX | AVX_512 | KEYS | TILE_CONFIG | XSTATE_TILE_DATA | APX, 11008 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ck_assert_uint_eq(xstate_size_of(cases[i].features, locate_on_intel),
				  cases[i].size);
		ck_assert_uint_le(cases[i].size, XSTATE_MAX);
	}
}
