/* The names of users and groups, as a container's own /etc has them now. */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct mount_table;

/* Reads USER[:GROUP], each a name or a number. Without a group it is the user's own. */
int users_resolve(struct mount_table *mounts, const char *text, uint32_t *uid, uint32_t *gid,
		  struct error *error);
