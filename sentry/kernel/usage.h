/* What tasks have used. The host schedules them and holds their memory, so the host is asked,
 * through CPU clocks and the procfs of the guests' pid namespace. What cannot be learnt, because
 * the task has just died for instance, reads as zero. */
#pragma once

#include "kernel/task.h"

/* The unit of times() and of /proc: USER_HZ is 100. */
#define NS_PER_TICK (10 * NS_PER_MS)

/* User and system time together, which is cheaper to learn and more exact. */
int64_t process_cpu_total(const struct process *process);
int64_t task_cpu_total(const struct task *task);

struct cpu_time process_cpu_time(struct process *process);
struct cpu_time task_cpu_time(struct task *task);
struct cpu_time rusage_cpu_time(const struct rusage *usage);

/* The reading to report after `last`. The shares may shift, but neither part may shrink. */
struct cpu_time cpu_time_advance(struct cpu_time last, struct cpu_time now);

/* The fields of the host's /proc/PID/stat that a guest may learn. */
struct host_stat {
	char state;
	uint64_t minor_faults, major_faults;
	struct cpu_time time;
	uint64_t virtual_size; /* bytes */
	uint64_t resident_pages;
	unsigned cpu;
};

enum usage_extent {
	USAGE_OF_TASK,
	USAGE_OF_PROCESS,
};

struct host_stat task_host_stat(const struct task *task, enum usage_extent extent);

/* The host's high-water mark starts again at a restore. This keeps it in process->usage. */
void process_keep_peak(struct process *process);

/* getrusage(). */
struct rusage task_usage(struct task *task, enum usage_extent extent);

/* Appends a file of the task's host thread. Returns 0 or a negative errno. */
int task_read_host_file(const struct task *task, const char *name, struct buffer *out);

/* The number after `key`, such as "VmRSS:", at the start of a line of `text`; or 0. */
uint64_t host_text_field(const struct buffer *text, const char *key);
