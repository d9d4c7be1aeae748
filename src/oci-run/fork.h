/* --fork: programs that are resumed twice go on from the same random state, and so make the same
 * keys. So the first restore of a snapshot that holds programs leaves a mark, and a later one needs
 * the user's consent.
 *
 * A mark is an empty folder, whose making only one of two callers can win. One is in the data root,
 * by the snapshot's hash: it covers copies, and snapshots that cannot be written to. Another is in
 * the snapshot, if that is the user's own: it covers other data roots. */
#pragma once

#include "oci-run/recipe.h"

enum {
	FORK_MARK_IN_DATA_ROOT,
	FORK_MARK_IN_SNAPSHOT,
	FORK_MARK_COUNT
};

struct fork_guard {
	const struct sandbox_host *host;
	const struct recipe *recipe;
	const char *id;
	bool consents;
	struct fork_mark {
		char *path;
		bool is_ours;
	} marks[FORK_MARK_COUNT];
};

/* With the first four fields set, refuses what it can before a sandbox is made. */
int fork_guard_prepare(struct fork_guard *guard, struct error *error);

/* Starts the restored sandbox, unless that is a fork without consent. A failure leaves no mark. */
int fork_guard_start(void *guard, struct error *error);

void fork_guard_fini_auto(struct fork_guard *guard);
