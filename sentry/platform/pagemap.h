/* Finding the pages that a host process has of its own, through its /proc/PID/pagemap. */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>

/* In an entry of the file. */
#define PAGE_PRESENT (UINT64_C(1) << 63)

/* The host's struct pm_scan_arg and PAGEMAP_SCAN, which came with Linux 6.7. */
struct pagemap_scan {
	uint64_t size, flags;
	uint64_t start, end, walk_end;
	uint64_t ranges, range_count, max_pages;
	uint64_t inverted, all_of, any_of, reported;
};

#define PAGEMAP_SCAN_REQUEST _IOWR('f', 16, struct pagemap_scan)

typedef void pagemap_visitor(void *context, uint64_t start, uint64_t end);

/* Visits, in order, the pages of a range that are in memory or in swap and that no file holds.
 * Returns 0 or a negative errno. */
int pagemap_for_each_own(int pagemap, uint64_t start, uint64_t end, pagemap_visitor *visit,
			 void *context);

/* What that falls back on before Linux 6.7. It takes time by the size of the range, used or not. */
int pagemap_read_each_own(int pagemap, uint64_t start, uint64_t end, pagemap_visitor *visit,
			  void *context);
