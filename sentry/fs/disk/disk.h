/* The disk overlay: a view of a host tree whose changes go to a store (store/record.h), and so
 * outlive the sentry. The overlays of a sandbox share one store. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct dentry;

/* Takes the two folders of the store, opened for reading. `limit` is --disk, or 0 for half of what
 * the host has free; `memory` is what the sentry lives on. Unless a snapshot's processes are about
 * to be `restored`, it deletes the files that were open and had no name. */
int disk_open(int top, int sealed, uint64_t limit, uint64_t memory, bool restored,
	      struct error *error);

/* As overlay_new(). The store knows the overlay by `place`, the path at which it is mounted. */
int disk_overlay_new(struct dentry *lower, const char *place, struct dentry **root);

/* Takes up a table that has been sealed from outside, if there is one, and frees the blobs that it
 * replaces. No guest may run from before the sealing begins until this has succeeded. */
int disk_adopt_sealed(struct error *error);
