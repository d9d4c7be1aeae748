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

/* The same for one that is to be restarted: --changes is not written, and the log is left open. */
int sandbox_interrupt(const struct sandbox_host *host, const struct oci_state *state,
		      struct error *error);

/* Removes a stopped container's cgroup and state, and runs the poststop hooks. Its home stays. */
int sandbox_forget(const struct sandbox_host *host, struct oci_state *state, struct error *error);

/* All of sandbox_delete() but its checks. Any status will do. */
int sandbox_remove(const struct sandbox_host *host, struct oci_state *state, struct error *error);

/* Makes way for a request that `restarts`. Returns a descriptor that holds the home meanwhile. */
int sandbox_vacate(const struct sandbox_host *host, const struct create_request *request,
		   struct error *error);

/* Gives a state to a container of which only the home is left, if the id has such a one. */
void sandbox_revive(const struct sandbox_host *host, const char *id);
void sandbox_revive_all(const struct sandbox_host *host);

/* Sees to it that a stopped container's work is all in the file of --changes, or says why it is
 * not. `loss` is what the warden has said, if anything. */
int sandbox_hand_in(const struct oci_state *state, const struct error *loss, struct error *error);

/* Opens a snapshot, and has the settings and extras follow it. */
int sandbox_open_snapshot(struct image *image, const char *folder, struct settings *settings,
			  struct sandbox_extras *extras, struct error *error);

/* Makes sure that the stand-in is gone. Only its parent can reap it. */
int sandbox_end_stand_in(const struct oci_pid *stand_in, struct error *error);
