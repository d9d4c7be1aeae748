/* A draft: a folder in the store in which an image is put together, or taken apart.
 *
 * It is named after what is worked on, and locked by whoever works there. So a second pull of one
 * name waits for the first, and a draft that nobody holds was left by a process that died. */
#pragma once

#include <limits.h>

#include "base/error.h"

struct draft {
	char path[PATH_MAX];
	int lock;
};

#define DRAFT_INIT         \
	{                  \
		.lock = -1 \
	}

/* Makes an empty draft. -EBUSY if another has it and `waits` is false. */
int draft_begin(struct draft *draft, const char *store, const char *name, bool waits);

/* Removes it, with all that is still in it. */
void draft_end_auto(struct draft *draft);

/* Removes those that were left. */
void drafts_sweep(const char *store);

/* Returns a descriptor that holds the lock of a folder. -ENOENT if that has gone meanwhile. */
int folder_lock(const char *path, bool waits);
