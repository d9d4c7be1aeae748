#include "oci/cgroup_stats.h"

#include <string.h>

#include "base/auto.h"
#include "base/clock.h"
#include "base/option.h"
#include "oci/cgroup_parts.h"

/* v1 counts user and system time in hundredths of a second. */
#define NS_PER_TICK (10 * NS_PER_MS)

/* Where one version keeps a figure. The file's name begins with its controller's. */
struct source {
	const char *file, *key;
	uint64_t scale;
};

struct figure {
	const char *name; /* NULL ends a list */
	struct source v1, v2;
};

static const struct figure cpu_usage[] = {
	{ "total", { "cpuacct.usage", NULL, 1 }, { "cpu.stat", "usage_usec", NS_PER_US } },
	{ "kernel",
	  { "cpuacct.stat", "system", NS_PER_TICK },
	  { "cpu.stat", "system_usec", NS_PER_US } },
	{ "user", { "cpuacct.stat", "user", NS_PER_TICK }, { "cpu.stat", "user_usec", NS_PER_US } },
	{ 0 },
};

static const struct figure cpu_throttling[] = {
	{ "periods", { "cpu.stat", "nr_periods", 1 }, { "cpu.stat", "nr_periods", 1 } },
	{ "throttledPeriods",
	  { "cpu.stat", "nr_throttled", 1 },
	  { "cpu.stat", "nr_throttled", 1 } },
	{ "throttledTime",
	  { "cpu.stat", "throttled_time", 1 },
	  { "cpu.stat", "throttled_usec", NS_PER_US } },
	{ 0 },
};

static const struct figure memory_cache[] = {
	{ "cache", { "memory.stat", "cache", 1 }, { "memory.stat", "file", 1 } },
	{ 0 },
};

static const struct figure memory_usage[] = {
	{ "limit", { "memory.limit_in_bytes", NULL, 1 }, { "memory.max", NULL, 1 } },
	{ "usage", { "memory.usage_in_bytes", NULL, 1 }, { "memory.current", NULL, 1 } },
	{ "max", { "memory.max_usage_in_bytes", NULL, 1 }, { "memory.peak", NULL, 1 } },
	{ "failcnt", { "memory.failcnt", NULL, 1 }, { "memory.events", "max", 1 } },
	{ 0 },
};

static const struct figure swap_usage[] = {
	{ "limit", { "memory.memsw.limit_in_bytes", NULL, 1 }, { "memory.swap.max", NULL, 1 } },
	{ "usage", { "memory.memsw.usage_in_bytes", NULL, 1 }, { "memory.swap.current", NULL, 1 } },
	{ 0 },
};

static const struct figure pids[] = {
	{ "current", { "pids.current", NULL, 1 }, { "pids.current", NULL, 1 } },
	{ "limit", { "pids.max", NULL, 1 }, { "pids.max", NULL, 1 } },
	{ 0 },
};

static void figures_write(const struct cgroup *cgroup, const struct figure *figures,
			  struct json_writer *writer)
{
	bool v2 = cgroup_host_is_v2();

	for (const struct figure *figure = figures; figure->name; figure++) {
		const struct source *source = v2 ? &figure->v2 : &figure->v1;
		AUTO(free) char *controller = strndup(source->file, strcspn(source->file, "."));
		uint64_t value;

		if (!controller ||
		    cgroup_read_number(cgroup, controller, source->file, source->key, &value) < 0)
			continue;
		/* runc shows no limit on pids by leaving it out. */
		if (figures != pids || value != UINT64_MAX)
			json_put_unsigned(writer, figure->name, value * source->scale);
	}
}

static void group_write(const struct cgroup *cgroup, const char *name, const struct figure *figures,
			struct json_writer *writer)
{
	json_begin_object(writer, name);
	figures_write(cgroup, figures, writer);
	json_end_object(writer);
}

static void memory_raw_write(const struct cgroup *cgroup, struct json_writer *writer)
{
	AUTO(free) char *text = cgroup_read(cgroup, "memory", "memory.stat");
	struct error ignored;
	uint64_t value;

	json_begin_object(writer, "raw");
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
		const char *key = strsep(&line, " ");

		if (line && count_parse(line, &value, &ignored) == 0)
			json_put_unsigned(writer, key, value);
	}
	json_end_object(writer);
}

void cgroup_stats_write(const struct cgroup *cgroup, struct json_writer *writer)
{
	json_begin_object(writer, "cpu");
	group_write(cgroup, "usage", cpu_usage, writer);
	group_write(cgroup, "throttling", cpu_throttling, writer);
	json_end_object(writer);

	json_begin_object(writer, "memory");
	figures_write(cgroup, memory_cache, writer);
	group_write(cgroup, "usage", memory_usage, writer);
	group_write(cgroup, "swap", swap_usage, writer);
	memory_raw_write(cgroup, writer);
	json_end_object(writer);

	group_write(cgroup, "pids", pids, writer);
}
