/* What a container's processes have used, taken together. */
#pragma once

#include "kernel/usage.h"

/* Of every process that the container has had. Never goes back. */
struct cpu_time container_cpu_time(struct container *container);

/* Bytes of memory that the container's processes hold. May be a moment old. */
struct memory_usage {
	uint64_t anonymous, shared, mapped;
};

struct memory_usage container_memory(struct container *container);

/* Has the next container_memory() measure afresh. */
void container_memory_expire(struct container *container);

/* Always fresh and quick to get, but counts a shared page once for each process that has it. */
struct memory_usage container_memory_at_most(const struct container *container);

static inline uint64_t memory_usage_total(struct memory_usage usage)
{
	return usage.anonymous + usage.shared + usage.mapped;
}

/* How many of the container's tasks are not waiting for anything, and their running averages over
 * 1, 5 and 15 minutes. */
#define LOAD_AVERAGES 3
unsigned container_running(const struct container *container);
void container_load(struct container *container, double averages[LOAD_AVERAGES]);

/* Adds a process that has ended to its container's totals. */
void usage_record_exit(const struct process *process);

/* Frees container->view. */
void usage_forget(struct container *container);
