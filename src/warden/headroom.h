/* Room for an exec at the pids limit, where a user most needs one.
 *
 * A new process is forked inside the container's cgroup, so the limit on the host is raised for
 * that moment. Guests gain nothing by it: the sentry holds them to the limit by its own count. */
#pragma once

#include "base/auto.h"
#include "warden/run.h"

struct headroom;

/* Returns NULL if the container has no limit. Put it when the process has been made. */
struct headroom *headroom_get(const struct run *container);
void headroom_put(struct headroom *headroom);
DEFINE_AUTO(struct headroom *, headroom_put)
