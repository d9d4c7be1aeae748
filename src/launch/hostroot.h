/* The root that oci-run uses when it is given none: the host's system folders, in an otherwise
 * empty tree. */
#pragma once

#include "base/strv.h"

/* Applications keep their settings and keys beside their programs, so this is shown on request. */
#define HOSTROOT_APPLICATIONS "/opt"

/* The host folders that are mounted, where they exist. Ends with NULL. */
extern const char *const hostroot_folders[];

/* Well-known private files within them. The sentry hides every file that the host's other users
 * cannot read; these are masked as well, in case it is taken over. Ends with NULL. */
extern const char *const hostroot_private[];

/* Adds the home folders, without symlinks, of the caller and of the user who became it through
 * sudo or the like. Call it outside the sandbox's user namespace. Returns 0 or -ENOMEM. */
int hostroot_list_homes(struct strv *homes);

/* Makes the tree at `path`, ready for the folders to be mounted. Returns 0 or a negative errno. */
int hostroot_make(const char *path);
