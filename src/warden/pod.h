/* The cgroups of a sandbox that has more than one container.
 *
 * When a second container joins, the sentry leaves the first one's cgroup for its own. The host
 * then charges no container for the files and buffers that the sentry holds. So the sentry reports
 * how much each has caused, and the warden takes that off the container's memory limit. */
#pragma once

#include "warden/run.h"

/* Call it when a container has been added or its limits have changed, and before the sentry hears
 * of it. Suspends. */
int pod_balance(struct error *error);

/* The same after a container has ended, from the loop. */
void pod_balance_soon(void);

/* Takes the sentry's report. False if it makes no sense. */
bool pod_note_held(uint32_t container, uint64_t bytes);
