/* The warden's record of a run: a container's first process or an exec, tied to its stand-in.
 *
 * A run is born with the connection that asked for it, and belongs to the fiber that serves that
 * connection. It ends when the sentry reports its exit. If the stand-in goes first, or the deadline
 * passes, the sentry is told to kill it; a sentry that does not obey in time is killed itself. */
#pragma once

#include "base/list.h"
#include "base/loop.h"
#include "base/timer.h"
#include "base/waitq.h"
#include "oci/cgroup.h"
#include "protocol/message.h"
#include "protocol/spec.h"

struct run {
	struct list link;
	uint32_t number;
	uint32_t container; /* the number of its container's first run */
	char *id; /* the container's */
	int connection; /* to the stand-in; borrowed. With -1 it has none, and frees itself. */
	struct run_numbers numbers;
	struct timer deadline, ultimatum;
	uint32_t kill_ticket; /* of the request to kill it */
	bool started, timed_out, ended, released;
	int status;
	uint32_t signal; /* that it died of, or 0 */
	int64_t end_time;
	unsigned limits_met; /* a bit for each of the sentry's that has been announced */
	uint64_t last_notice; /* the hash of the latest from runs_notice() */

	/* Of a container's first run only. */
	struct strv allow; /* its egress rules, encoded, as of now */
	struct egress_scope *rules; /* the same, parsed */
	struct cgroup cgroup;
	struct watch oom;
	struct timer oom_recount;
	uint64_t oom_kills;
	int64_t last_oom;
	uint64_t held; /* bytes that a pod's sentry holds for it */
	bool held_is_news; /* to systemd */
};

/* The oldest first. */
extern struct list runs;

/* With `container` NULL, the run is a new container's first. Returns NULL if memory is short. */
struct run *run_new(const char *id, const struct run *container, const struct run_spec *spec,
		    int connection);
void run_free(struct run *run);

static inline bool run_is_container(const struct run *run)
{
	return run->number == run->container;
}

static inline bool run_is_live_container(const struct run *run)
{
	return run_is_container(run) && !run->ended;
}

/* How many containers have not ended, and whether any of those joined a pod. */
unsigned runs_count_containers(void);
bool runs_have_joiner(void);

/* Both find only runs that have not ended. Their result does not survive a suspension. */
struct run *run_find(uint32_t number);
struct run *run_find_container(const char *id);

/* The rules of a container that has not ended, or NULL. */
struct egress_scope *run_find_rules(const char *id);

/* Announces OOM kills from now on, if it is a container with a memory limit. */
void run_watch_memory(struct run *run);

/* Starts its clock. */
void run_begin(struct run *run);

/* Gives it this long from now, or from its start if that is to come. 0 is no limit. */
void run_set_timeout(struct run *run, uint64_t timeout);

/* The same for one that has run for so long before a snapshot. */
void run_go_on(struct run *run, int64_t elapsed);

/* Kills it, with all that it has started. */
void run_kill(struct run *run);

/* Notes that it has ended, and reports the limits that it met. */
void run_end(struct run *run, int status);

/* Announces one of the sentry's limits, once. False if there is no such run or limit. */
bool run_met_limit(uint32_t number, unsigned limit);

/* Tells the stand-in, which then exits. */
void run_release(struct run *run, int status);

/* Releases every run that is left, and last of all the eldest, with `status`. */
void runs_release_all(int status);

/* Suspends until any run ends. Returns false if the deadline passed. */
bool run_await_change(int64_t deadline);

/* Prints on the run's standard error. */
void run_notice(const struct run *run, const char *format, ...) PRINTF(2, 3);

/* Prints a line for every run that has not ended, unless it has just had the same. */
void runs_notice(const char *line);

/* The oldest container that has not been released, ended or not; or NULL. It hears of what befalls
 * the sandbox as a whole. */
struct run *run_eldest(void);
