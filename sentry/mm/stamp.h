/* Whether a mapped file is still what it was at a checkpoint.
 *
 * Its contents decide, since times change by themselves and can be set back. But reading a file
 * takes time, so one whose inode number and change time are as they were is not read again. */
#pragma once

#include "kernel/snapshot.h"
#include "vfs/path.h"

/* Saves a stamp of the file, or loads one and fails if the file differs. One that is `written`
 * through its mapping is expected to change. */
void snapshot_stamp(struct snapshot *snapshot, const struct path *path, bool written);

/* Fails a save or a load with the file's name. */
void snapshot_fail_mapping(struct snapshot *snapshot, const struct path *path, const char *cause);
