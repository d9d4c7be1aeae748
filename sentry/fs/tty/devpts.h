/* devpts: the file system that numbers pseudo-terminals and gives their slave ends a name. Each
 * mount is an instance of its own. /dev/ptmx opens in the instance that is mounted at pts beside
 * it. */
#pragma once

#include <sys/types.h>

#include "base/macro.h"

struct dentry;
struct file;
struct path;
struct task;
struct tty;

/* Stores the root of a new instance, for mount_attach(). `data`, which may be NULL, holds mount
 * options such as "gid=5,mode=620,ptmxmode=666". */
int devpts_new(const char *data, struct dentry **root);

/* Openers for the device numbers of /dev/ptmx and of /dev/pts/N. */
int devpts_open_master(struct file *file, struct task *task);
int devpts_open_slave(struct file *file, struct task *task);

/* Opens the terminal's slave with no check of permissions. `task` may be NULL. */
SUSPENDS int devpts_open_peer(struct tty *tty, struct task *task, unsigned flags,
			      struct file **opened);

/* Makes a terminal in the instance at `root`, with `master` as its master. -ENODEV if there is no
 * instance there. The mount's options override the owner. */
int devpts_add(const struct path *root, uid_t uid, gid_t gid, struct file *master);

/* Gives a terminal the first free number from its `index` on, in the instance that it names. */
int devpts_number(struct tty *tty);

/* Stores the path of the slave's node. */
int devpts_find_slave(const struct tty *tty, struct path *found);

/* Frees the terminal's number and name. Harmless if that has been done. */
void devpts_remove(struct tty *tty);
