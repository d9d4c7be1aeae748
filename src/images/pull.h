/* Bringing an image into the store. skopeo fetches it, and picket-unpack does all the reading. */
#pragma once

#include "images/catalog.h"
#include "images/reference.h"

enum pull_stage {
	PULL_WAITING, /* for another pull of the same name */
	PULL_FETCHING,
	PULL_UNPACKING,
};

struct pull_options {
	bool refresh; /* ask a registry again, though the name is stored */
	uint64_t disk; /* the sandbox's --disk, which bounds the image; or 0 */
	/* Is called several times a second, or is NULL. The amounts are bytes, and `total` is 0
	 * where it is not known. A negative errno ends the pull with that result. */
	int (*progress)(void *context, enum pull_stage stage, uint64_t done, uint64_t total);
	void *context;
};

/* Finds the stored image that a reference names, as it was when last pulled. ERROR_NOT_FOUND if
 * there is none. */
int pull_find(const char *store, const struct reference *reference, struct stored_image *image,
	      struct error *error);

/* The same, but it first pulls one that is missing or whose source has changed. A failure, or the
 * caller's death, leaves the store as it was. */
int pull_get(const char *data_root, const struct reference *reference,
	     const struct pull_options *options, struct stored_image *image, struct error *error);
