#include "kernel/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <string.h>
#include <sys/random.h>
#include <sys/sysinfo.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/io.h"
#include "kernel/container.h"

static struct {
	struct cpu_mask cpus;
	unsigned cpu_range;
	uint64_t memory;
	long settings[MACHINE_SETTINGS];
} host;

static const char *const setting_paths[MACHINE_SETTINGS] = {
	[MACHINE_MAX_MAP_COUNT] = "/proc/sys/vm/max_map_count",
	[MACHINE_MMAP_MIN_ADDR] = "/proc/sys/vm/mmap_min_addr",
	[MACHINE_OVERCOMMIT_KBYTES] = "/proc/sys/vm/overcommit_kbytes",
	[MACHINE_OVERCOMMIT_MEMORY] = "/proc/sys/vm/overcommit_memory",
	[MACHINE_OVERCOMMIT_RATIO] = "/proc/sys/vm/overcommit_ratio",
	[MACHINE_RANDOMIZE_VA_SPACE] = "/proc/sys/kernel/randomize_va_space",
	[MACHINE_SWAPPINESS] = "/proc/sys/vm/swappiness",
};

static long setting_read(const char *path)
{
	AUTO(buffer_fini) struct buffer text = { 0 };
	int result = io_read_file(AT_FDCWD, path, &text);

	return result < 0 ? result : text.size ? strtol(text.data, NULL, DECIMAL) : -ENODATA;
}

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
	for (int setting = 0; setting < MACHINE_SETTINGS; setting++)
		host.settings[setting] = setting_read(setting_paths[setting]);
}

long machine_setting(enum machine_setting setting)
{
	return host.settings[setting];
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

const char *machine_file_system(size_t index)
{
	static const char *const names[] = {
		"sysfs", "tmpfs", "proc", "cgroup2", "devpts", "mqueue", "overlay", "hostfs",
	};

	return index < ARRAY_SIZE(names) ? names[index] : NULL;
}

uint8_t machine_boot_id[UUID_SIZE];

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
