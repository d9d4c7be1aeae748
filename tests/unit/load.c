#include "process/load.h"

#include "base/macro.h"
#include "platform/thread.h"
#include "unit.h"

#define STACK_TOP 0x7ffc27497000
#define STACK_ROOM (120 * MIB)
#define VDSO_REACH (32 * KIB) /* its data before it, and its code after */

/* Where the vDSO lies depends on the host's version, so a run shows only one of these. */
UNIT_TEST(the_interpreter_keeps_clear_of_the_stack_and_the_vdso)
{
	static const uint64_t vdsos[] = { 0, STACK_TOP - 128 * MIB, 0x7fbb7cf0d000,
					  STACK_TOP + 64 * KIB, STACK_TOP + MIB + 64 * KIB };
	static const struct elf_image images[] = {
		{ .end = 212 * KIB, .alignment = 4 * KIB },
		{ .end = 212 * KIB, .alignment = 2 * MIB },
		{ .end = 200 * MIB, .alignment = 4 * KIB },
	};

	for (size_t i = 0; i < ARRAY_SIZE(vdsos); i++) {
		for (const struct elf_image *image = images; image < images + ARRAY_SIZE(images);
		     image++) {
			const struct fresh_layout fresh = { STACK_TOP, vdsos[i] };
			uint64_t start = load_interpreter_bias(image, &fresh);
			uint64_t end = start + image->end;

			ck_assert_uint_eq(start % image->alignment, 0);
			ck_assert_uint_le(end, STACK_TOP - STACK_ROOM);
			ck_assert(start >= fresh.vdso + VDSO_REACH ||
				  end + VDSO_REACH <= fresh.vdso);
		}
	}
}
