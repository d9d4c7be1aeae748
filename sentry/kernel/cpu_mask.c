#include "kernel/cpu_mask.h"

#include <string.h>

#include "kernel/machine.h"

#define GROUP_BITS 32

unsigned cpu_mask_count(const struct cpu_mask *mask)
{
	unsigned count = 0;

	for (size_t i = 0; i < SCHED_CPU_WORDS; i++)
		count += __builtin_popcountll(mask->words[i]);
	return count;
}

struct cpu_mask cpu_mask_and(const struct cpu_mask *a, const struct cpu_mask *b)
{
	struct cpu_mask both;

	for (size_t i = 0; i < SCHED_CPU_WORDS; i++)
		both.words[i] = a->words[i] & b->words[i];
	return both;
}

void cpu_mask_print_list(const struct cpu_mask *mask, struct buffer *out)
{
	const char *separator = "";

	for (unsigned cpu = 0; cpu < SCHED_CPUS_MAX; cpu++) {
		if (!cpu_mask_has(mask, cpu))
			continue;

		unsigned first = cpu;
		while (cpu + 1 < SCHED_CPUS_MAX && cpu_mask_has(mask, cpu + 1))
			cpu++;
		buffer_printf(out, "%s%u", separator, first);
		if (cpu > first)
			buffer_printf(out, "-%u", cpu);
		separator = ",";
	}
}

void cpu_mask_print_bits(const struct cpu_mask *mask, struct buffer *out)
{
	uint32_t groups[SCHED_CPUS_MAX / GROUP_BITS];
	unsigned last = (machine_cpu_range() - 1) / GROUP_BITS;

	memcpy(groups, mask, sizeof(groups));
	buffer_printf(out, "%x", groups[last]);
	while (last-- > 0)
		buffer_printf(out, ",%08x", groups[last]);
}
