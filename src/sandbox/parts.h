/* What the files of src/sandbox and picket-creator share, and no front needs. */
#pragma once

#include "sandbox/sandbox.h"

void sandbox_warn(const struct sandbox_host *host, const char *format, ...) PRINTF(2, 3);

/* oci_state_open() with the lock, for an operation that changes the container. */
int sandbox_lock(const struct sandbox_host *host, const char *id, struct oci_state *state,
		 struct error *error);

/* How the sandbox knows a container. It lives as long as `state`. */
struct sandbox_ref sandbox_ref_of(const struct sandbox_host *host, const struct oci_state *state);

/* Kills what is left of the container, and of its sandbox if no other container needs that. */
int sandbox_stop(const struct sandbox_host *host, const struct oci_state *state,
		 struct error *error);

/* Stops it, removes its cgroup and state, and runs the poststop hooks. Any status will do. */
int sandbox_remove(const struct sandbox_host *host, struct oci_state *state, struct error *error);

/* Makes sure that the stand-in is gone. Only its parent can reap it. */
int sandbox_end_stand_in(const struct oci_pid *stand_in, struct error *error);
