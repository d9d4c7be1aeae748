#include "kernel/container_usage.h"

#include <string.h>

#include "kernel/container.h"
#include "kernel/machine.h"

#define SURVEY_REST_FACTOR 20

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

static void cpu_time_add(struct cpu_time *sum, struct cpu_time part)
{
	sum->user += part.user;
	sum->system += part.system;
}

void usage_record_exit(const struct process *process)
{
	cpu_time_add(&view_of(process->container)->exited, rusage_cpu_time(&process->usage));
	container_memory_expire(process->container);
}

struct cpu_time container_cpu_time(struct container *container)
{
	struct container_view *view = view_of(container);
	struct cpu_time sum = view->exited;

	list_for_each(struct process, process, &container->processes, container_link)
		if (!process->zombie)
			cpu_time_add(&sum, process_cpu_time(process));
	view->reported = cpu_time_advance(view->reported, sum);
	return view->reported;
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

struct memory_usage container_memory_at_most(const struct container *container)
{
	return sum_memory(container,
			  (struct memory_source){ "status", "RssAnon:", "RssShmem:", "RssFile:" });
}

/* Resident sizes are cheap to read, but count a shared page once for each process. Proportional
 * sizes take a walk of the page tables, so they are kept for when memory looks scarce. */
static struct memory_usage measure_memory(const struct container *container)
{
	const struct memory_source proportional = { "smaps_rollup",
						    "Pss_Anon:", "Pss_Shmem:", "Pss_File:" };
	uint64_t total = machine_memory(&container->limits);
	struct memory_usage sum = container_memory_at_most(container);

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

void container_memory_expire(struct container *container)
{
	view_of(container)->memory_expiry = 0;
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
