/* A reference: the text by which a user names an image. */
#pragma once

#include <limits.h>

#include "base/error.h"

enum reference_kind {
	REFERENCE_ID, /* of a stored image, or its first digits */
	REFERENCE_FILE, /* a layout or an archive */
	REFERENCE_ENGINE, /* in podman's store */
	REFERENCE_REGISTRY,
};

struct reference {
	enum reference_kind kind;
	char name[2 * PATH_MAX]; /* in full, so that two spellings of one image are equal */
	char source[PATH_MAX]; /* an id's digits, an absolute path, or what skopeo is given */
	char tag[NAME_MAX + 1]; /* within a file; may be empty */
	const char *form; /* as picket-unpack takes it */
};

int reference_parse(struct reference *reference, const char *text, struct error *error);
