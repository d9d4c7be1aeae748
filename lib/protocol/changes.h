/* The stream in which the sentry, or picket-layer, reports what an overlay holds.
 *
 * It is a run of records, each a 32-bit length and that many bytes, parents before their children.
 * A record with `size` is followed by its contents, without the holes. The last is CHANGE_END, so a
 * stream that was cut short is never taken for a whole one. It is not stored anywhere. */
#pragma once

#include <sys/types.h>
#include <time.h>

#include "base/buffer.h"
#include "base/error.h"

#define CHANGE_PATH_MAX (64 * KIB)
#define CHANGE_RECORD_MAX (4 * MIB)

enum change_kind {
	CHANGE_END,
	CHANGE_ADDED,
	CHANGE_MODIFIED,
	CHANGE_DELETED,
	/* What could not be reported. `target` says why, and `path` is empty if that is not known.
	 */
	CHANGE_OMITTED,
};

/* What the host had at a change's path, to tell the guest's work from the host's later edits. */
struct change_base {
	/* If so, the next three are as of `since`. If not, they are as of now, or unknown. */
	uint32_t is_recorded;
	uint32_t mode; /* 0 for nothing */
	uint64_t size;
	struct timespec mtime;
	struct timespec since; /* when the guest took the name over; 0 if that is not known */
};

/* A part of a file that is not a hole. */
struct change_extent {
	uint64_t offset, size;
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
	struct change_base base;
	struct reader extents; /* of a sparse file, in order; none if all of it follows */
};

void change_pack(struct buffer *out, const struct change *change);

/* Takes apart a record that nobody trusts, without its length. The result points into it. */
bool change_unpack(struct reader record, struct change *change);

/* Reads the next record from a blocking descriptor into `storage`. */
int change_read(int fd, struct buffer *storage, struct change *change, struct error *error);

/* The contents that follow a record. They must be read or skipped before the next. */
struct change_data {
	int stream;
	struct change_extent rest; /* of the current extent */
	struct reader extents;
};

struct change_data change_data_of(int stream, const struct change *change);

/* Reads the next bytes, and stores where in the file they go. Returns how many; 0 at the end. */
ssize_t change_data_read(struct change_data *data, void *bytes, size_t capacity, uint64_t *offset,
			 struct error *error);
int change_data_skip(struct change_data *data, struct error *error);
