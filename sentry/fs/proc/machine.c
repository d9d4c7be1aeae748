/* The files of /proc that describe the machine, which for a guest is its container. */
#include "fs/proc/node.h"

#include <string.h>

#include "fs/proc/cpuinfo.h"
#include "ipc/sysv.h"
#include "kernel/container_usage.h"
#include "kernel/machine.h"
#include "vfs/lock.h"

#define MEMINFO_WIDTH 24

static int show_cpuinfo(const struct synth_node *node UNUSED, struct task *task, struct buffer *out)
{
	struct cpu_mask cpus = machine_cpus(&task_container(task)->limits);

	cpuinfo_print(&cpus, out);
	return 0;
}

static int show_meminfo(const struct synth_node *node UNUSED, struct task *task, struct buffer *out)
{
	const uint64_t total = machine_memory(&task_container(task)->limits);
	const struct memory_usage used = container_memory(task_container(task));
	const uint64_t unused = total - MIN(memory_usage_total(used), total);
	const struct {
		const char *name;
		uint64_t bytes;
	} lines[] = {
		{ "MemTotal", total },
		{ "MemFree", unused },
		{ "MemAvailable", unused + used.mapped },
		{ "Buffers", 0 },
		{ "Cached", used.mapped + used.shared },
		{ "SwapCached", 0 },
		{ "Active", memory_usage_total(used) },
		{ "Inactive", 0 },
		{ "Active(anon)", used.anonymous + used.shared },
		{ "Inactive(anon)", 0 },
		{ "Active(file)", used.mapped },
		{ "Inactive(file)", 0 },
		{ "Unevictable", 0 },
		{ "Mlocked", 0 },
		{ "SwapTotal", 0 },
		{ "SwapFree", 0 },
		{ "Dirty", 0 },
		{ "Writeback", 0 },
		{ "AnonPages", used.anonymous },
		{ "Mapped", used.mapped },
		{ "Shmem", used.shared },
		{ "Slab", 0 },
		{ "SReclaimable", 0 },
		{ "SUnreclaim", 0 },
		{ "CommitLimit", total },
		{ "Committed_AS", used.anonymous + used.shared },
	};

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		buffer_printf(out, "%s:%*lu kB\n", lines[i].name,
			      (int)(MEMINFO_WIDTH - strlen(lines[i].name) - 1),
			      lines[i].bytes / KIB);
	return 0;
}

static int show_vmstat(const struct synth_node *node UNUSED, struct task *task, struct buffer *out)
{
	const uint64_t total = machine_memory(&task_container(task)->limits);
	const struct memory_usage used = container_memory(task_container(task));

	buffer_printf(out, "nr_free_pages %lu\nnr_anon_pages %lu\nnr_mapped %lu\nnr_shmem %lu\n",
		      (total - MIN(memory_usage_total(used), total)) / PAGE_SIZE,
		      used.anonymous / PAGE_SIZE, used.mapped / PAGE_SIZE, used.shared / PAGE_SIZE);
	buffer_add_text(out, "pgpgin 0\npgpgout 0\npswpin 0\npswpout 0\n");
	return 0;
}

/* What the container did not use of its CPUs counts as idle, whoever else used it. */
static int64_t idle_time(struct cpu_time used, unsigned cpus)
{
	return MAX(machine_uptime() * cpus - used.user - used.system, 0);
}

static void print_cpu_times(struct cpu_time used, int64_t idle, unsigned share, struct buffer *out)
{
	int64_t unit = NS_PER_TICK * share;

	buffer_printf(out, " %ld 0 %ld %ld 0 0 0 0 0 0\n", used.user / unit, used.system / unit,
		      idle / unit);
}

static int show_stat(const struct synth_node *node UNUSED, struct task *task, struct buffer *out)
{
	struct container *container = task_container(task);
	struct cpu_mask cpus = machine_cpus(&container->limits);
	struct cpu_time used = container_cpu_time(container);
	unsigned count = cpu_mask_count(&cpus);
	int64_t idle = idle_time(used, count);

	buffer_add_text(out, "cpu ");
	print_cpu_times(used, idle, 1, out);
	for (unsigned cpu = 0; cpu < machine_cpu_range(); cpu++) {
		if (cpu_mask_has(&cpus, cpu)) {
			buffer_printf(out, "cpu%u", cpu);
			print_cpu_times(used, idle, count, out);
		}
	}
	buffer_printf(out, "intr 0\nctxt 0\nbtime %lld\nprocesses %lu\n",
		      (clock_read(CLOCK_REALTIME) - machine_uptime()) / NS_PER_SECOND,
		      container->forks);
	buffer_printf(out, "procs_running %u\nprocs_blocked 0\nsoftirq 0 0 0 0 0 0 0 0 0 0 0\n",
		      container_running(container));
	return 0;
}

static int show_uptime(const struct synth_node *node UNUSED, struct task *task, struct buffer *out)
{
	struct container *container = task_container(task);
	struct cpu_mask cpus = machine_cpus(&container->limits);
	int64_t idle = idle_time(container_cpu_time(container), cpu_mask_count(&cpus));
	int64_t up = machine_uptime();

	buffer_printf(out, "%lld.%02lld %lld.%02lld\n", up / NS_PER_SECOND,
		      up % NS_PER_SECOND / NS_PER_TICK, idle / NS_PER_SECOND,
		      idle % NS_PER_SECOND / NS_PER_TICK);
	return 0;
}

static int show_loadavg(const struct synth_node *node UNUSED, struct task *task, struct buffer *out)
{
	struct container *container = task_container(task);
	double loads[LOAD_AVERAGES];

	container_load(container, loads);
	buffer_printf(out, "%.2f %.2f %.2f %u/%u %d\n", loads[0], loads[1], loads[2],
		      container_running(container), container->task_count, container->pids->last);
	return 0;
}

static int show_filesystems(const struct synth_node *node UNUSED, struct task *task UNUSED,
			    struct buffer *out)
{
	for (size_t i = 0; machine_file_system(i); i++)
		buffer_printf(out, "nodev\t%s\n", machine_file_system(i));
	return 0;
}

static int show_locks(const struct synth_node *node UNUSED, struct task *task, struct buffer *out)
{
	return lock_show_all(task, out);
}

static int show_ipc(const struct synth_node *node, struct task *task, struct buffer *out)
{
	static void (*const shows[IPC_KINDS])(const struct task *, struct buffer *) = {
		[IPC_KIND_MESSAGES] = msg_show,
		[IPC_KIND_SEMAPHORES] = sem_show,
		[IPC_KIND_MEMORY] = shm_show,
	};

	shows[node->entry->arg](task, out);
	return 0;
}

static const struct synth_entry ipc_entries[] = {
	{ "msg", PROC_PUBLIC, IPC_KIND_MESSAGES, .show = show_ipc },
	{ "sem", PROC_PUBLIC, IPC_KIND_SEMAPHORES, .show = show_ipc },
	{ "shm", PROC_PUBLIC, IPC_KIND_MEMORY, .show = show_ipc },
	{ 0 },
};

static const struct synth_entry tty_entries[] = {
	{ "drivers", PROC_PUBLIC,
	  .text = "/dev/tty             /dev/tty        5       0 system:/dev/tty\n"
		  "/dev/console         /dev/console    5       1 system:console\n"
		  "/dev/ptmx            /dev/ptmx       5       2 system\n"
		  "pty_slave            /dev/pts      136 0-1048575 pty:slave\n"
		  "pty_master           /dev/ptm      128 0-1048575 pty:master\n" },
	{ 0 },
};

const struct synth_entry proc_machine_entries[] = {
	{ "cgroups", PROC_PUBLIC,
	  .text = "#subsys_name\thierarchy\tnum_cgroups\tenabled\ncpuset\t0\t1\t1\ncpu\t0\t1\t1\n"
		  "cpuacct\t0\t1\t1\nblkio\t0\t1\t1\nmemory\t0\t1\t1\npids\t0\t1\t1\n" },
	{ "cmdline", PROC_PUBLIC, .text = "\n" },
	{ "config.gz", PROC_PUBLIC, .show = proc_show_config },
	{ "cpuinfo", PROC_PUBLIC, .show = show_cpuinfo },
	{ "devices", PROC_PUBLIC,
	  .text = "Character devices:\n  1 mem\n  5 /dev/tty\n  5 /dev/console\n  5 /dev/ptmx\n"
		  "128 ptm\n136 pts\n\nBlock devices:\n" },
	{ "diskstats", PROC_PUBLIC, .text = "" },
	{ "filesystems", PROC_PUBLIC, .show = show_filesystems },
	{ "loadavg", PROC_PUBLIC, .show = show_loadavg },
	{ "locks", PROC_PUBLIC, .show = show_locks },
	{ "meminfo", PROC_PUBLIC, .show = show_meminfo },
	{ "modules", PROC_PUBLIC, .text = "" },
	{ "partitions", PROC_PUBLIC, .text = "major minor  #blocks  name\n\n" },
	{ "stat", PROC_PUBLIC, .show = show_stat },
	{ "swaps", PROC_PUBLIC, .text = "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n" },
	{ "sysvipc", PROC_DIRECTORY, .children = ipc_entries },
	{ "tty", PROC_DIRECTORY, .children = tty_entries },
	{ "uptime", PROC_PUBLIC, .show = show_uptime },
	{ "version", PROC_PUBLIC,
	  .text = MACHINE_SYSTEM " version " MACHINE_RELEASE " (picket) (cc) " MACHINE_VERSION
				 "\n" },
	{ "vmstat", PROC_PUBLIC, .show = show_vmstat },
	{ 0 },
};
