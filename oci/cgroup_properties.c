/*
 * systemd rewrites the files that it knows whenever it reloads or a property changes, with a
 * default where it has been told nothing. The properties are made from what the kernel shows in
 * the files, which has one spelling and is whole where an update gave only half of a value.
 */
#include "oci/cgroup_properties.h"

#include <inttypes.h>
#include <string.h>

#include "base/auto.h"
#include "base/clock.h"
#include "oci/cgroup_parts.h"

/* systemd saves a quota as a whole percentage of one CPU. */
#define QUOTA_STEP_US (US_PER_SECOND / 100)
#define CPU_WEIGHT_IDLE 0
#define IO_WEIGHT_DEFAULT 100
/* Above the default, systemd squeezes its weights up to 10,000 into BFQ's up to 1,000. */
#define IO_WEIGHT_PER_BFQ 11
#define MASK_BYTES 1024

struct translation {
	const char *file, *property;
	void (*add)(struct properties *properties, const struct cgroup *cgroup,
		    const struct translation *row);
};

static void property_add(struct properties *properties, const char *name, uint64_t value)
{
	buffer_printf(&properties->words, "%s\nt\n%" PRIu64 "\n", name, value);
	properties->count++;
}

static void number_add(struct properties *properties, const struct cgroup *cgroup,
		       const struct translation *row)
{
	property_add(properties, row->property, cgroup_read_word(cgroup, row->file, 0));
}

static void cpu_weight_add(struct properties *properties, const struct cgroup *cgroup,
			   const struct translation *row)
{
	if (cgroup_host_is_v2())
		property_add(properties, row->property,
			     cgroup_read_word(cgroup, "cpu.idle", 0) == 1
				     ? CPU_WEIGHT_IDLE
				     : cgroup_read_word(cgroup, "cpu.weight", 0));
}

static void cpu_quota_add(struct properties *properties, const struct cgroup *cgroup,
			  const struct translation *row)
{
	uint64_t quota = cgroup_cpu_quota(cgroup), period = cgroup_cpu_period(cgroup);

	if (quota != UINT64_MAX)
		quota = (quota * US_PER_SECOND / period + QUOTA_STEP_US - 1) / QUOTA_STEP_US *
			QUOTA_STEP_US;
	property_add(properties, "CPUQuotaPeriodUSec", period);
	property_add(properties, row->property, quota);
}

/* Turns a list such as "0-3,8" into an array of bytes. systemd leaves v1's cpuset alone. */
static void mask_add(struct properties *properties, const struct cgroup *cgroup,
		     const struct translation *row)
{
	AUTO(free) char *text = cgroup_file_read(cgroup_folder_of(cgroup, row->file), row->file);
	uint8_t mask[MASK_BYTES] = { 0 };
	size_t size = 0;

	if (!cgroup_host_is_v2())
		return;
	for (char *rest = text, *range; (range = strsep(&rest, ",\n")) && *range;) {
		size_t bit = strtoul(range, &range, DECIMAL);
		size_t last = *range == '-' ? strtoul(range + 1, NULL, DECIMAL) : bit;

		for (; bit <= last && bit < sizeof(mask) * CHAR_BIT; bit++) {
			mask[bit / CHAR_BIT] |= 1U << bit % CHAR_BIT;
			size = bit / CHAR_BIT + 1;
		}
	}
	buffer_printf(&properties->words, "%s\nay\n%zu\n", row->property, size);
	for (size_t i = 0; i < size; i++)
		buffer_printf(&properties->words, "%u\n", mask[i]);
	properties->count++;
}

/* The first line is "default WEIGHT". */
static void io_weight_add(struct properties *properties, const struct cgroup *cgroup,
			  const struct translation *row)
{
	uint64_t weight = cgroup_read_word(cgroup, row->file, 1);

	if (strstr(row->file, "bfq") && weight > IO_WEIGHT_DEFAULT)
		weight = IO_WEIGHT_DEFAULT + (weight - IO_WEIGHT_DEFAULT) * IO_WEIGHT_PER_BFQ;
	property_add(properties, row->property, weight);
}

static const struct translation translations[] = {
	{ "memory.min", "MemoryMin", number_add },
	{ "memory.low", "MemoryLow", number_add },
	{ "memory.high", "MemoryHigh", number_add },
	{ "memory.max", "MemoryMax", number_add },
	{ "memory.swap.max", "MemorySwapMax", number_add },
	{ "memory.zswap.max", "MemoryZSwapMax", number_add },
	{ "cpu.weight", "CPUWeight", cpu_weight_add },
	{ "cpu.idle", "CPUWeight", cpu_weight_add },
	{ "cpu.max", "CPUQuotaPerSecUSec", cpu_quota_add },
	{ "cpuset.cpus", "AllowedCPUs", mask_add },
	{ "cpuset.mems", "AllowedMemoryNodes", mask_add },
	{ "io.weight", "IOWeight", io_weight_add },
	{ "io.bfq.weight", "IOWeight", io_weight_add },
	{ "pids.max", "TasksMax", number_add },

	{ "memory.limit_in_bytes", "MemoryLimit", number_add },
	{ "cpu.shares", "CPUShares", number_add },
	{ "cpu.cfs_quota_us", "CPUQuotaPerSecUSec", cpu_quota_add },
	{ "cpu.cfs_period_us", "CPUQuotaPerSecUSec", cpu_quota_add },
	{ "blkio.weight", "BlockIOWeight", number_add },
	{ "blkio.bfq.weight", "BlockIOWeight", number_add },
};

void properties_describe(struct properties *properties, const struct cgroup *cgroup,
			 const struct strv *files)
{
	for (size_t i = 0; i < ARRAY_SIZE(translations); i++)
		if (strv_contains(files, translations[i].file))
			translations[i].add(properties, cgroup, &translations[i]);
}
