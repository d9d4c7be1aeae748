/* What a task and a process carry for the kernel's optional services: limits, scheduling,
 * timers, filters and the like. All zeroes is a valid state to release. process/extras.h says
 * how each part passes through clone, execve and exit.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>

#define SCHED_CPUS_MAX 1024
#define SCHED_CPU_WORDS (SCHED_CPUS_MAX / 64)

struct cpu_mask {
	uint64_t words[SCHED_CPU_WORDS];
};

/* Nanoseconds. */
struct cpu_time {
	int64_t user, system;
};

struct sched_settings {
	int policy;
	int priority;
	int nice;
	int io_priority;
	bool reset_on_fork;
	struct cpu_mask affinity; /* empty: all of its container's CPUs */
	uint64_t timer_slack, default_timer_slack;
};

struct task_extras {
	struct sched_settings sched;
	struct cpu_time cpu_reported; /* the last answer, below which no later one may fall */
	int64_t cpu_before_restore;
	uint32_t personality;
	int parent_death_signal;
	uint64_t robust_list; /* guest address of the list's head, or 0 */
	struct seccomp_filter *seccomp; /* the newest filter, or NULL */
	struct tracee *tracee; /* set while a guest traces this task */
	struct task *traced_by;
	bool trace_stopped;
	struct tracer *tracer; /* set once this task has traced another */
	struct sem_undo_list *sem_undo;
};

struct process_extras {
	struct rlimit limits[RLIM_NLIMITS];
	struct process_timers *timers; /* made on first use */
	struct aio_context *aio; /* the first of a list */
	struct cpu_time cpu_reported;
	int64_t cpu_before_restore;
	bool undumpable;
	bool child_subreaper;
	bool thp_disabled;
	int oom_score_adj;
	uint32_t coredump_filter;
};
