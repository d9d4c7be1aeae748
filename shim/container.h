/* The containers that this shim serves, and their processes.
 *
 * A run is a process that containerd started in a container: the first, or an exec. Requests are
 * served side by side, each in a fiber, and hold references to what they work on; what has been
 * deleted is off the lists but stays valid until the last reference goes.
 *
 * An error's kind is chosen for what containerd makes of it. It takes ERROR_NOT_FOUND to mean that
 * the process is gone. */
#pragma once

#include "base/timer.h"
#include "base/waitq.h"
#include "oci/cgroup.h"
#include "shim/message.h"
#include "shim/runtime.h"
#include "shim/streams.h"

struct shim_run {
	unsigned references;
	struct list link; /* in container->runs */
	struct shim_container *container; /* a reference */
	char *exec_id; /* "" for the first process */
	struct buffer spec; /* an exec's process.json */
	struct streams streams;
	Wire__Phase phase;
	bool starting; /* its exit must wait to be announced after its start */
	struct subprocess stand_in; /* its pid is 0 until there is one */
	bool exited;
	int status; /* as a shell gives it */
	int64_t exit_time; /* nanoseconds since the epoch */
	struct waitq changed;
};

struct shim_container {
	unsigned references;
	struct list link;
	const char *namespace;
	char *id, *bundle;
	char *policy; /* a policy file, or NULL for the default */
	struct list runs; /* the first process comes first */
	char *checkpoint; /* to be restored in place of a start, or NULL */
	bool mounted;

	struct cgroup cgroup;
	struct watch oom_watch;
	struct timer oom_timer;
	uint64_t oom_kills; /* that have been announced */
};

/* Suspends. Returns the first process's pid, which is 0 for one that is yet to be restored. */
pid_t shim_container_create(const char *namespace, const Wire__Create *request,
			    struct error *error);

/* Removes the container, whose first process this is. Suspends. */
int shim_container_delete(struct shim_run *first, struct error *error);

bool shim_containers_remain(void);
struct shim_container *shim_container_get(struct shim_container *container);
void shim_container_put(struct shim_container *container);

/* For once the container has been made: finds its cgroup, and starts watching that. */
void shim_container_observe(struct shim_container *container);
/* Announces any OOM kill that has not been. */
void shim_container_check_oom(struct shim_container *container);

/* Gives a new reference. */
int shim_run_find(const char *id, const char *exec_id, struct shim_run **run, struct error *error);

/* Adds a run to the container, whose list owns it; or returns NULL. */
struct shim_run *shim_run_add(struct shim_container *container, const char *exec_id,
			      const char *input, const char *output, const char *errors,
			      bool terminal);
void shim_run_remove(struct shim_run *run);
struct shim_run *shim_run_get(struct shim_run *run);
void shim_run_put(struct shim_run *run);
DEFINE_AUTO(struct shim_run *, shim_run_put)

static inline bool shim_run_is_first(const struct shim_run *run)
{
	return !run->exec_id[0];
}

/* All of these suspend. shim_run_launch() makes the process, and leaves a first one to be started.
 */
int shim_run_launch(struct shim_run *run, struct error *error);
int shim_run_start(struct shim_run *run, struct error *error);
int shim_run_kill(struct shim_run *run, unsigned signal, bool all, struct error *error);
/* Waits while the process is being made. cAdvisor asks for the pid as soon as there is a cgroup,
 * and keeps the first answer. ERROR_NOT_FOUND if the process is removed instead. */
int shim_run_await_pid(struct shim_run *run, struct error *error);
void shim_run_wait(struct shim_run *run);
