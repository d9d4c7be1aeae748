/* A task's stat, status and limits. Identity comes from the sentry; figures for memory and CPU
 * come from the host, picked one by one. */
#include "fs/proc/node.h"

#include <stdlib.h>
#include <sys/syscall.h>

#include "fs/tty/control.h"
#include "kernel/inspect.h"
#include "kernel/lend.h"
#include "kernel/machine.h"
#include "kernel/scheduling.h"
#include "kernel/seccomp.h"
#include "kernel/usage.h"
#include "mm/mm.h"
#include "vfs/context.h"
#include "vfs/fdtable.h"

#define FLAG_FORKED_NO_EXEC 0x40
#define FLAG_RANDOMIZED 0x400000
#define OLD_SIGNALS 0x7fffffffUL

/* Only the host knows of a wait in the direct lane. But it also has a thread asleep whose call the
 * sentry has yet to take, and that one is running. */
static bool sleeps_on_host(const struct task *task, const struct host_stat *host)
{
	AUTO(buffer_fini) struct buffer call = { 0 };

	if (task->in_call || host->state != 'S')
		return false;
	if (task_read_host_file(task, "syscall", &call) < 0 || call.size == 0)
		return true;

	long number = strtol(call.data, NULL, DECIMAL);
	return number == SYS_futex || number == SYS_restart_syscall;
}

static const char *state_of(const struct task *task, const struct host_stat *host)
{
	if (task->state == TASK_DEAD)
		return "Z (zombie)";
	if (task->trace_stopped)
		return "t (tracing stop)";
	if (task->state == TASK_STOPPED)
		return "T (stopped)";

	bool asleep = task->state == TASK_SLEEPING || sleeps_on_host(task, host);
	return asleep ? "S (sleeping)" : "R (running)";
}

/* The signals whose handler is SIG_IGN or, with `caught`, a function. */
static uint64_t signals_handled(const struct process *process, bool caught)
{
	uint64_t set = 0;

	for (int signo = 1; process->signals.actions && signo <= SIGNAL_COUNT; signo++) {
		uint64_t handler = process->signals.actions->of[signo].handler;

		if (caught ? handler > (uintptr_t)SIG_IGN : handler == (uintptr_t)SIG_IGN)
			set |= SIGNAL_BIT(signo);
	}
	return set;
}

static pid_t number_in(const struct synth_node *node, const struct pid *pid)
{
	return pid && pid->space == proc_pids(node) ? pid->number : 0;
}

static pid_t parent_number(const struct synth_node *node, const struct process *process)
{
	return process->parent ? number_in(node, process->parent->pid) : 0;
}

static void print_stat_identity(const struct synth_node *node, const struct task *task,
				const struct host_stat *host, struct buffer *out)
{
	const struct process *process = task->process;
	dev_t terminal = tty_device_of_process(process);

	buffer_printf(out, "%d (%s) %c %d %d %d %d %d %u", task_tid(task), task->comm,
		      state_of(task, host)[0], parent_number(node, process),
		      number_in(node, process->group), number_in(node, process->session),
		      (int)terminal,
		      terminal ? number_in(node, tty_foreground_of_process(process)) : -1,
		      FLAG_RANDOMIZED | (process->has_execed ? 0 : FLAG_FORKED_NO_EXEC));
}

static void print_stat_usage(struct task *task, enum usage_extent extent,
			     const struct host_stat *host, struct buffer *out)
{
	struct process *process = task->process;
	struct cpu_time own =
		extent == USAGE_OF_TASK ? task_cpu_time(task) : process_cpu_time(process);
	struct cpu_time children = rusage_cpu_time(&process->children_usage);
	int64_t started = machine_uptime() - (clock_now() - task->start_time);
	int nice = task->sched.nice;

	buffer_printf(out, " %lu %ld %lu %ld", host->minor_faults,
		      process->children_usage.ru_minflt, host->major_faults,
		      process->children_usage.ru_majflt);
	buffer_printf(out, " %lld %lld %lld %lld", own.user / NS_PER_TICK, own.system / NS_PER_TICK,
		      children.user / NS_PER_TICK, children.system / NS_PER_TICK);
	buffer_printf(out, " %d %d %u 0 %lld %lu %lu %lu", nice - NICE_MIN, nice,
		      MAX(process->task_count, 1), started / NS_PER_TICK, host->virtual_size,
		      host->resident_pages, task_rlimit(task, RLIMIT_RSS));
}

int proc_show_stat(const struct synth_node *node, struct task *task, struct buffer *out)
{
	static const struct mm_layout hidden;
	struct task *target = proc_task(node), *live;

	if (!target)
		return -ESRCH;

	const struct process *process = target->process;
	const struct mm_layout *layout =
		proc_live_task(node, task, &live) == 0 ? &live->mm->layout : &hidden;
	struct host_stat host = task_host_stat(target, node->entry->arg);

	print_stat_identity(node, target, &host, out);
	print_stat_usage(target, node->entry->arg, &host, out);
	buffer_printf(out, " %lu %lu %lu 0 0", layout->start_code, layout->end_code,
		      layout->start_stack);
	buffer_printf(out, " %lu %lu %lu %lu", target->signals.queue.pending & OLD_SIGNALS,
		      task_peek_blocked_signals(target) & OLD_SIGNALS,
		      signals_handled(process, false) & OLD_SIGNALS,
		      signals_handled(process, true) & OLD_SIGNALS);
	buffer_printf(out, " 0 0 0 %d %u 0 %d 0 0 0",
		      target == process->leader ? process->exit_signal : -1, host.cpu,
		      target->sched.policy);
	buffer_printf(out, " %lu %lu %lu %lu %lu %lu %lu %d\n", layout->start_data,
		      layout->end_data, layout->start_brk, layout->arg_start, layout->arg_end,
		      layout->env_start, layout->env_end,
		      process->zombie ? process->exit_status : 0);
	return 0;
}

static void print_name(const struct task *task, struct buffer *out)
{
	buffer_add_text(out, "Name:\t");
	for (const char *next = task->comm; *next; next++) {
		if (*next == '\n' || *next == '\\')
			buffer_add_text(out, *next == '\n' ? "\\n" : "\\\\");
		else
			buffer_add(out, next, 1);
	}
	buffer_add_text(out, "\n");
}

static void print_identity(const struct synth_node *node, const struct task *task,
			   struct buffer *out)
{
	const struct process *process = task->process;
	const struct cred *cred = task->cred;

	buffer_printf(out, "Tgid:\t%d\nNgid:\t0\nPid:\t%d\nPPid:\t%d\nTracerPid:\t%d\n",
		      task_pid(task), task_tid(task), parent_number(node, process),
		      task->traced_by ? number_in(node, task->traced_by->pid) : 0);
	buffer_printf(out, "Uid:\t%u\t%u\t%u\t%u\n", cred->uid, cred->euid, cred->suid,
		      cred->fsuid);
	buffer_printf(out, "Gid:\t%u\t%u\t%u\t%u\n", cred->gid, cred->egid, cred->sgid,
		      cred->fsgid);
	buffer_printf(out, "FDSize:\t%d\nGroups:\t", task->fds ? fdtable_capacity(task->fds) : 0);
	for (uint32_t i = 0; i < cred->groups->count; i++)
		buffer_printf(out, "%s%u", i > 0 ? " " : "", cred->groups->ids[i]);
	buffer_printf(out, " \nNStgid:\t%d\nNSpid:\t%d\nNSpgid:\t%d\nNSsid:\t%d\nKthread:\t0\n",
		      task_pid(task), task_tid(task), number_in(node, process->group),
		      number_in(node, process->session));
}

static void print_memory(const struct buffer *host_status, struct buffer *out)
{
	static const char *const keys[] = {
		"VmPeak:", "VmSize:",  "VmLck:",   "VmPin:",	"VmHWM:",
		"VmRSS:",  "RssAnon:", "RssFile:", "RssShmem:", "VmData:",
		"VmStk:",  "VmExe:",   "VmLib:",   "VmPTE:",	"VmSwap:",
	};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		buffer_printf(out, "%s\t%8lu kB\n", keys[i], host_text_field(host_status, keys[i]));
}

static void print_signals(const struct task *task, struct buffer *out)
{
	const struct process *process = task->process;

	buffer_printf(out, "Threads:\t%u\nSigQ:\t%u/%lu\n", MAX(process->task_count, 1),
		      process->signals.queued, task_rlimit(task, RLIMIT_SIGPENDING));
	buffer_printf(out, "SigPnd:\t%016lx\nShdPnd:\t%016lx\nSigBlk:\t%016lx\n",
		      task->signals.queue.pending, process->signals.queue.pending,
		      task_peek_blocked_signals(task));
	buffer_printf(out, "SigIgn:\t%016lx\nSigCgt:\t%016lx\n", signals_handled(process, false),
		      signals_handled(process, true));
}

static void print_privileges(const struct task *task, struct buffer *out)
{
	const struct cred *cred = task->cred;
	int mode = seccomp_mode(task->seccomp);

	buffer_printf(out, "CapInh:\t%016lx\nCapPrm:\t%016lx\nCapEff:\t%016lx\n",
		      cred->cap_inheritable, cred->cap_permitted, cred->cap_effective);
	buffer_printf(out, "CapBnd:\t%016lx\nCapAmb:\t%016lx\nNoNewPrivs:\t%d\n",
		      cred->cap_bounding, cred->cap_ambient, cred->no_new_privs);
	buffer_printf(out, "Seccomp:\t%d\nSeccomp_filters:\t%u\n", mode,
		      mode == SECCOMP_MODE_FILTER ? seccomp_depth(task->seccomp) : 0);
}

static void print_scheduling(const struct task *task, const struct buffer *host_status,
			     struct buffer *out)
{
	static const char *const keys[] = { "voluntary_ctxt_switches:",
					    "nonvoluntary_ctxt_switches:" };
	struct cpu_mask cpus = scheduling_affinity(task);

	buffer_add_text(out, "Cpus_allowed:\t");
	cpu_mask_print_bits(&cpus, out);
	buffer_add_text(out, "\nCpus_allowed_list:\t");
	cpu_mask_print_list(&cpus, out);
	buffer_add_text(out, "\nMems_allowed:\t1\nMems_allowed_list:\t0\n");
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		buffer_printf(out, "%s\t%lu\n", keys[i], host_text_field(host_status, keys[i]));
}

int proc_show_status(const struct synth_node *node, struct task *task UNUSED, struct buffer *out)
{
	AUTO(buffer_fini) struct buffer host_status = { 0 };
	const struct task *target = proc_task(node);

	if (!target)
		return -ESRCH;

	struct host_stat host = task_host_stat(target, USAGE_OF_TASK);
	print_name(target, out);
	if (target->fs)
		buffer_printf(out, "Umask:\t%04o\n", target->fs->umask);
	buffer_printf(out, "State:\t%s\n", state_of(target, &host));
	print_identity(node, target, out);
	if (task_read_host_file(target, "status", &host_status) == 0)
		print_memory(&host_status, out);
	print_signals(target, out);
	print_privileges(target, out);
	print_scheduling(target, &host_status, out);
	return 0;
}

int proc_show_statm(const struct synth_node *node, struct task *task UNUSED, struct buffer *out)
{
	const struct task *target = proc_task(node);

	if (!target)
		return -ESRCH;
	if (task_read_host_file(process_any_task(target->process), "statm", out) < 0)
		buffer_add_text(out, "0 0 0 0 0 0 0\n");
	return 0;
}

int proc_show_schedstat(const struct synth_node *node, struct task *task UNUSED, struct buffer *out)
{
	const struct task *target = proc_task(node);

	if (!target)
		return -ESRCH;
	buffer_printf(out, "%ld 0 0\n", task_cpu_total(target));
	return 0;
}

/* It is the sentry that reads and writes the disk, so no guest has figures for that. */
int proc_show_io(const struct synth_node *node, struct task *task, struct buffer *out)
{
	const struct task *target = proc_task(node);

	if (!target)
		return -ESRCH;
	if (task && !task_may_inspect(task, target, INSPECT_FS_IDS))
		return -EACCES;

	const struct io_counts *io =
		node->entry->arg == USAGE_OF_TASK ? &target->io : &target->process->io;
	buffer_printf(out, "rchar: %lu\nwchar: %lu\nsyscr: %lu\nsyscw: %lu\n", io->read.bytes,
		      io->written.bytes, io->read.calls, io->written.calls);
	buffer_add_text(out, "read_bytes: 0\nwrite_bytes: 0\ncancelled_write_bytes: 0\n");
	return 0;
}

static void print_limit(uint64_t limit, struct buffer *out)
{
	if (limit == RLIM_INFINITY)
		buffer_printf(out, "%-21s", "unlimited");
	else
		buffer_printf(out, "%-21lu", limit);
}

int proc_show_limits(const struct synth_node *node, struct task *task UNUSED, struct buffer *out)
{
	static const struct {
		const char *name, *unit;
	} rows[RLIM_NLIMITS] = {
		[RLIMIT_CPU] = { "cpu time", "seconds" },
		[RLIMIT_FSIZE] = { "file size", "bytes" },
		[RLIMIT_DATA] = { "data size", "bytes" },
		[RLIMIT_STACK] = { "stack size", "bytes" },
		[RLIMIT_CORE] = { "core file size", "bytes" },
		[RLIMIT_RSS] = { "resident set", "bytes" },
		[RLIMIT_NPROC] = { "processes", "processes" },
		[RLIMIT_NOFILE] = { "open files", "files" },
		[RLIMIT_MEMLOCK] = { "locked memory", "bytes" },
		[RLIMIT_AS] = { "address space", "bytes" },
		[RLIMIT_LOCKS] = { "file locks", "locks" },
		[RLIMIT_SIGPENDING] = { "pending signals", "signals" },
		[RLIMIT_MSGQUEUE] = { "msgqueue size", "bytes" },
		[RLIMIT_NICE] = { "nice priority", "" },
		[RLIMIT_RTPRIO] = { "realtime priority", "" },
		[RLIMIT_RTTIME] = { "realtime timeout", "us" },
	};
	const struct task *target = proc_task(node);

	if (!target)
		return -ESRCH;
	buffer_printf(out, "%-26s%-21s%-21s%-10s\n", "Limit", "Soft Limit", "Hard Limit", "Units");
	for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
		buffer_printf(out, "Max %-22s", rows[resource].name);
		print_limit(target->process->limits[resource].rlim_cur, out);
		print_limit(target->process->limits[resource].rlim_max, out);
		buffer_printf(out, "%-10s\n", rows[resource].unit);
	}
	return 0;
}
