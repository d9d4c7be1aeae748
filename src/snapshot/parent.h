/* A container's parent snapshot: the last that it has made, or else the one that it came from. Its
 * next checkpoint shares the memory files of that one, by hard link, and adds what has changed.
 *
 * The container's state folder only remembers where the parent was. If it has since been moved,
 * deleted, replaced or damaged, the checkpoint writes everything. */
#pragma once

#include "snapshot/image.h"

/* A failure costs only space, so none is reported. */
void parent_remember(const char *state_folder, const struct image *image);

/* Opens its memory files, or leaves `parent` with no parts and no hash. Call it before
 * image_begin(), which may lock the same folder. */
void parent_open(struct image *parent, const char *state_folder);

/* Adds to a snapshot that has been begun those of the parent's files that are worth sharing. */
void parent_offer(const struct image *parent, struct image *image);

/* Keeps those that the sentry has used, in its order. Returns 0 or -EBADMSG. */
int parent_settle(struct image *image, const struct memory_use uses[MEMORY_FILES_MAX]);
