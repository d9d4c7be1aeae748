/* Keeping the figures of /proc/PID/io. */
#pragma once

#include "kernel/task.h"

static inline void io_count_add(struct io_count *sum, struct io_count more)
{
	sum->calls += more.calls;
	sum->bytes += more.bytes;
}

/* Counts one call, which gave `result`: a number of bytes, or a negative errno. */
static inline void io_count_call(struct task *task, bool writes, long result)
{
	const struct io_count call = { 1, MAX(result, 0) };

	io_count_add(writes ? &task->io.written : &task->io.read, call);
	io_count_add(writes ? &task->process->io.written : &task->process->io.read, call);
}

/* The process is exiting. */
static inline void io_count_bequeath(const struct process *process)
{
	if (!process->parent)
		return;
	io_count_add(&process->parent->io.read, process->io.read);
	io_count_add(&process->parent->io.written, process->io.written);
}
