/* Moving bytes between sockets, for fibers. A socket that two fibers wait on needs two descriptors.
 */
#pragma once

#include <sys/types.h>

#include "base/macro.h"

/* Returns 0 or a negative errno. */
SUSPENDS int conduit_send(int fd, const void *bytes, size_t size, int64_t deadline);

/* Returns as recv() would, but with a negative errno. */
SUSPENDS ssize_t conduit_receive(int fd, void *bytes, size_t size, int flags, int64_t deadline);

/* Copies until `from` ends, and passes the end on. Returns once `from` has hung up, having shut
 * `to` down, which ends the opposite direction too. */
SUSPENDS void conduit_run(int from, int to);

/* Has a new fiber call `run` with descriptors of its own, which it then closes. */
int conduit_start(void (*run)(int from, int to), int from, int to);

/* Waits for a connect() that is under way. Returns 0 or its error. */
SUSPENDS int conduit_await_connection(int fd, int64_t deadline);
