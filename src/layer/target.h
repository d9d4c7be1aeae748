/* The file of --changes. The warden writes it at the sandbox's end, and `delete` if that never
 * came.
 *
 * The layer goes to a draft, which then takes the file's place, so the last good layer is never
 * lost to a bad one. A pipe or a device is written as it is. */
#pragma once

#include "base/error.h"

/* In a container's home, or else its state folder: its layer has been written. It holds what the
 * layer lacks, if anything. */
#define TARGET_WRITTEN "changes-written"

struct layer_target {
	char *path; /* with no link in it */
	int folder; /* holds the claim on the name; or -1 */
	int file; /* what is being written, or -1 */
	int words; /* where picket-layer is to say what it leaves out, or why it fails */
	bool in_place;
};

#define LAYER_TARGET_INIT                             \
	{                                             \
		.folder = -1, .file = -1, .words = -1 \
	}

/* Makes sure that the file can be written, and keeps other sandboxes from it. It changes nothing.
 */
int target_claim(struct layer_target *target, const char *path, struct error *error);

/* Opens `file` and `words`. */
int target_begin(struct layer_target *target, struct error *error);

/* Takes picket-layer's exit status. A layer that lacks something is kept, and is an error too.
 * TARGET_WRITTEN goes in `marker_folder`. */
int target_finish(struct layer_target *target, int status, const char *marker_folder,
		  struct error *error);

void target_fini(struct layer_target *target);

static inline void target_fini_auto(struct layer_target *target)
{
	target_fini(target);
}
