/* The stream in which the sentry reports what an overlay holds.
 *
 * It is a run of records, each a 32-bit length and that many bytes, parents before their children.
 * A record with `size` is followed by that many bytes of contents. The last is CHANGE_END, so a
 * stream that was cut short is never taken for a whole one. It is not stored anywhere. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define CHANGE_PATH_MAX (64 * KIB)
#define CHANGE_RECORD_MAX (4 * MIB)

enum change_kind {
	CHANGE_END,
	CHANGE_ADDED,
	CHANGE_MODIFIED,
	CHANGE_DELETED,
	CHANGE_OMITTED, /* a file whose holes, filled in, would take more room than the overlay has
			 */
};

struct change {
	enum change_kind kind;
	const char *path; /* from the container's root: not empty, with no leading slash or dots */
	const char *target; /* of a symbolic link, or "" */
	const char *same_as; /* an earlier path of which this is a hard link, or "" */
	uint32_t mode, uid, gid;
	uint64_t rdev;
	int64_t mtime;
	uint32_t mtime_ns;
	uint64_t size;
	struct reader xattrs; /* a string and a blob for each */
};

void change_pack(struct buffer *out, const struct change *change);

/* Takes apart a record that nobody trusts, without its length. The result points into it. */
bool change_unpack(struct reader record, struct change *change);

/* Reads the next record from a blocking descriptor into `storage`. */
int change_read(int fd, struct buffer *storage, struct change *change, struct error *error);

/* Reads exactly `size` bytes, of contents. */
int change_read_bytes(int fd, void *bytes, size_t size, struct error *error);
