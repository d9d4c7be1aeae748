/* A container's root file system, which containerd describes and the shim mounts at BUNDLE/rootfs.
 */
#pragma once

#include "base/error.h"
#include "shim/message.h"

/* Makes all the mounts, in order, or none. */
SUSPENDS int rootfs_mount(const char *bundle, Wire__Mount *const *mounts, size_t count,
			  struct error *error);

/* Harmless where nothing is mounted. */
void rootfs_unmount(const char *bundle);
