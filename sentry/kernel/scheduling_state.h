/* What a task holds for scheduling. kernel/scheduling.h works on it. */
#pragma once

#include "kernel/cpu_mask.h"

struct sched_settings {
	int policy;
	int priority;
	int nice;
	int io_priority;
	bool reset_on_fork;
	struct cpu_mask affinity; /* empty: all of its container's CPUs */
	uint64_t timer_slack, default_timer_slack;
};
