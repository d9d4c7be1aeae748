/* Waiting for children. */
#pragma once

#include "kernel/task.h"

struct wait_request {
	enum {
		WAIT_FOR_ANY,
		WAIT_FOR_PID,
		WAIT_FOR_GROUP
	} which;
	struct pid *pid; /* borrowed; NULL matches nothing */
	unsigned options; /* as waitid() takes them */
};

struct wait_report {
	siginfo_t info; /* si_pid is 0 if WNOHANG found nothing */
	struct rusage usage;
};

/* Returns 0, -ECHILD or -ERESTARTSYS. */
SUSPENDS int wait_for_child(struct task *task, const struct wait_request *request,
			    struct wait_report *report);

/* The same report, as wait4() gives it. */
int wait_status_of(const siginfo_t *info);
