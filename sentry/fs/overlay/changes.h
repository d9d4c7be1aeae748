/* What the guests have changed in a container's overlays. */
#pragma once

#include <stdbool.h>

#include "base/macro.h"

struct mount_table;

/* Writes the stream of protocol/changes.h to `fd`, a pipe that does not block, for each overlay
 * that has a shared quota. Suspends the calling fiber. The names are those of one moment; a file
 * that is written meanwhile may show some of the new contents. */
SUSPENDS int overlay_write_changes(struct mount_table *table, int fd, bool contents);
