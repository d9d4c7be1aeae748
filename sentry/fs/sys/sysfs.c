/* sysfs: the container's CPUs and its network interfaces. A node's id is a CPU's number, and its
 * subid a cache's. */
#include "fs/sys/sys.h"

#include <linux/magic.h>
#include <stdio.h>
#include <string.h>

#include "fs/proc/cpuinfo.h"
#include "kernel/container.h"
#include "kernel/machine.h"
#include "kernel/task.h"
#include "net/proc.h"

#define ATTRIBUTE (S_IFREG | 0444)
#define DIRECTORY (S_IFDIR | 0755)
#define NAME_SIZE sizeof("index4294967295")
#define FIRST_SHARED_LEVEL 3

enum cpu_set {
	CPUS_ONLINE,
	CPUS_OFFLINE,
	CPUS_POSSIBLE,
	CPUS_THIS_ONE,
	CPUS_OF_CACHE,
};

enum cache_fact {
	CACHE_ID,
	CACHE_LEVEL,
	CACHE_LINE_SIZE,
	CACHE_PARTITIONS,
	CACHE_SETS,
	CACHE_WAYS,
	CACHE_SIZE,
	CACHE_TYPE,
};

static bool is_cache_shared(const struct synth_node *node)
{
	const struct cpu_cache *cache = cpuinfo_cache(node->subid);

	return cache && cache->level >= FIRST_SHARED_LEVEL;
}

static struct cpu_mask cpus_of(const struct synth_node *node, const struct task *task)
{
	const struct cpu_mask online = machine_cpus(&task_container(task)->limits);
	struct cpu_mask cpus = { 0 };
	long set = node->entry->arg;

	if (set == CPUS_OF_CACHE)
		set = is_cache_shared(node) ? CPUS_ONLINE : CPUS_THIS_ONE;
	if (set == CPUS_ONLINE)
		return online;
	for (unsigned cpu = 0; cpu < machine_cpu_range(); cpu++)
		if (set == CPUS_POSSIBLE || (set == CPUS_THIS_ONE && cpu == node->id) ||
		    (set == CPUS_OFFLINE && !cpu_mask_has(&online, cpu)))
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

static int show_cache(const struct synth_node *node, struct task *task UNUSED, struct buffer *out)
{
	const struct cpu_cache *cache = cpuinfo_cache(node->subid);
	const long fact = node->entry->arg;

	if (!cache)
		return -ENOENT;

	const uint64_t numbers[] = {
		[CACHE_ID] = is_cache_shared(node) ? 0 : node->id,
		[CACHE_LEVEL] = cache->level,
		[CACHE_LINE_SIZE] = cache->line_size,
		[CACHE_PARTITIONS] = cache->partitions,
		[CACHE_SETS] = cache->sets,
		[CACHE_WAYS] = cache->ways,
		[CACHE_SIZE] = (uint64_t)cache->sets * cache->ways * cache->partitions *
			       cache->line_size / KIB,
	};
	if (fact == CACHE_TYPE)
		buffer_printf(out, "%s\n", cache->type);
	else
		buffer_printf(out, "%lu%s\n", numbers[fact], fact == CACHE_SIZE ? "K" : "");
	return 0;
}

static const struct synth_entry cache_entries[] = {
	{ "coherency_line_size", ATTRIBUTE, CACHE_LINE_SIZE, .show = show_cache },
	{ "id", ATTRIBUTE, CACHE_ID, .show = show_cache },
	{ "level", ATTRIBUTE, CACHE_LEVEL, .show = show_cache },
	{ "number_of_sets", ATTRIBUTE, CACHE_SETS, .show = show_cache },
	{ "physical_line_partition", ATTRIBUTE, CACHE_PARTITIONS, .show = show_cache },
	{ "shared_cpu_list", ATTRIBUTE, CPUS_OF_CACHE, .show = show_list },
	{ "shared_cpu_map", ATTRIBUTE, CPUS_OF_CACHE, .show = show_bits },
	{ "size", ATTRIBUTE, CACHE_SIZE, .show = show_cache },
	{ "type", ATTRIBUTE, CACHE_TYPE, .show = show_cache },
	{ "ways_of_associativity", ATTRIBUTE, CACHE_WAYS, .show = show_cache },
	{ 0 },
};

/* Returns N if `name` is the prefix and an N below `count`, or -ENOENT. */
static long find_numbered(const char *prefix, unsigned count, const char *name)
{
	char known[NAME_SIZE];

	for (unsigned number = 0; number < count; number++) {
		snprintf(known, sizeof(known), "%s%u", prefix, number);
		if (strcmp(known, name) == 0)
			return number;
	}
	return -ENOENT;
}

static int list_numbered(const char *prefix, unsigned count, struct synth_listing *listing)
{
	char name[NAME_SIZE];

	for (unsigned number = 0; number < count; number++) {
		snprintf(name, sizeof(name), "%s%u", prefix, number);
		if (synth_list(listing, name, S_IFDIR) < 0)
			return -ENOMEM;
	}
	return 0;
}

static unsigned cache_count(void)
{
	unsigned count = 0;

	while (cpuinfo_cache(count))
		count++;
	return count;
}

static int lookup_cache(const struct synth_node *dir UNUSED, struct task *task UNUSED,
			const char *name, struct synth_node *child)
{
	static const struct synth_entry directory = { "indexN", DIRECTORY,
						      .children = cache_entries };

	child->entry = &directory;
	child->subid = find_numbered("index", cache_count(), name);
	return child->subid < 0 ? -ENOENT : 0;
}

static int list_caches(const struct synth_node *dir UNUSED, struct task *task UNUSED,
		       struct synth_listing *listing)
{
	return list_numbered("index", cache_count(), listing);
}

static int show_is_online(const struct synth_node *node, struct task *task, struct buffer *out)
{
	const struct cpu_mask online = machine_cpus(&task_container(task)->limits);

	buffer_printf(out, "%d\n", cpu_mask_has(&online, node->id));
	return 0;
}

static const struct synth_entry one_cpu_entries[] = {
	{ "cache", DIRECTORY, .lookup = lookup_cache, .list = list_caches },
	{ "online", ATTRIBUTE, .show = show_is_online },
	{ "topology", DIRECTORY, .children = topology_entries },
	{ 0 },
};

static int lookup_cpu(const struct synth_node *dir UNUSED, struct task *task UNUSED,
		      const char *name, struct synth_node *child)
{
	static const struct synth_entry directory = { "cpuN", DIRECTORY,
						      .children = one_cpu_entries };

	child->entry = &directory;
	child->id = find_numbered("cpu", machine_cpu_range(), name);
	return child->id < 0 ? -ENOENT : 0;
}

static int list_cpus(const struct synth_node *dir UNUSED, struct task *task UNUSED,
		     struct synth_listing *listing)
{
	return list_numbered("cpu", machine_cpu_range(), listing);
}

static const struct synth_entry cpu_entries[] = {
	{ "isolated", ATTRIBUTE, .text = "\n" },
	{ "kernel_max", ATTRIBUTE, .text = "1023\n" },
	{ "offline", ATTRIBUTE, CPUS_OFFLINE, .show = show_list },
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

static const struct synth_entry dev_entries[] = {
	{ .name = "block", .mode = DIRECTORY },
	{ .name = "char", .mode = DIRECTORY },
	{ 0 },
};

static const struct synth_entry top_entries[] = {
	{ .name = "block", .mode = DIRECTORY },
	{ .name = "bus", .mode = DIRECTORY },
	{ "class", DIRECTORY, .lookup = lookup_class, .list = list_classes },
	{ "dev", DIRECTORY, .children = dev_entries },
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
