/* The character devices that a guest can open, and the nodes of a fresh /dev. */
#pragma once

struct mount_table;

/* Teaches open() about devices and FIFOs. Call it once. */
void dev_init(void);

/* Makes the nodes and links that the OCI specification promises, in whatever is mounted at /dev.
 * Leaves names that exist alone. */
int dev_populate(struct mount_table *mounts);
