/* The containers that this shim serves, and their processes.
 *
 * A workload is one container. A job is a process that containerd started in it: the first, or an
 * exec. Requests run side by side, each in a fiber, and hold references to what they work on; what
 * has been deleted is off the lists but stays valid until the last reference goes.
 *
 * Errors are chosen for what containerd makes of them: -ESRCH is its "not found", which callers
 * take to mean that the process is gone, -EEXIST is "already exists", and -EBUSY "wrong state". */
#pragma once

#include "base/timer.h"
#include "oci/cgroup.h"
#include "shim/child.h"
#include "shim/message.h"
#include "shim/runtime.h"
#include "shim/streams.h"

struct job {
	unsigned references;
	struct list link; /* in workload->jobs */
	struct workload *workload; /* a reference */
	char *exec_id; /* "" for the first process */
	struct buffer spec; /* an exec's process.json */
	struct streams streams;
	Wire__Phase phase;
	bool starting; /* its exit must wait to be announced after its start */
	struct child stand_in; /* its pid is 0 until there is one */
	struct waitq changed;
};

struct workload {
	unsigned references;
	struct list link;
	const char *namespace;
	struct runtime runtime;
	struct list jobs; /* the first process comes first */
	char *checkpoint; /* to be restored in place of a start, or NULL */
	bool mounted;

	struct cgroup cgroup;
	struct watch oom_watch;
	struct timer oom_timer;
	uint64_t oom_kills; /* that have been announced */
};

/* Suspends. Returns the first process's pid, which is 0 for one that is yet to be restored. */
pid_t workload_create(const char *namespace, const Wire__Create *request, struct error *error);

/* Removes the container, whose first process this is. Suspends. */
int workload_delete(struct job *first, struct error *error);

bool workloads_remain(void);
struct workload *workload_get(struct workload *workload);
void workload_put(struct workload *workload);

/* For once picket has made the container: finds its cgroup, and starts watching that. */
void workload_observe(struct workload *workload);
/* Announces any OOM kill that has not been. */
void workload_check_oom(struct workload *workload);

/* Gives a new reference. */
int job_find(const char *id, const char *exec_id, struct job **job, struct error *error);

/* Adds a job to the workload, whose list owns it; or returns NULL. */
struct job *job_add(struct workload *workload, const char *exec_id, const char *input,
		    const char *output, const char *errors, bool terminal);
void job_remove(struct job *job);
struct job *job_get(struct job *job);
void job_put(struct job *job);
DEFINE_AUTO(struct job *, job_put)

static inline bool job_is_first(const struct job *job)
{
	return !job->exec_id[0];
}

/* All of these suspend. job_launch() runs a verb of picket that leaves a stand-in behind. */
int job_launch(struct job *job, const char *const *words, struct error *error);
int job_start(struct job *job, struct error *error);
int job_kill(struct job *job, unsigned signal, bool all, struct error *error);
/* Waits while the process is being made. cAdvisor asks for the pid as soon as there is a cgroup,
 * and keeps the first answer. -ESRCH if the process is removed instead. */
int job_await_pid(struct job *job, struct error *error);
void job_wait(struct job *job);
