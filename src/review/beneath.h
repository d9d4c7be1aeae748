/* Reaching a host file by a path that a guest chose. The kernel keeps the walk beneath the folder
 * `root`, and follows no link on the way or at the end. "" is the folder itself. */
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/strv.h"

/* Each returns a descriptor or a negative errno. */
int beneath_open(int root, const char *path, int flags);
int beneath_open_parent(int root, const char *path);

/* Leaves the mode 0 where there is nothing, or a link is in the way. */
int beneath_stat(int root, const char *path, struct stat *status);

int beneath_read_link(int root, const char *path, char target[PATH_MAX]);

/* Adds the path of all that is below a folder, parents first. */
int beneath_list(int root, const char *path, struct strv *paths);
