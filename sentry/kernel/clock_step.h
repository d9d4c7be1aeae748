/* Steps of the host's wall clocks: someone has set the time, or the machine has been suspended.
 * The loop's deadlines are monotonic, so whatever waits for a wall clock must then work its
 * deadline out again. */
#pragma once

#include "base/waitq.h"

/* Woken after each step. */
extern struct waitq clock_stepped;

/* Call it before the sentry is confined. Returns 0 or a negative errno. */
int clock_steps_watch(void);
