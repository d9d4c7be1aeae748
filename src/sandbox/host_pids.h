/*
 * Finds guests among the host's processes. The sentry knows them only by their pids in its own
 * pid namespace, but they are its children, as it is the warden's, and /proc shows both numbers.
 */
#pragma once

#include "base/buffer.h"

#include <sys/types.h>

/* Notes the guests of the sandbox that `warden` runs, in `guests`. */
void host_pids_gather(pid_t warden, struct buffer *guests);

/* Returns the host's pid for one in the sentry's namespace, or 0 if it has exited. */
pid_t host_pids_find(const struct buffer *guests, pid_t inner);
