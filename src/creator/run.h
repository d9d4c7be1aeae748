/* Making a run: a container's first process, or an exec.
 *
 * Both go the same way. The creator gets a connection to the warden, forks the stand-in, asks for
 * the run, and leaves the connection to the stand-in. If it dies half-way, the connection closes
 * and the warden undoes the rest. Every process that it forks is handed to the caller. */
#pragma once

#include "sandbox/sandbox.h"

struct run_pids {
	pid_t stand_in; /* in the container's cgroup and namespaces */
	pid_t warden; /* 0 when joining a sandbox */
};

/* The process then waits for sandbox_start(). `pids` is filled even after a failure, when they are
 * on their way out. */
int run_make_first(const struct sandbox_request *request, struct run_pids *pids,
		   struct error *error);

/* The process starts at once. `cgroup` is the container's, or one below it. */
int run_make_exec(const struct sandbox_ref *ref, const struct cgroup *cgroup,
		  const struct exec_request *request, pid_t *stand_in, struct error *error);

/* Does nothing for a `path` that is NULL or empty. */
int run_write_pid(const char *path, pid_t pid, struct error *error);
