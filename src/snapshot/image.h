/* A snapshot on disk: a folder with a manifest and two parts.
 *
 *	manifest	"picket-snapshot 2", its own checksum, those of the parts, and the origin
 *	state.NNNNNNNN	the sentry's objects
 *	memory.NNNNNNNN	the guests' pages, which a restore maps
 *
 * That of a disk overlay is of format 3. It also has the folder files.NNNNNNNN, and a list of what
 *is in that before the origin: see files.h.
 *
 * A checkpoint writes parts under a new number and then replaces the manifest, so an earlier
 * snapshot in the folder is whole until the new one is.
 *
 * Hashing the memory would make a restore as slow as the snapshot is large. So the manifest also
 * has each part's inode number and change time, which no write can leave as they were. While those
 * match, the part is the one that was hashed; a copy is hashed again. */
#pragma once

#include "protocol/message.h"
#include "protocol/spec.h"
#include "snapshot/checksum.h"

enum image_part {
	IMAGE_STATE,
	IMAGE_MEMORY,
	IMAGE_PART_COUNT
};

struct image {
	int folder;
	int parts[IMAGE_PART_COUNT];
	int files; /* the folder, or -1 if it has none */
	size_t file_count;
	struct buffer file_list;
	uint32_t number;
	bool uncommitted;
	struct buffer origin; /* see origin.h */
	struct checksum origin_seal;
	struct clocks_spec clocks;
	char hash[sizeof(struct checksum) + 1]; /* names the whole snapshot */
};

#define IMAGE_INIT                                             \
	{                                                      \
		.folder = -1, .parts = { -1, -1 }, .files = -1 \
	}

/* Makes the folder if need be, and empty parts in it. */
int image_begin(struct image *image, const char *path, struct error *error);

/* Adds the draft table in the folder `sealed`, and these packs of it. */
int image_add_files(struct image *image, int sealed, struct reader packs, struct error *error);

/* With the parts and the origin filled, makes this the folder's snapshot. */
int image_commit(struct image *image, struct error *error);

/* Opens a snapshot and checks all of it. */
int image_open(struct image *image, const char *path, struct error *error);

/* Opens the manifest and the folder of files, and checks only the first: for a reader that takes
 * what is intact. */
int image_open_files(struct image *image, const char *path, struct error *error);

/* Adds copies of the parts' descriptors to a message. */
int image_pass(const struct image *image, struct message *message);

/* Whether this user made it on this host, so that the host paths in its origin can be believed. */
bool image_is_own(const struct image *image);

/* Removes the parts of a snapshot that was begun and not committed. */
void image_fini(struct image *image);

static inline void image_fini_auto(struct image *image)
{
	image_fini(image);
}
