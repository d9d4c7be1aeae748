/* The regions of an address space in a snapshot. */
#include "tests/unit/unit.h"

#include "mm/saved.h"
#include "platform/stub.h"

static bool is_accepted(uint64_t start, uint64_t end)
{
	const struct {
		struct saved_region region;
		struct snapshot_extent no_pages;
		struct saved_region last;
	} bytes = { .region = { .start = start, .end = end } };
	struct error error;
	struct buffer shared = { 0 };
	struct snapshot snapshot = { .loading = true,
				     .is_format1 = true, /* bare structs */
				     .error = &error,
				     .in = reader_of(&bytes, sizeof(bytes)) };

	mm_plan_load(&snapshot, &shared);
	return !snapshot_has_failed(&snapshot);
}

UNIT_TEST(no_region_may_replace_the_stub)
{
	const uint64_t script = STUB_BASE + STUB_SCRIPT_OFFSET;

	ck_assert(is_accepted(STUB_BASE - PAGE_SIZE, STUB_BASE));
	ck_assert(is_accepted(script + PAGE_SIZE, script + GIB));
	ck_assert(!is_accepted(STUB_BASE - PAGE_SIZE, STUB_BASE + PAGE_SIZE));
	ck_assert(!is_accepted(script, script + PAGE_SIZE));
}
