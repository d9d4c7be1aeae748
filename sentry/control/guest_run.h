/* A job is the sentry's side of a run: a process that the warden asked for.
 *
 * It is made held, starts when told to, and has a fiber that waits for its exit, reports that, and
 * frees it. When a container's first job ends, so does the container. */
#pragma once

#include "base/channel.h"
#include "control/member.h"
#include "control/streams.h"

struct job {
	struct list link;
	uint32_t run;
	struct member *member;
	bool is_first; /* of its container */
	bool is_idle; /* a first process that only keeps the container alive */
	bool is_restored;
	int oom_score;
	struct scope *scope;
	struct task *task; /* until it starts or exits */
	struct pid *pid;
	struct tty_bridge *terminal;
	uint64_t timeout;
	int64_t deadline;
	unsigned limits_met; /* a bit for each that the warden has heard of */
	bool exited;
	int status;
	struct waitq changed;
};

struct job_request {
	uint32_t run;
	struct member *member;
	const struct process_spec *process;
	const struct strv *more_environment;
	const struct container_spec *container; /* NULL for an exec */
	struct channel_fds *passed;
};

/* Suspends. The exit is not reported before the caller has suspended again. */
SUSPENDS int job_create(const struct job_request *request, struct error *error);

/* A job whose exit has not been reported, or NULL. It does not survive a suspension. */
struct job *job_find(uint32_t run);

SUSPENDS int job_start(struct job *job, struct error *error);

/* Signals its process, or with `all` everything that it has started. */
int job_signal(struct job *job, int signo, bool all);

/* Tells the warden that a task, which may be NULL, has met one of protocol/limit.h. */
void job_report_limit(struct task *task, const char *limit);

/* Tells the warden how much a pod's sentry holds for a container, if that has changed by much. */
void job_report_held(struct container *container);
