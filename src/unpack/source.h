/* Where an image is read from: a folder, or a tar archive that is read in place. */
#pragma once

#include <archive.h>

#include "base/list.h"
#include "unpack/blob.h"

struct image_source {
	int fd;
	bool is_folder;
	struct list members; /* of an archive, the latest first */
};

/* Lists an archive. One that is compressed or is a pipe is first expanded into `spool`, up to
 * `limit` bytes. */
int image_source_index(struct image_source *source, int spool, uint64_t limit, struct error *error);

int image_source_find(const struct image_source *source, const char *name, struct blob_range *blob,
		      struct error *error);

DEFINE_AUTO(struct archive *, archive_read_free)

/* Each makes a reader that is yet to be opened, or gives NULL. The first has one entry, with the
 * input as it was before it was compressed; or none, if that is empty. */
struct archive *expander_new(void);
struct archive *tar_reader_new(void);

/* Returns 1, 0 at the end, or a negative errno. */
int tar_reader_next(struct archive *reader, struct archive_entry **entry, struct error *error);

/* Puts a reader's last failure into words. */
int tar_reader_failure(struct archive *reader, struct error *error);
