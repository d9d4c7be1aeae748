/* The names of users and groups, as a container's own /etc has them now. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct mount_table;

/* Reads USER[:GROUP], each a name or a number, and packs the two ids. Without a group it is the
 * user's own, or 0 for a number that has no entry, and `in_image` adds the groups that list the
 * user. */
int users_resolve(struct mount_table *mounts, const char *text, bool in_image, struct buffer *ids,
		  struct error *error);

/* Append the replies to MESSAGE_ACCOUNT and MESSAGE_GROUP_NAME. */
int users_describe(struct mount_table *mounts, const char *text, struct buffer *reply,
		   struct error *error);
void users_name_group(struct mount_table *mounts, uint32_t gid, struct buffer *reply);
