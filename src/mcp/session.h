/* The one sandbox of a `picket mcp`, from its recipe to its end.
 *
 * It is a detached sandbox, since only such a one can be rolled back. So that it still ends with
 * this program, however that ends, a *janitor* process waits to clear it away. */
#pragma once

#include "oci-run/recipe.h"
#include "protocol/call.h"

#include <stdatomic.h>

struct session {
	struct sandbox_host host;
	struct arguments arguments;
	struct recipe recipe;
	char *default_root, *default_data_root;
	char id[NAME_MAX + 1];
	uint32_t tag; /* random; keeps our calls' names apart from those in a snapshot */
	atomic_uint call_count;
	bool is_kept; /* --detach: it outlives this program */
	bool is_prepared, has_started;
	int64_t deadline; /* as last seen, in nanoseconds since the epoch; or 0 */
	struct subprocess janitor;
	int janitor_pipe;
	struct sandbox_run run;
};

/* With the arguments parsed, works out the sandbox but does not start it. It forks, so there must
 * be no other thread yet. */
int session_prepare(struct session *session, struct error *error);

int session_start(struct session *session, struct error *error);

/* Fills `state`, or says why the sandbox takes no more calls. */
int session_check(const struct session *session, struct oci_state *state, struct error *error);

/* Replaces the sandbox by one from the snapshot, with no more time than it had left. */
int session_roll_back(struct session *session, const char *snapshot, struct error *error);

void session_name_call(struct session *session, char name[CALL_NAME_SIZE]);

/* Waits for the sandbox to be cleared away. Returns false if that failed, which has been reported.
 */
bool session_end(struct session *session);
