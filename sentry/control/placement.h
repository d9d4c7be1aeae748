/* Which cgroup a process is in on the host.
 *
 * A new guest is born in the sentry's cgroup. At first that is the first container's, so only a
 * process of another container must be moved, which is slow. In a pod the sentry has a cgroup of
 * its own, and every new guest is moved.
 *
 * The warden lends each cgroup as an open cgroup.procs for each hierarchy. A pid that is written
 * there is one of the sentry's pid namespace, so no other process can be moved. */
#pragma once

#include "base/channel.h"
#include "base/error.h"

/* The first `count` descriptors are of the sentry's new cgroup. Takes the rest, which are of the
 * first container's. */
int placement_leave_first(struct channel_fds *passed, size_t count, struct error *error);

/* Moves a new guest to the cgroup of `fds`, or with none to the first container's. */
int placement_move_guest(pid_t host_pid, const int *fds, size_t count, struct error *error);
