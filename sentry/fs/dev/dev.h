/* The character devices that a guest can open, and the nodes of a fresh /dev. */
#pragma once

struct file;
struct mount_table;
struct task;

/* See upcalls.open_device. */
int dev_open(struct file *file, struct task *task);

/* Makes the nodes and links that the OCI specification promises, in whatever is mounted at /dev.
 * Leaves names that exist alone. */
int dev_populate(struct mount_table *mounts);
