/* /sys/fs/cgroup: the reader's limits, and what it has used of them. */
#include "fs/sys/sys.h"

#include <linux/magic.h>
#include <string.h>

#include "kernel/container.h"
#include "kernel/container_usage.h"
#include "kernel/machine.h"
#include "vfs/synth.h"

#define ATTRIBUTE (S_IFREG | 0444)
#define DEFAULT_PERIOD_US 100000
#define DEFAULT_WEIGHT 100
#define SHARES_MIN 2
#define SHARES_MAX 262144
#define WEIGHT_MAX 10000

static void print_limit(uint64_t limit, struct buffer *out)
{
	if (limit == 0)
		buffer_add_text(out, "max");
	else
		buffer_printf(out, "%lu", limit);
}

static void print_cpu_max(struct container *container, struct buffer *out)
{
	print_limit(container->limits.cpu_quota, out);
	buffer_printf(out, " %lu", container->limits.cpu_period ?: DEFAULT_PERIOD_US);
}

/* Shares map to weights as the runtime maps them for the host. */
static void print_cpu_weight(struct container *container, struct buffer *out)
{
	uint64_t shares = MIN(container->limits.cpu_shares, SHARES_MAX);
	uint64_t weight = DEFAULT_WEIGHT;

	if (shares >= SHARES_MIN)
		weight = 1 + (shares - SHARES_MIN) * (WEIGHT_MAX - 1) / (SHARES_MAX - SHARES_MIN);
	buffer_printf(out, "%lu", weight);
}

static void print_cpu_stat(struct container *container, struct buffer *out)
{
	struct cpu_time used = container_cpu_time(container);

	buffer_printf(out, "usage_usec %lld\nuser_usec %lld\nsystem_usec %lld",
		      (used.user + used.system) / NS_PER_US, used.user / NS_PER_US,
		      used.system / NS_PER_US);
}

static void print_cpus(struct container *container, struct buffer *out)
{
	struct cpu_mask cpus = machine_cpus(&container->limits);

	cpu_mask_print_list(&cpus, out);
}

static void print_memory_max(struct container *container, struct buffer *out)
{
	print_limit(container->limits.memory, out);
}

static void print_memory_current(struct container *container, struct buffer *out)
{
	buffer_printf(out, "%lu", memory_usage_total(container_memory(container)));
}

static void print_memory_stat(struct container *container, struct buffer *out)
{
	struct memory_usage used = container_memory(container);

	buffer_printf(out, "anon %lu\nfile %lu\nshmem %lu\nfile_mapped %lu\n", used.anonymous,
		      used.mapped + used.shared, used.shared, used.mapped);
	buffer_printf(out, "inactive_file 0\nactive_file %lu", used.mapped);
}

static void print_pids_max(struct container *container, struct buffer *out)
{
	print_limit(container->limits.pids, out);
}

static void print_pids_current(struct container *container, struct buffer *out)
{
	buffer_printf(out, "%u", container->task_count);
}

static void print_processes(struct container *container, struct buffer *out)
{
	list_for_each(struct process, process, &container->processes, container_link)
		if (!process->zombie)
			buffer_printf(out, "%s%d", out->size ? "\n" : "", process->pid->number);
}

static const struct {
	const char *name;
	void (*print)(struct container *container,
		      struct buffer *out); /* all but the last newline */
} figures[] = {
	{ "cgroup.procs", print_processes },
	{ "cpu.max", print_cpu_max },
	{ "cpu.stat", print_cpu_stat },
	{ "cpu.weight", print_cpu_weight },
	{ "cpuset.cpus", print_cpus },
	{ "cpuset.cpus.effective", print_cpus },
	{ "memory.current", print_memory_current },
	{ "memory.max", print_memory_max },
	{ "memory.stat", print_memory_stat },
	{ "pids.current", print_pids_current },
	{ "pids.max", print_pids_max },
};

static int show_figure(const struct synth_node *node, struct task *task, struct buffer *out)
{
	figures[node->id].print(task_container(task), out);
	buffer_add_text(out, "\n");
	return 0;
}

static int lookup_figure(const struct synth_node *dir UNUSED, struct task *task UNUSED,
			 const char *name, struct synth_node *child)
{
	static const struct synth_entry figure = { "figure", ATTRIBUTE, .show = show_figure };

	child->entry = &figure;
	for (child->id = 0; child->id < (long)ARRAY_SIZE(figures); child->id++)
		if (strcmp(figures[child->id].name, name) == 0)
			return 0;
	return -ENOENT;
}

static int list_figures(const struct synth_node *dir UNUSED, struct task *task UNUSED,
			struct synth_listing *listing)
{
	for (size_t i = 0; i < ARRAY_SIZE(figures); i++)
		if (synth_list(listing, figures[i].name, S_IFREG) < 0)
			return -ENOMEM;
	return 0;
}

static const struct synth_entry constants[] = {
	{ "cgroup.controllers", ATTRIBUTE, .text = "cpuset cpu memory pids\n" },
	{ "cgroup.subtree_control", ATTRIBUTE, .text = "" },
	{ "cgroup.type", ATTRIBUTE, .text = "domain\n" },
	{ "cpuset.mems", ATTRIBUTE, .text = "0\n" },
	{ "cpuset.mems.effective", ATTRIBUTE, .text = "0\n" },
	{ "memory.high", ATTRIBUTE, .text = "max\n" },
	{ "memory.low", ATTRIBUTE, .text = "0\n" },
	{ "memory.swap.current", ATTRIBUTE, .text = "0\n" },
	{ "memory.swap.max", ATTRIBUTE, .text = "0\n" },
	{ 0 },
};

int cgroupfs_new(struct dentry **root)
{
	static const struct synth_entry top = {
		.name = "",
		.mode = S_IFDIR | 0555,
		.children = constants,
		.lookup = lookup_figure,
		.list = list_figures,
	};
	static const struct synth_type type = { "cgroup2", CGROUP2_SUPER_MAGIC, &top, NULL };

	return synth_new(&type, NULL, root);
}
