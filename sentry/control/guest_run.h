/* The sentry's side of a run: a process that the warden asked for.
 *
 * It is made held, starts when told to, and has a fiber that waits for its exit, reports that, and
 * frees it. When a container's first run ends, so does the container. */
#pragma once

#include "base/channel.h"
#include "control/member.h"
#include "control/streams.h"

struct guest_call_request;

struct guest_run {
	struct list link;
	uint32_t number;
	struct member *member;
	bool is_first; /* of its container */
	bool is_idle; /* a first process that only keeps the container alive */
	bool is_restored;
	int oom_score;
	struct scope *scope;
	struct task *task; /* until it starts or exits */
	struct pid *pid;
	struct tty_bridge *terminal;
	struct guest_call *call; /* a reference, if it has a name */
	uint64_t timeout;
	int64_t deadline;
	unsigned limits_met; /* a bit for each that the warden has heard of */
	bool exited;
	int status, signal; /* as a shell gives it; and what it died of, or 0 */
	/* Of a call: the last signal from outside, and whether all of its processes had that. */
	int last_signal;
	bool all_had_it;
	bool is_doomed; /* it has been told to end, so its descendants do not outlive it */
	struct waitq changed;
};

struct guest_run_request {
	uint32_t number;
	struct member *member;
	const struct process_spec *process;
	const struct strv *more_environment;
	const struct container_spec *container; /* NULL for an exec */
	struct channel_fds *passed;
	struct buffer *omitted; /* gets the paths of a snapshot's files that cannot be had */
	const struct guest_call_request *call; /* or NULL */
	struct buffer *description; /* of a call: gets its result so far */
};

/* Suspends. The exit is not reported before the caller has suspended again. */
SUSPENDS int guest_run_create(const struct guest_run_request *request, struct error *error);

/* The two ends of that, for a run that comes out of a snapshot. The first may return NULL. */
struct guest_run *guest_run_new(struct member *member);
int guest_run_watch(struct guest_run *run);

/* For its process's `on_exit`, with the run as the context. */
void guest_run_exited(void *context, int status);

/* A run whose exit has not been reported, or NULL. It does not survive a suspension. */
struct guest_run *guest_run_find(uint32_t number);

SUSPENDS int guest_run_start(struct guest_run *run, struct error *error);

/* Signals its process, or with `all` everything that it has started. */
int guest_run_signal(struct guest_run *run, int signo, bool all);

/* Tells the warden that a task, which may be NULL, has met one of protocol/limit.h. */
void guest_run_report_limit(struct task *task, const char *limit);

/* Tells the warden how much a pod's sentry holds for a container, if that has changed by much. */
void guest_run_report_held(struct container *container);
