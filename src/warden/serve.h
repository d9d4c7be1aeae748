/* The warden's control socket. Each connection has a fiber, which answers one request at a time.
 * A connection that makes a run stays with it, and is then the stand-in's. */
#pragma once

#include "base/error.h"

/* Takes both descriptors. Returns 0 or a negative errno. */
int serve_start(int listener, int first_connection);

/* Fails the callers that are waiting for the sandbox to be made or destroyed, with these words. */
void serve_report_failure(const struct error *error);

/* Whether any container has yet to end, counting those that a caller has begun to make. */
bool serve_is_needed(void);
