/*
 * A container's life: create, start, wait, delete. This is where its state, cgroup, hooks and
 * sandbox meet, for `picket` and oci-run alike.
 *
 * The state is written before each thing that it names is made, so that one delete cleans up
 * after a crash at any point.
 */
#pragma once

#include "oci/state.h"
#include "policy/settings.h"
#include "sandbox/client.h"

struct lifecycle_request {
	const char *root; /* the state folder; NULL for the default */
	const char *id;
	const struct oci_config *config;
	struct settings *settings; /* resolved; the config's annotations are applied to it */
	const char *pid_file; /* or NULL */
	bool systemd_cgroup;
	struct sandbox_io io;
	struct sandbox_extras extras;
};

/*
 * Fills `state`, which starts as OCI_STATE_INIT, and leaves it locked. After a failure nothing
 * is left on the host. Either way the caller ends with oci_state_fini.
 */
int lifecycle_create(struct oci_state *state, const struct lifecycle_request *request,
		     struct error *error);

/* Starts a created container whose state is locked, and unlocks it. */
int lifecycle_start(struct oci_state *state, struct error *error);

/* Kills what is left, removes everything and runs the poststop hooks. Any state will do. */
int lifecycle_delete(struct oci_state *state, struct error *error);

/*
 * Creates and starts. If request->io.foreground, goes on to wait, and to delete unless `keep`.
 * Returns the exit status (0 when detached), or a negative errno.
 */
int lifecycle_run(const struct lifecycle_request *request, bool keep, struct error *error);

/* How the sandbox knows a container. It lives as long as `state`. */
struct sandbox_ref lifecycle_ref(const struct oci_state *state);

int lifecycle_write_pid(const char *path, pid_t pid, struct error *error);
