/* A snapshot on disk: a folder with a manifest and its parts.
 *
 *	manifest		the parts' checksums, and the origin: see manifest.h
 *	state.NNNNNNNN		the sentry's objects
 *	memory.NNNNNNNN		the guests' pages, which a restore maps
 *	memory.NNNNNNNN.K	more of them, shared with earlier snapshots: see parent.h
 *	files.NNNNNNNN/		the files of a disk overlay: see files.h
 *	restored.NNNNNNNN/	empty; its programs have been resumed: see oci-run/fork.h
 *
 * A checkpoint writes parts under a new number and then replaces the manifest, so an earlier
 * snapshot in the folder is whole until the new one is.
 *
 * Hashing the memory would make a restore as slow as the snapshot is large. So the manifest also
 * has a stamp of each part. While that matches, the part is the one that was hashed; a copy is
 * hashed again. */
#pragma once

#include "protocol/message.h"
#include "protocol/spec.h"
#include "snapshot/checksum.h"

#include <limits.h>

#define PART_NAME_SIZE 32
#define IMAGE_RESTORED_MARK "restored"

enum {
	IMAGE_STATE,
	IMAGE_MEMORY, /* its own; those that it shares follow */
	IMAGE_PARTS_MAX = IMAGE_MEMORY + MEMORY_FILES_MAX
};

/* Plain data, in the manifest. */
struct part_record {
	struct part_stamp {
		uint64_t size, inode;
		/* When it was modified, since a link alters the change time. Format 1 has that. */
		int64_t time;
	} stamp;
	struct checksum sum;
	uint64_t used; /* of a memory file: how many of its bytes this snapshot needs */
	uint64_t suffix; /* of the name of a shared one; otherwise 0 */
};

struct image {
	int folder;
	char path[PATH_MAX]; /* absolute */
	struct image_part {
		int fd;
		struct part_record record;
	} parts[IMAGE_PARTS_MAX];
	size_t part_count; /* of those that are open */
	int files; /* the folder, or -1 if it has none */
	size_t file_count;
	struct buffer file_list;
	uint32_t number;
	bool uncommitted;
	bool is_format1;
	char id[NAME_MAX + 1]; /* of the container that made it; empty in format 1 */
	struct buffer origin; /* see origin.h */
	struct checksum origin_seal;
	struct clocks_spec clocks;
	char hash[sizeof(struct checksum) + 1]; /* names the whole snapshot */
};

#define IMAGE_INIT                        \
	{                                 \
		.folder = -1, .files = -1 \
	}

/* Makes the folder if need be, and empty parts in it. A snapshot that is there already may be all
 * that is left of its container, so it must have the same `id`, or be `parent`. */
int image_begin(struct image *image, const char *path, const char *id, const struct image *parent,
		struct error *error);

const char *image_part_name(const struct image *image, const struct image_part *part,
			    char name[PART_NAME_SIZE]);

/* Closes all but the first `kept` parts, and removes them if the snapshot is not committed. */
void image_drop_parts(struct image *image, size_t kept);

/* Adds the draft table in the folder `sealed`, and these packs of it. */
int image_add_files(struct image *image, int sealed, struct reader packs, struct error *error);

/* With the parts and the origin filled, makes this the folder's snapshot. */
int image_commit(struct image *image, struct error *error);

/* Opens a snapshot and checks all of it. */
int image_open(struct image *image, const char *path, struct error *error);

/* Opens the manifest and the folder of files, and checks only the first: for a reader that takes
 * what is intact. */
int image_open_files(struct image *image, const char *path, struct error *error);

/* Opens and checks the manifest and the parts, but not the folder of files. */
int image_open_memory(struct image *image, const char *path, struct error *error);

/* Opens a snapshot for its files. It does without damaged memory files, and with a disk overlay
 * without a damaged state too. `damage` then says what was wrong. */
int image_salvage(struct image *image, const char *path, struct error *damage, struct error *error);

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
