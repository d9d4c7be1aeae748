/* sysfs and the cgroup view: the few files by which runtimes size themselves. Both describe the
 * container of whoever reads them, and neither can be written. */
#pragma once

struct dentry;

/* Both store the root of a new file system, for mount_attach(). The cgroup view has the layout of
 * version 2 whatever the host uses, with the container as its root. */
int sysfs_new(struct dentry **root);
int cgroupfs_new(struct dentry **root);
