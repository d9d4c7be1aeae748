#include "kernel/machine.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/sysinfo.h>

#include "base/clock.h"
#include "kernel/container.h"

#define GROUP_BITS 32

static struct {
	struct cpu_mask cpus;
	unsigned cpu_range;
	uint64_t memory;
} host;

void machine_init(void)
{
	struct sysinfo info = { 0 };
	cpu_set_t set;

	_Static_assert(sizeof(set) == sizeof(host.cpus), "both are bitmaps of 1024 CPUs");
	if (sched_getaffinity(0, sizeof(set), &set) == 0)
		memcpy(&host.cpus, &set, sizeof(set));
	else
		cpu_mask_add(&host.cpus, 0);
	for (unsigned cpu = 0; cpu < SCHED_CPUS_MAX; cpu++)
		if (cpu_mask_has(&host.cpus, cpu))
			host.cpu_range = cpu + 1;

	sysinfo(&info);
	host.memory = (uint64_t)info.totalram * info.mem_unit;
}

int64_t machine_uptime(void)
{
	return clock_read(CLOCK_BOOTTIME);
}

uint64_t machine_memory(const struct container_limits *limits)
{
	return limits->memory ? MIN(limits->memory, host.memory) : host.memory;
}

struct cpu_mask machine_usable_cpus(const struct container_limits *limits)
{
	struct cpu_mask usable = cpu_mask_and(&host.cpus, &limits->cpus);

	return cpu_mask_count(&usable) > 0 ? usable : host.cpus;
}

struct cpu_mask machine_cpus(const struct container_limits *limits)
{
	struct cpu_mask usable = machine_usable_cpus(limits);
	struct cpu_mask seen = { 0 };

	if (limits->cpu_quota == 0 || limits->cpu_period == 0)
		return usable;

	uint64_t wanted = (limits->cpu_quota - 1) / limits->cpu_period + 1;
	for (unsigned cpu = 0; cpu < host.cpu_range && wanted > 0; cpu++) {
		if (cpu_mask_has(&usable, cpu)) {
			cpu_mask_add(&seen, cpu);
			wanted--;
		}
	}
	return seen;
}

unsigned machine_cpu_range(void)
{
	return host.cpu_range;
}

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

int cpu_mask_parse(struct cpu_mask *mask, const char *text)
{
	struct cpu_mask parsed = { 0 };

	while (*text) {
		char *end;
		unsigned long first = strtoul(text, &end, 10);
		unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;

		if (end == text || first > last || last >= SCHED_CPUS_MAX || (*end && *end != ','))
			return -EINVAL;
		while (first <= last)
			cpu_mask_add(&parsed, first++);
		text = *end ? end + 1 : end;
	}
	*mask = parsed;
	return 0;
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
	unsigned last = (host.cpu_range - 1) / GROUP_BITS;

	memcpy(groups, mask, sizeof(groups));
	buffer_printf(out, "%x", groups[last]);
	while (last-- > 0)
		buffer_printf(out, ",%08x", groups[last]);
}

const char *machine_file_system(size_t index)
{
	static const char *const names[] = {
		"sysfs", "tmpfs", "proc", "cgroup2", "devpts", "mqueue", "overlay", "hostfs",
	};

	return index < ARRAY_SIZE(names) ? names[index] : NULL;
}

int machine_random(void *bytes, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t count = getrandom((char *)bytes + done, size - done, 0);

		if (count < 0 && errno != EINTR)
			return -errno;
		done += MAX(count, 0);
	}
	return 0;
}
