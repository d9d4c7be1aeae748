/* What an engine finds when it looks into a container's stand-in.
 *
 * Guests use none of the namespaces in config.json: the sentry has its own. But engines and hooks
 * reach for them through /proc/PID/ns of the pid that they were given, to plug in a network, to
 * copy a file or to list processes. So the stand-in enters them. */
#pragma once

#include "sandbox/sandbox.h"

/* Whether anyone will look beyond the network namespace. If not, the rest is not worth making. */
bool facade_is_whole(const struct sandbox_request *request);

/* Like cgroup_clone() with CLONE_PARENT, into the container's cgroup and pid namespace. */
pid_t facade_fork(const struct sandbox_request *request, int *entered, struct error *error);

/* In the child: makes or joins the namespaces that the warden needs to see first. */
int facade_enter(const struct sandbox_request *request, struct error *error);

/* In the child of a whole facade, once the sentry has made the mount points: takes the container's
 * host files as its root, and its command as its title. It must not be left on the host's root,
 * which `podman cp` would take for the container's. */
int facade_finish(const struct sandbox_request *request, struct error *error);
