#include "kernel/usage.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/io.h"
#include "kernel/container.h"
#include "kernel/guest_clock.h"
#include "kernel/machine.h"
#include "platform/platform.h"

#define HOST_PATH_SIZE 64
#define SURVEY_REST_FACTOR 20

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

struct container_view {
	struct cpu_time exited;
	struct cpu_time reported;
	struct memory_usage memory;
	int64_t memory_expiry;
	double load[LOAD_AVERAGES];
	int64_t load_time, load_cpu; /* the clock, and the CPU time used, at the last reading */
};

/* Short of memory, the totals go to a spare that nobody relies on. */
static struct container_view *view_of(struct container *container)
{
	static struct container_view spare;

	if (!container->view)
		container->view = calloc(1, sizeof(*container->view));
	return container->view ?: &spare;
}

void usage_forget(struct container *container)
{
	free(TAKE(container->view));
}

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
	return process->extras.cpu_before_restore + read_process_clock(task, CPU_CLOCK_EXACT);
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
	return task->extras.cpu_before_restore + total;
}

/* The host knows the total exactly, but only samples who was running. */
static struct cpu_time apportion(int64_t total, int64_t sampled_user, int64_t sampled_total)
{
	int64_t user = total;

	if (sampled_user < sampled_total)
		user = (int64_t)((__int128)total * sampled_user / sampled_total);
	return (struct cpu_time){ user, total - user };
}

/* A new sample may shift the shares, but neither part may shrink. */
static struct cpu_time advance(struct cpu_time last, struct cpu_time now)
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

	process->extras.cpu_reported = advance(process->extras.cpu_reported, now);
	return process->extras.cpu_reported;
}

struct cpu_time task_cpu_time(struct task *task)
{
	struct cpu_time sampled = task_host_stat(task, USAGE_OF_TASK).time;
	struct cpu_time now =
		apportion(task_cpu_total(task), sampled.user, sampled.user + sampled.system);

	task->extras.cpu_reported = advance(task->extras.cpu_reported, now);
	return task->extras.cpu_reported;
}

static void cpu_time_add(struct cpu_time *sum, struct cpu_time part)
{
	sum->user += part.user;
	sum->system += part.system;
}

void usage_record_exit(const struct process *process)
{
	cpu_time_add(&view_of(process->container)->exited, rusage_cpu_time(&process->usage));
}

struct cpu_time container_cpu_time(struct container *container)
{
	struct container_view *view = view_of(container);
	struct cpu_time sum = view->exited;

	list_for_each(struct process, process, &container->processes, container_link)
		if (!process->zombie)
			cpu_time_add(&sum, process_cpu_time(process));
	view->reported = advance(view->reported, sum);
	return view->reported;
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
		.ru_maxrss = (long)host_text_field(&status, "VmHWM:"),
		.ru_minflt = (long)stat.minor_faults,
		.ru_majflt = (long)stat.major_faults,
		.ru_nvcsw = (long)host_text_field(&status, "voluntary_ctxt_switches:"),
		.ru_nivcsw = (long)host_text_field(&status, "nonvoluntary_ctxt_switches:"),
	};
}

/* Where the host gives the three parts of a process's memory. */
struct memory_source {
	const char *file;
	const char *anonymous, *shared, *mapped;
};

static struct memory_usage sum_memory(const struct container *container,
				      struct memory_source source)
{
	AUTO(buffer_fini) struct buffer text = { 0 };
	struct memory_usage sum = { 0 };

	list_for_each(struct process, process, &container->processes, container_link) {
		buffer_clear(&text);
		if (task_read_host_file(process_any_task(process), source.file, &text) < 0)
			continue;
		sum.anonymous += host_text_field(&text, source.anonymous) * KIB;
		sum.shared += host_text_field(&text, source.shared) * KIB;
		sum.mapped += host_text_field(&text, source.mapped) * KIB;
	}
	return sum;
}

/* Resident sizes are cheap to read, but count a shared page once for each process. Proportional
 * sizes take a walk of the page tables, so they are kept for when memory looks scarce. */
static struct memory_usage measure_memory(const struct container *container)
{
	const struct memory_source resident = { "status", "RssAnon:", "RssShmem:", "RssFile:" };
	const struct memory_source proportional = { "smaps_rollup",
						    "Pss_Anon:", "Pss_Shmem:", "Pss_File:" };
	uint64_t total = machine_memory(&container->limits);
	struct memory_usage sum = sum_memory(container, resident);

	if (memory_usage_total(sum) > total / 4)
		sum = sum_memory(container, proportional);
	sum.anonymous = MIN(sum.anonymous, total);
	sum.shared = MIN(sum.shared, total - sum.anonymous);
	sum.mapped = MIN(sum.mapped, total - sum.anonymous - sum.shared);
	return sum;
}

/* A survey of every process is kept in proportion to what it cost, so that asking for it in a loop
 * takes a bounded share of the sentry's time. */
static int64_t survey_expiry(int64_t started)
{
	int64_t now = clock_now();

	return now + MIN((now - started) * SURVEY_REST_FACTOR, NS_PER_SECOND);
}

struct memory_usage container_memory(struct container *container)
{
	struct container_view *view = view_of(container);
	int64_t now = clock_now();

	if (now >= view->memory_expiry) {
		view->memory = measure_memory(container);
		view->memory_expiry = survey_expiry(now);
	}
	return view->memory;
}

unsigned container_running(const struct container *container)
{
	unsigned count = 0;

	list_for_each(struct process, process, &container->processes, container_link)
		list_for_each(struct task, task, &process->tasks, sibling)
			count +=
				task->state == TASK_RUNNING &&
				(task->in_call || task_host_stat(task, USAGE_OF_TASK).state == 'R');
	return count;
}

/* An idle sandbox never wakes, so there is no sampling. The load since the last reading is taken
 * to be the number of CPUs that were kept busy. */
static void update_load(struct container *container, struct container_view *view, int64_t now)
{
	static const double periods[LOAD_AVERAGES] = { 60e9, 300e9, 900e9 };
	struct cpu_time used = container_cpu_time(container);
	double elapsed = (double)(now - (view->load_time ?: container->start_time));
	double busy = (double)(used.user + used.system - view->load_cpu);

	for (int i = 0; i < LOAD_AVERAGES; i++)
		view->load[i] = (view->load[i] * periods[i] + busy) / (periods[i] + elapsed);
	view->load_time = now;
	view->load_cpu = used.user + used.system;
}

void container_load(struct container *container, double averages[LOAD_AVERAGES])
{
	struct container_view *view = view_of(container);
	int64_t now = clock_now();

	if (now - view->load_time >= NS_PER_SECOND)
		update_load(container, view, now);
	memcpy(averages, view->load, sizeof(view->load));
}
