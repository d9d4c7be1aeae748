/* The state of a traced task, private to the ptrace code. */
#pragma once

#include <sys/ptrace.h>

#include "kernel/task.h"

/* Where an event lies in a stop code. */
#define EVENT_SHIFT 8

struct tracer {
	struct list tracees;
};

struct tracee {
	struct task *task; /* NULL once it has died, until the tracer has heard */
	struct pid *dead_pid, *dead_group; /* what it was known by */
	struct task *tracer;
	struct list link;
	unsigned options; /* PTRACE_O_* */
	bool seized;
	bool privileged; /* the tracer had CAP_SYS_PTRACE */
	bool stops_at_calls;
	bool steps;
	bool listens;
	bool interrupted;
	bool detached; /* while stopped; its own fiber then frees this */

	/* The present stop. */
	bool unreported;
	siginfo_t report; /* what waitid() says of it */
	bool has_info;
	siginfo_t info;
	uint64_t message;
	int call_phase; /* PTRACE_SYSCALL_INFO_* */
	int resume_signal;
	struct user_regs_struct *regs;
	bool xstate_changed;
	unsigned char xstate[];
};

/* Returns 0 or -ENOMEM. */
int tracee_attach(struct task *task, struct task *tracer, unsigned options, bool seized);

/* Lets the task go, with this signal if it is stopped for one. */
void tracee_detach(struct tracee *tracee, int signo);
void tracee_resume(struct tracee *tracee, int signo);
