/* What the files of src/copy share. A source gives entries to a sink, parents first. */
#pragma once

#include "copy/copy.h"
#include "protocol/changes.h"

#include <string.h>

#define COPY_CHUNK_SIZE (256 * KIB)

enum {
	COPY_DEPTH_MAX = 256
};

/* Of a change, only the path, the two kinds of link, the mode, the owner, the time and the size
 * count. */
struct entry {
	struct change change;
	/* Gives the next bytes and where they go, leaving holes out; 0 at the end. */
	ssize_t (*read)(struct entry *entry, void *bytes, size_t capacity, uint64_t *offset);
	bool ends_in_hole; /* known at the end: the data stopped short of the size for that reason
			    */
};

struct sink {
	/* Fails only if the copy cannot go on. */
	int (*take)(struct sink *sink, struct entry *entry, struct error *error);
	/* Frees it, and after a `result` of 0 completes the copy first. */
	int (*close)(struct sink *sink, int result, struct error *error);
};

/* The first entry is called `name`; with "", a folder's own is left out. */
int tree_read(struct copy *copy, const char *name, struct sink *sink, struct error *error);
int archive_read(struct copy *copy, struct sink *sink, struct error *error);

/* The first takes over `folder`, a descriptor of the target's side. */
int tree_sink_open(struct copy *copy, int folder, struct sink **sink, struct error *error);
int archive_sink_open(struct copy *copy, struct sink **sink, struct error *error);

void copy_omit(struct copy *copy, const char *path, const char *reason);

/* For a call that has failed on one file: omits that, or fails if no other could do better. */
int copy_fail(struct copy *copy, const char *path, long result, struct error *error);

/* Makes a file call on that side, and returns its result or a negative errno. */
long place_call(const struct copy_place *place, int number,
		const struct file_argument args[static SERVANT_ARGS]);

#define CALL(place, name, ...) \
	place_call(place, SYS_##name, (struct file_argument[SERVANT_ARGS]){ __VA_ARGS__ })

long place_open(const struct copy_place *place, int folder, const char *name, int flags,
		mode_t mode);
void place_close(const struct copy_place *place, long fd);

/* Steps through what getdents64 gave. The other side may say anything, so this may give NULL. */
const char *listing_next_name(const char *listing, size_t size, size_t *at);
