/* What an open file holds of contents that are generated whole: a directory's entries, or the text
 * of a synthetic file. It counts against the sandbox's budget. */
#pragma once

#include "base/buffer.h"

struct file;
struct snapshot;

/* All zeroes is a picture that has not been taken. */
struct picture {
	struct buffer bytes;
	bool taken;
};

/* Replaces the picture with `bytes`, which it leaves empty. Gives -ENOMEM if they have failed. */
int picture_keep(struct picture *picture, struct buffer *bytes);
void picture_fini(struct picture *picture);
void picture_snapshot(struct snapshot *snapshot, struct picture *picture);

/* The `seek` of such a file. */
int64_t picture_seek(struct file *file, int64_t offset, int whence);
