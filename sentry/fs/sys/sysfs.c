/* sysfs: the container's CPUs and its network interfaces. A node's id is a CPU's number. */
#include "fs/sys/sys.h"

#include <linux/magic.h>
#include <stdio.h>
#include <string.h>

#include "kernel/container.h"
#include "kernel/machine.h"
#include "kernel/task.h"
#include "net/proc.h"

#define ATTRIBUTE (S_IFREG | 0444)
#define DIRECTORY (S_IFDIR | 0755)
#define CPU_NAME_SIZE sizeof("cpu4294967295")

enum cpu_set {
	CPUS_ONLINE,
	CPUS_POSSIBLE,
	CPUS_THIS_ONE,
};

static struct cpu_mask cpus_of(const struct synth_node *node, const struct task *task)
{
	struct cpu_mask cpus = { 0 };

	if (node->entry->arg == CPUS_ONLINE)
		return machine_cpus(&task_container(task)->limits);
	for (unsigned cpu = 0; cpu < machine_cpu_range(); cpu++)
		if (node->entry->arg == CPUS_POSSIBLE || cpu == node->id)
			cpu_mask_add(&cpus, cpu);
	return cpus;
}

static int show_list(const struct synth_node *node, struct task *task, struct buffer *out)
{
	struct cpu_mask cpus = cpus_of(node, task);

	cpu_mask_print_list(&cpus, out);
	buffer_add_text(out, "\n");
	return 0;
}

static int show_bits(const struct synth_node *node, struct task *task, struct buffer *out)
{
	struct cpu_mask cpus = cpus_of(node, task);

	cpu_mask_print_bits(&cpus, out);
	buffer_add_text(out, "\n");
	return 0;
}

/* Each CPU is a core of one package. */
static const struct synth_entry topology_entries[] = {
	{ "core_cpus", ATTRIBUTE, CPUS_THIS_ONE, .show = show_bits },
	{ "core_cpus_list", ATTRIBUTE, CPUS_THIS_ONE, .show = show_list },
	{ "core_id", ATTRIBUTE, CPUS_THIS_ONE, .show = show_list },
	{ "core_siblings", ATTRIBUTE, CPUS_ONLINE, .show = show_bits },
	{ "core_siblings_list", ATTRIBUTE, CPUS_ONLINE, .show = show_list },
	{ "package_cpus", ATTRIBUTE, CPUS_ONLINE, .show = show_bits },
	{ "package_cpus_list", ATTRIBUTE, CPUS_ONLINE, .show = show_list },
	{ "physical_package_id", ATTRIBUTE, .text = "0\n" },
	{ "thread_siblings", ATTRIBUTE, CPUS_THIS_ONE, .show = show_bits },
	{ "thread_siblings_list", ATTRIBUTE, CPUS_THIS_ONE, .show = show_list },
	{ 0 },
};

static const struct synth_entry one_cpu_entries[] = {
	{ "topology", DIRECTORY, .children = topology_entries },
	{ 0 },
};

static int lookup_cpu(const struct synth_node *dir UNUSED, struct task *task UNUSED,
		      const char *name, struct synth_node *child)
{
	static const struct synth_entry directory = { "cpuN", DIRECTORY,
						      .children = one_cpu_entries };
	char known[CPU_NAME_SIZE];

	child->entry = &directory;
	for (unsigned cpu = 0; cpu < machine_cpu_range(); cpu++) {
		snprintf(known, sizeof(known), "cpu%u", cpu);
		child->id = cpu;
		if (strcmp(known, name) == 0)
			return 0;
	}
	return -ENOENT;
}

static int list_cpus(const struct synth_node *dir UNUSED, struct task *task UNUSED,
		     struct synth_listing *listing)
{
	char name[CPU_NAME_SIZE];

	for (unsigned cpu = 0; cpu < machine_cpu_range(); cpu++) {
		snprintf(name, sizeof(name), "cpu%u", cpu);
		if (synth_list(listing, name, S_IFDIR) < 0)
			return -ENOMEM;
	}
	return 0;
}

static const struct synth_entry cpu_entries[] = {
	{ "kernel_max", ATTRIBUTE, .text = "1023\n" },
	{ "online", ATTRIBUTE, CPUS_ONLINE, .show = show_list },
	{ "possible", ATTRIBUTE, CPUS_POSSIBLE, .show = show_list },
	{ "present", ATTRIBUTE, CPUS_POSSIBLE, .show = show_list },
	{ 0 },
};

static const struct synth_entry system_entries[] = {
	{ "cpu", DIRECTORY, .children = cpu_entries, .lookup = lookup_cpu, .list = list_cpus },
	{ 0 },
};

static const struct synth_entry devices_entries[] = {
	{ "system", DIRECTORY, .children = system_entries },
	{ 0 },
};

static int lookup_class(const struct synth_node *dir UNUSED, struct task *task UNUSED,
			const char *name, struct synth_node *child)
{
	child->entry = &net_sysfs_class;
	return strcmp(name, net_sysfs_class.name) == 0 ? 0 : -ENOENT;
}

static int list_classes(const struct synth_node *dir UNUSED, struct task *task UNUSED,
			struct synth_listing *listing)
{
	return synth_list(listing, net_sysfs_class.name, S_IFDIR);
}

static const struct synth_entry fs_entries[] = {
	{ .name = "cgroup", .mode = DIRECTORY },
	{ 0 },
};

static const struct synth_entry top_entries[] = {
	{ .name = "block", .mode = DIRECTORY },
	{ .name = "bus", .mode = DIRECTORY },
	{ "class", DIRECTORY, .lookup = lookup_class, .list = list_classes },
	{ .name = "dev", .mode = DIRECTORY },
	{ "devices", DIRECTORY, .children = devices_entries },
	{ .name = "firmware", .mode = DIRECTORY },
	{ "fs", DIRECTORY, .children = fs_entries },
	{ .name = "kernel", .mode = DIRECTORY },
	{ .name = "module", .mode = DIRECTORY },
	{ 0 },
};

int sysfs_new(struct dentry **root)
{
	static const struct synth_entry top = { "", S_IFDIR | 0555, .children = top_entries };
	static const struct synth_type type = { "sysfs", SYSFS_MAGIC, &top, NULL };

	return synth_new(&type, NULL, root);
}
