/* Serves the warden's requests, each on a fiber of its own. The sentry exits when the channel
 * closes. */
#pragma once

/* Returns 0 or a negative errno. */
int requests_start(void);
