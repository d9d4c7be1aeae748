/* What the CPU says of itself: the text of /proc/cpuinfo, and its caches. */
#pragma once

#include "base/buffer.h"
#include "kernel/cpu_mask.h"

void cpuinfo_print(const struct cpu_mask *cpus, struct buffer *out);

struct cpu_cache {
	const char *type; /* as sysfs spells it */
	unsigned level, line_size, partitions, ways, sets;
};

/* NULL after the last. */
const struct cpu_cache *cpuinfo_cache(unsigned index);
