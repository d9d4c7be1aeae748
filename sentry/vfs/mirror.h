/* What both overlays do to show a host file as their own. `lower_mount` holds the host's tree. */
#pragma once

#include "vfs/dentry.h"

/* Above the numbers of the lower files, which an overlay shows as they are. */
#define OVERLAY_FIRST_INO (UINT64_C(1) << 40)

/* Lower dentries that have the same key get the same inode. */
const void *mirror_key(const struct dentry *lower);

uint64_t mirror_ino(const struct mount *lower_mount, dev_t dev, uint64_t ino);

/* Gives the inode the lower file's attributes. */
void mirror_reflect(struct inode *inode, const struct mount *lower_mount,
		    const struct dentry *lower);

/* Whether a permission check would see no difference. */
bool mirror_has_same_rights(const struct inode *inode, const struct dentry *lower);

/* As the `watch` operation: the lower file's events become the inode's. */
int mirror_watch(struct inode *inode, struct dentry *lower, bool begin);
