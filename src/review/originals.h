/* The host's files below the overlays, and whether the host has changed one since the guest took
 * its name over. What `apply` itself has written is no change of the host's, so it keeps receipts.
 */
#pragma once

#include <limits.h>

#include "review/marks.h"
#include "review/parts.h"

struct originals {
	struct original_tree *trees;
	size_t count;
	struct hash receipts;
	struct buffer receipts_path; /* empty for a snapshot, which is never written to */
};

int originals_open(struct originals *originals, const struct review *review, struct error *error);
void originals_fini_auto(struct originals *originals);

/* For the functions of beneath.h. */
struct original {
	int root; /* borrowed; -1 if the host's folder is not at hand */
	char path[PATH_MAX];
	struct stat status;
	bool is_in_image; /* then it cannot have changed, however late the image was pulled */
};

int originals_find(const struct originals *originals, const char *path, struct original *found);

/* Whether the type, mode, size and time are those that were recorded. */
bool base_describes(const struct change_base *base, const struct stat *status);

/* For any file but a folder. */
bool originals_is_untouched(const struct originals *originals, const struct stat *status,
			    const struct change_base *base);

/* `marks` holds struct mark. */
int originals_add_receipts(const struct originals *originals, const struct buffer *marks);
