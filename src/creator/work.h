/* The creator's part in keeping work: choosing the overlay, and giving one on disk its folders. */
#pragma once

#include "oci/state.h"
#include "sandbox/creation.h"

/* Settles --overlay auto, and makes paths absolute that a later start or `delete` will need. */
int work_settle(struct creation *creation, bool joins, struct error *error);

/* Makes the home and the work folder, or takes those that a restart has. With a disk overlay, it
 * stores a descriptor that holds the home. */
int work_prepare(const struct oci_state *state, struct creation *creation, int *held,
		 struct error *error);

/* The container is made, and no guest has run yet. From now on the home leads to it. */
int work_commit(struct oci_state *state, const struct sandbox_request *request,
		struct error *error);

/* The container has come to nothing. A home that it found stays as it was. */
void work_abandon(struct oci_state *state, const struct creation *creation);
