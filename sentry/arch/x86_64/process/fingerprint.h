/* What running programs have learned of the host and rely on: the processor's features, the layout
 * of its registers, and the vDSO. */
#pragma once

#include "kernel/snapshot.h"

struct fingerprint {
	size_t xstate_size; /* in the snapshot */
	int result; /* negative if this host cannot run the snapshot */
	struct error difference; /* why not */
};

/* A host that differs does not fail the load: that is left to the caller. */
void fingerprint_visit(struct snapshot *snapshot, struct fingerprint *print);
