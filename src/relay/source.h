/*
 * Notices that a secret's file has changed, and opens it for the broker. It reads nothing.
 *
 * Guests may be able to write somewhere along the path, and the warden can open more than they may
 * ever send. So the path must lead where it did at first. If it ended in a link then, as in
 * Kubernetes' volumes, it may also lead to anything below that link's folder.
 */
#pragma once

#include <sys/stat.h>

#include "base/error.h"

/* All zeroes is a source that never changes. */
struct source {
	char *target; /* where the path led at first */
	char *folder; /* of the link, or NULL */
	struct stat seen; /* zeroes until the file has been opened at a time when it was still */
	bool has_failed; /* for the caller, who reports a failure once */
};

/* `path` may be NULL. Only a regular file is followed. */
void source_init(struct source *source, const char *path);
void source_fini(struct source *source);

/* Stores a descriptor in `file` if the file may have changed since the last call. One that is
 * missing or empty is taken to be in the middle of a change. */
int source_open_changed(struct source *source, const char *path, int *file, struct error *error);
