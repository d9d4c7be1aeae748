/* A new container's cgroup, and the limits that its settings and the defaults add to its config. */
#pragma once

#include "oci/state.h"
#include "sandbox/creation.h"

/* Makes the cgroup, which is in the saved state before it exists, and leaves the limits that hold
 * in the config. A limit that was asked for is enforced or fails; a default gives way. */
int limits_impose(struct oci_state *state, struct creation *creation, struct error *error);
