/* The inside of a signal queue. */
#pragma once

#include "kernel/signal.h"

struct signal_entry {
	struct list link;
	siginfo_t info;
};

/* Applies the rules on repeats and RLIMIT_SIGPENDING. Wakes nobody. Returns 0 or -EAGAIN. */
int signal_queue_add(struct process *process, struct signal_queue *queue, const siginfo_t *info);

/* The same with no rules. Returns false if memory is short. */
bool signal_queue_append(struct process *process, struct signal_queue *queue,
			 const siginfo_t *info);
