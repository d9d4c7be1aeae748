/* The files of a snapshot of a disk overlay: a folder with a sealed table and the packs that it
 * uses. They are hard links to the sandbox's own, or copies where the host cannot link. So each
 * snapshot is whole by itself, and shares all it can with the others.
 *
 * The manifest has a *list*: the table's checksum, and a stamp for each file. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Fills the empty `folder` with the draft table in `sealed` and with these packs, 64 bits each. */
int files_save(int folder, int sealed, struct reader packs, struct buffer *list,
	       struct error *error);

/* Reads the files only if one is not as its stamp says. Stores how many there are. */
int files_check(int folder, struct reader list, size_t *count, struct error *error);

/* Gives a work folder that has no store yet the `count` files of a snapshot. */
int files_restore(int folder, size_t count, int work_folder, bool syncs, struct error *error);

/* Removes such a folder, which is `name` in `parent`. */
void files_remove(int parent, const char *name);
