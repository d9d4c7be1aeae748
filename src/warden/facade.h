/* What an engine finds when it looks into a container's stand-in.
 *
 * Guests use none of the namespaces in config.json: the sentry has its own. But engines and hooks
 * reach for them through /proc/PID/ns of the pid that they were given, to plug in a network, to
 * copy a file or to list processes. So the stand-in enters them. */
#pragma once

#include "warden/client.h"

/* Like fork(), into the container's cgroup and pid namespace. */
pid_t facade_fork(const struct sandbox_request *request, struct error *error);

/* In the child: makes or joins the other namespaces. */
int facade_enter(const struct sandbox_request *request, struct error *error);

/* In the child: shows the container's files and command, as far as it can. Nothing relies on it. */
void facade_dress(const struct sandbox_request *request);
