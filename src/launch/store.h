/* Stores: the host tmpfs mounts that hold the sentry's larger files in memory.
 *
 * The sentry counts what it writes, but cannot refuse a guest's write through a mapping. So a file
 * system that has a size gets a store of that size, and the host refuses. The others share one. */
#pragma once

#include "launch/request.h"

/* Mounts those of a container. The working directory must be the sentry's root. */
int stores_attach(const struct sandbox_request *request, unsigned slot, struct error *error);
