#include "kernel/usage.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "kernel/guest_clock.h"
#include "platform/platform.h"

#define HOST_PATH_SIZE 64

/* Field numbers, as proc(5) counts them. */
enum {
	STAT_STATE = 3,
	STAT_MINOR_FAULTS = 10,
	STAT_MAJOR_FAULTS = 12,
	STAT_USER_TIME = 14,
	STAT_SYSTEM_TIME = 15,
	STAT_VIRTUAL_SIZE = 23,
	STAT_RESIDENT = 24,
	STAT_CPU = 39,
};

static int read_host_file(const struct task *task, enum usage_extent extent, const char *name,
			  struct buffer *out)
{
	char path[HOST_PATH_SIZE];

	if (!task || !task->thread)
		return -ESRCH;
	snprintf(path, sizeof(path), "task/%d/%s", thread_host_tid(task->thread), name);

	AUTO(close)
	int fd = platform_open_proc(thread_host_pid(task->thread),
				    extent == USAGE_OF_TASK ? path : name, O_RDONLY);
	return fd < 0 ? fd : io_read_all(fd, out);
}

int task_read_host_file(const struct task *task, const char *name, struct buffer *out)
{
	return read_host_file(task, USAGE_OF_TASK, name, out);
}

uint64_t host_text_field(const struct buffer *text, const char *key)
{
	for (const char *at = text->data; at && (at = strstr(at, key)); at++)
		if (at == text->data || at[-1] == '\n')
			return strtoull(at + strlen(key), NULL, 10);
	return 0;
}

struct host_stat task_host_stat(const struct task *task, enum usage_extent extent)
{
	AUTO(buffer_fini) struct buffer text = { 0 };
	uint64_t fields[STAT_CPU + 1] = { 0 };
	char state = 'R';

	if (extent == USAGE_OF_PROCESS)
		task = process_any_task(task->process);
	read_host_file(task, extent, "stat", &text);

	char *next = text.data ? strrchr(text.data, ')') : NULL;
	if (next && strlen(next) > strlen(") R")) {
		next += strlen(") ");
		state = *next++;
		for (int field = STAT_STATE + 1; field <= STAT_CPU; field++)
			fields[field] = strtoull(next, &next, 10);
	}
	return (struct host_stat){
		.state = state,
		.minor_faults = fields[STAT_MINOR_FAULTS],
		.major_faults = fields[STAT_MAJOR_FAULTS],
		.time = { (int64_t)fields[STAT_USER_TIME] * NS_PER_TICK,
			  (int64_t)fields[STAT_SYSTEM_TIME] * NS_PER_TICK },
		.virtual_size = fields[STAT_VIRTUAL_SIZE],
		.resident_pages = fields[STAT_RESIDENT],
		.cpu = fields[STAT_CPU],
	};
}

struct cpu_time rusage_cpu_time(const struct rusage *usage)
{
	return (struct cpu_time){ ns_from_timeval(usage->ru_utime),
				  ns_from_timeval(usage->ru_stime) };
}

static int64_t read_process_clock(const struct task *task, enum cpu_clock_measure measure)
{
	if (!task->thread)
		return 0;
	return clock_read(cpu_clock_id(thread_host_pid(task->thread), measure));
}

int64_t process_cpu_total(const struct process *process)
{
	const struct task *task = process_any_task(process);
	struct cpu_time final = rusage_cpu_time(&process->usage);

	if (!task)
		return final.user + final.system;
	return process->cpu_offset + read_process_clock(task, CPU_CLOCK_EXACT);
}

int64_t task_cpu_total(const struct task *task)
{
	AUTO(buffer_fini) struct buffer text = { 0 };
	int64_t total = 0;

	/* The host lets no other process read a thread's clock. This file has the same figure. */
	if (task_read_host_file(task, "schedstat", &text) == 0 && text.data) {
		total = strtoll(text.data, NULL, 10);
	} else {
		struct cpu_time time = task_host_stat(task, USAGE_OF_TASK).time;

		total = time.user + time.system;
	}
	return task->cpu_offset + total;
}

/* The host knows the total exactly, but only samples who was running. */
static struct cpu_time apportion(int64_t total, int64_t sampled_user, int64_t sampled_total)
{
	int64_t user = total;

	if (sampled_user < sampled_total)
		user = (int64_t)((__int128)total * sampled_user / sampled_total);
	return (struct cpu_time){ user, total - user };
}

struct cpu_time cpu_time_advance(struct cpu_time last, struct cpu_time now)
{
	int64_t total = now.user + now.system;

	if (total <= last.user + last.system)
		return last;

	int64_t user = MIN(MAX(now.user, last.user), total - last.system);
	return (struct cpu_time){ user, total - user };
}

struct cpu_time process_cpu_time(struct process *process)
{
	const struct task *task = process_any_task(process);

	if (!task)
		return rusage_cpu_time(&process->usage);

	int64_t user = read_process_clock(task, CPU_CLOCK_USER);
	int64_t sampled = read_process_clock(task, CPU_CLOCK_SAMPLED);
	struct cpu_time now = apportion(process_cpu_total(process), user, sampled);

	process->cpu_reported = cpu_time_advance(process->cpu_reported, now);
	return process->cpu_reported;
}

struct cpu_time task_cpu_time(struct task *task)
{
	struct cpu_time sampled = task_host_stat(task, USAGE_OF_TASK).time;
	struct cpu_time now =
		apportion(task_cpu_total(task), sampled.user, sampled.user + sampled.system);

	task->cpu_reported = cpu_time_advance(task->cpu_reported, now);
	return task->cpu_reported;
}

static long peak_of(const struct process *process, const struct buffer *status)
{
	long host = (long)host_text_field(status, "VmHWM:");

	return MAX(host, process->usage.ru_maxrss);
}

void process_keep_peak(struct process *process)
{
	AUTO(buffer_fini) struct buffer status = { 0 };

	task_read_host_file(process_any_task(process), "status", &status);
	process->usage.ru_maxrss = peak_of(process, &status);
}

struct rusage task_usage(struct task *task, enum usage_extent extent)
{
	AUTO(buffer_fini) struct buffer status = { 0 };
	struct host_stat stat = task_host_stat(task, extent);
	struct cpu_time time =
		extent == USAGE_OF_TASK ? task_cpu_time(task) : process_cpu_time(task->process);

	task_read_host_file(task, "status", &status);
	return (struct rusage){
		.ru_utime = timeval_from_ns(time.user),
		.ru_stime = timeval_from_ns(time.system),
		.ru_maxrss = peak_of(task->process, &status),
		.ru_minflt = (long)stat.minor_faults,
		.ru_majflt = (long)stat.major_faults,
		.ru_nvcsw = (long)host_text_field(&status, "voluntary_ctxt_switches:"),
		.ru_nivcsw = (long)host_text_field(&status, "nonvoluntary_ctxt_switches:"),
	};
}
