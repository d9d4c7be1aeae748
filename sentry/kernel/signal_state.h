/* What tasks and processes hold for signals. kernel/signal.h works on it. */
#pragma once

#include "base/waitq.h"

#include <signal.h>

enum {
	SIGNAL_COUNT = 64,
	SIGNAL_FIRST_REALTIME = 32
};

/* Signal N is bit N-1, as in the kernel's sigset_t. */
#define SIGNAL_BIT(signo) (UINT64_C(1) << ((signo)-1))
#define SIGNALS_UNBLOCKABLE (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))

/* The kernel's struct sigaction. */
struct signal_action {
	uint64_t handler;
	uint64_t flags;
	uint64_t restorer;
	uint64_t mask;
};

struct signal_actions {
	unsigned references;
	struct task *borrower; /* whose stub has a copy: see kernel/lend.h */
	struct signal_action of[SIGNAL_COUNT + 1]; /* by signal number */
};

struct signal_queue {
	uint64_t pending;
	struct list entries; /* a pending signal may lack one, if the queue was full */
};

/* The kernel's stack_t. */
struct signal_stack {
	uint64_t base;
	int32_t flags;
	uint64_t size;
};

struct task_signals {
	struct signal_queue queue;
	uint64_t blocked; /* of another task, ask task_blocked_signals() */
	uint64_t awaited; /* blocked, but wanted by sigtimedwait() */
	uint64_t saved_mask; /* to restore after the call, if `has_saved_mask` */
	bool has_saved_mask;
	struct signal_stack stack;
};

struct process_signals {
	struct signal_queue queue;
	struct signal_actions *actions;
	unsigned queued; /* entries of the process and its tasks, against RLIMIT_SIGPENDING */
	unsigned group_signals; /* counts those sent to a whole group that it was in */
	int stop_signal; /* not 0 while the process is stopping or stopped */
	unsigned stopped_tasks;
	bool stopped; /* every task has stopped */
	struct waitq arrived; /* POLLIN for each signal sent to it or its tasks */
};
