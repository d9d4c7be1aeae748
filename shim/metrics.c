#include "shim/metrics.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "gauge.pb-c.h"
#include "shim/message.h"

/* The one number in a file; `unlimited` if it says "max". */
static uint64_t read_number(const struct cgroup *cgroup, const char *controller, const char *prefix,
			    const char *name, uint64_t unlimited)
{
	char file[NAME_MAX];
	uint64_t value = 0;

	snprintf(file, sizeof(file), "%s%s", prefix, name);
	cgroup_read_number(cgroup, controller, file, NULL, &value);
	return value == UINT64_MAX ? unlimited : value;
}

static void set_field(ProtobufCMessage *message, const ProtobufCFieldDescriptor *field,
		      uint64_t value)
{
	if (field && field->type == PROTOBUF_C_TYPE_UINT64)
		memcpy((char *)message + field->offset, &value, sizeof(value));
}

/* Fills the fields that are named as the file's keys are. */
static void read_keys(ProtobufCMessage *message, const struct cgroup *cgroup,
		      const char *controller, const char *file)
{
	AUTO(free) char *text = cgroup_read(cgroup, controller, file);

	for (char *rest = text; rest && *rest;) {
		char *value = strsep(&rest, "\n");
		const char *key = strsep(&value, " ");

		if (value)
			set_field(message,
				  protobuf_c_message_descriptor_get_field_by_name(
					  message->descriptor, key),
				  strtoull(value, NULL, DECIMAL));
	}
}

/* Each field is a file of its own, PREFIX followed by its name. */
static Gauge__OldCounter read_counter(const struct cgroup *cgroup, const char *prefix)
{
	Gauge__OldCounter counter = GAUGE__OLD_COUNTER__INIT;
	const ProtobufCMessageDescriptor *type = counter.base.descriptor;

	for (size_t i = 0; i < type->n_fields; i++)
		set_field(&counter.base, &type->fields[i],
			  read_number(cgroup, "memory", prefix, type->fields[i].name, UINT64_MAX));
	return counter;
}

static Gauge__Pids read_pids(const struct cgroup *cgroup, uint64_t unlimited)
{
	Gauge__Pids pids = GAUGE__PIDS__INIT;

	pids.current = read_number(cgroup, "pids", "pids.", "current", 0);
	pids.limit = read_number(cgroup, "pids", "pids.", "max", unlimited);
	return pids;
}

static Gauge__OldCpuUsage read_cpu_usage(const struct cgroup *cgroup)
{
	Gauge__OldCpuUsage usage = GAUGE__OLD_CPU_USAGE__INIT;
	uint64_t tick = NS_PER_SECOND / sysconf(_SC_CLK_TCK);

	read_keys(&usage.base, cgroup, "cpuacct", "cpuacct.stat");
	usage.user *= tick;
	usage.system *= tick;
	usage.total = read_number(cgroup, "cpuacct", "cpuacct.", "usage", 0);
	return usage;
}

static void pack_v1(const struct cgroup *cgroup, struct buffer *out)
{
	Gauge__OldMetrics metrics = GAUGE__OLD_METRICS__INIT;
	Gauge__OldCpu cpu = GAUGE__OLD_CPU__INIT;
	Gauge__OldThrottling throttling = GAUGE__OLD_THROTTLING__INIT;
	Gauge__OldMemory memory = GAUGE__OLD_MEMORY__INIT;
	Gauge__OldOom oom = GAUGE__OLD_OOM__INIT;
	Gauge__OldCpuUsage cpu_usage = read_cpu_usage(cgroup);
	Gauge__Pids pids = read_pids(cgroup, 0);
	Gauge__OldCounter usage = read_counter(cgroup, "memory.");
	Gauge__OldCounter swap = read_counter(cgroup, "memory.memsw.");
	Gauge__OldCounter kernel = read_counter(cgroup, "memory.kmem.");
	Gauge__OldCounter kernel_tcp = read_counter(cgroup, "memory.kmem.tcp.");

	read_keys(&throttling.base, cgroup, "cpu", "cpu.stat");
	read_keys(&memory.base, cgroup, "memory", "memory.stat");
	read_keys(&oom.base, cgroup, "memory", "memory.oom_control");
	cpu.usage = &cpu_usage;
	cpu.throttling = &throttling;
	memory.usage = &usage;
	memory.swap = &swap;
	memory.kernel = &kernel;
	memory.kernel_tcp = &kernel_tcp;
	metrics.pids = &pids;
	metrics.cpu = &cpu;
	metrics.memory = &memory;
	metrics.oom = &oom;
	message_pack(&metrics.base, out);
}

static void pack_v2(const struct cgroup *cgroup, struct buffer *out)
{
	Gauge__Metrics metrics = GAUGE__METRICS__INIT;
	Gauge__Cpu cpu = GAUGE__CPU__INIT;
	Gauge__Memory memory = GAUGE__MEMORY__INIT;
	Gauge__MemoryEvents events = GAUGE__MEMORY_EVENTS__INIT;
	Gauge__Pids pids = read_pids(cgroup, UINT64_MAX);

	read_keys(&cpu.base, cgroup, "cpu", "cpu.stat");
	read_keys(&memory.base, cgroup, "memory", "memory.stat");
	read_keys(&events.base, cgroup, "memory", "memory.events");
	memory.usage = read_number(cgroup, "memory", "memory.", "current", 0);
	memory.usage_limit = read_number(cgroup, "memory", "memory.", "max", UINT64_MAX);
	memory.swap_usage = read_number(cgroup, "memory", "memory.swap.", "current", 0);
	memory.swap_limit = read_number(cgroup, "memory", "memory.swap.", "max", UINT64_MAX);
	metrics.pids = &pids;
	metrics.cpu = &cpu;
	metrics.memory = &memory;
	metrics.events = &events;
	message_pack(&metrics.base, out);
}

const char *metrics_pack(const struct cgroup *cgroup, struct buffer *out)
{
	if (cgroup_host_is_v2()) {
		pack_v2(cgroup, out);
		return "io.containerd.cgroups.v2.Metrics";
	}
	pack_v1(cgroup, out);
	return "io.containerd.cgroups.v1.Metrics";
}
