/* Sets of CPUs, laid out as the kernel's. */
#pragma once

#include "base/buffer.h"

#define SCHED_CPUS_MAX 1024
#define SCHED_CPU_WORDS (SCHED_CPUS_MAX / 64)

struct cpu_mask {
	uint64_t words[SCHED_CPU_WORDS];
};

static inline bool cpu_mask_has(const struct cpu_mask *mask, unsigned cpu)
{
	return mask->words[cpu / 64] >> (cpu % 64) & 1;
}

static inline void cpu_mask_add(struct cpu_mask *mask, unsigned cpu)
{
	mask->words[cpu / 64] |= UINT64_C(1) << (cpu % 64);
}

unsigned cpu_mask_count(const struct cpu_mask *mask);
struct cpu_mask cpu_mask_and(const struct cpu_mask *a, const struct cpu_mask *b);

/* The list form, "0-3,8". */
void cpu_mask_print_list(const struct cpu_mask *mask, struct buffer *out);

/* The bitmap form, "1,0000010f", as wide as machine_cpu_range() needs. */
void cpu_mask_print_bits(const struct cpu_mask *mask, struct buffer *out);
