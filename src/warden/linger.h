/* The end of a sandbox waits for TCP data that guests have written and that has yet to leave. On
 * Linux the kernel outlives the writer, and does this. */
#pragma once

#include <stdint.h>

/* Begins the wait. It lasts while the data moves, but not past `deadline`. */
void linger_begin(int64_t deadline);

/* Cuts a wait that has begun down to a moment. */
void linger_hurry(void);

/* Suspends while the sentry holds data, and returns how many bytes it is left with. */
uint64_t linger_for_sentry(void);

/* The same for the relay, once the sentry has gone. */
uint64_t linger_for_relay(void);
