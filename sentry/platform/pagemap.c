#include "platform/pagemap.h"

#include "base/macro.h"

#include <errno.h>
#include <sys/user.h>
#include <unistd.h>

#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)

enum {
	ENTRIES_PER_READ = 4096,
	RANGES_PER_SCAN = 256
};

enum scan_category {
	SCAN_FILE = 1 << 2,
	SCAN_PRESENT = 1 << 3,
	SCAN_SWAPPED = 1 << 4,
	SCAN_ZERO_PAGE = 1 << 5,
};

struct scanned_range {
	uint64_t start, end, categories;
};

int pagemap_read_each_own(int pagemap, uint64_t start, uint64_t end, pagemap_visitor *visit,
			  void *context)
{
	uint64_t entries[ENTRIES_PER_READ];

	while (start < end) {
		size_t count = MIN((end - start) / PAGE_SIZE, (uint64_t)ENTRIES_PER_READ);

		if (pread(pagemap, entries, count * sizeof(*entries),
			  (off_t)(start / PAGE_SIZE * sizeof(*entries))) !=
		    (ssize_t)(count * sizeof(*entries)))
			return -EIO;
		for (size_t i = 0; i < count; i++, start += PAGE_SIZE)
			if ((entries[i] & (PAGE_PRESENT | PAGE_SWAPPED)) &&
			    !(entries[i] & PAGE_OF_FILE))
				visit(context, start, start + PAGE_SIZE);
	}
	return 0;
}

int pagemap_for_each_own(int pagemap, uint64_t start, uint64_t end, pagemap_visitor *visit,
			 void *context)
{
	struct scanned_range ranges[RANGES_PER_SCAN] = { 0 };

	while (start < end) {
		struct pagemap_scan scan = { .size = sizeof(scan),
					     .start = start,
					     .end = end,
					     .ranges = (uintptr_t)ranges,
					     .range_count = RANGES_PER_SCAN,
					     .inverted = SCAN_FILE | SCAN_ZERO_PAGE,
					     .all_of = SCAN_FILE | SCAN_ZERO_PAGE,
					     .any_of = SCAN_PRESENT | SCAN_SWAPPED };
		int count = ioctl(pagemap, PAGEMAP_SCAN_REQUEST, &scan);

		if (count < 0)
			return errno == ENOTTY
				       ? pagemap_read_each_own(pagemap, start, end, visit, context)
				       : -errno;
		for (int i = 0; i < count; i++)
			visit(context, ranges[i].start, ranges[i].end);
		start = count == RANGES_PER_SCAN ? ranges[count - 1].end : end;
	}
	return 0;
}
