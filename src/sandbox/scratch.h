/* A sandbox that is made from a snapshot and never started: to learn whether the snapshot can be
 * restored, or to read its files. It has a state folder of its own, so nobody else sees it; it has
 * no network, no log and no hook; and it dies with the caller. */
#pragma once

#include "sandbox/sandbox.h"

#include <limits.h>

#define SCRATCH_ID "scratch"

/* All zeroes is one that has not been made. */
struct scratch {
	char *data_root;
	struct sandbox_host host;
	char folder[PATH_MAX];
	struct sandbox_run run;
	struct strv other_folders; /* that were made for it */
};

/* Restores a snapshot that has just been filled, and ends the result. It works in `folder`, which
 * for a disk overlay is best on the snapshot's own file system. */
int scratch_try_restore(const struct sandbox_host *host, const struct image *image,
			const char *folder, struct error *error);

/* Makes one that has only the files. `host` is warned of each that is left out. If the host's own
 * folders beneath them are gone, or the snapshot is another's, empty ones take their place. */
int scratch_load_files(struct scratch *scratch, const struct sandbox_host *host,
		       const struct image *image, struct error *error);

void scratch_fini(struct scratch *scratch);

static inline void scratch_fini_auto(struct scratch *scratch)
{
	scratch_fini(scratch);
}
