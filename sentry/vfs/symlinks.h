/* Finding the symbolic links of a container's tree. */
#pragma once

#include "vfs/path.h"

/* `folder` is the real path of `directory`, which holds the link `name`. */
typedef int symlink_visitor(void *context, const struct path *directory, const char *folder,
			    const char *name);

/* Visits each link below `root` until a visit fails, with every privilege. It leaves out synthetic
 * file systems, and the root file system's own folders of libraries, headers and shared data. */
int symlinks_visit(const struct path *root, symlink_visitor *visit, void *context);
