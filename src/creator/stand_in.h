/* The stand-in: the host process that an engine takes for the container, or for an exec.
 *
 * It is the caller's own child, since an engine learns an exit status by reaping. It sits in the
 * container's cgroup and namespaces, passes signals on, and exits with the guest's status. It holds
 * the run's connection to the warden, so its death kills the run. */
#pragma once

#include "base/error.h"
#include "sandbox/sandbox.h"

struct stand_in_request {
	const char *id;
	const struct cgroup *cgroup;
	const struct sandbox_request *container; /* NULL for an exec */
	const struct sandbox_io *io;
	int connection;
	int terminal; /* the host's, whose size it reports; or -1 */
};

struct stand_in {
	pid_t pid;
	int leash; /* until it is let go, it reads nothing from the connection */
	bool reports_again;
};

/* Returns when the stand-in is in its namespaces. */
int stand_in_start(struct stand_in *stand_in, const struct stand_in_request *request,
		   struct error *error);

/* Lets it take over the connection. */
int stand_in_release(struct stand_in *stand_in, struct error *error);

/* Kills one that was started, after any failure. The caller of the creator reaps it. */
void stand_in_abandon(struct stand_in *stand_in);
