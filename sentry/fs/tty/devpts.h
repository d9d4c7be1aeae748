/* devpts: the file system that numbers pseudo-terminals and gives their slave ends a name. Each
 * mount is an instance of its own. /dev/ptmx opens in the instance that is mounted at pts beside
 * it. */
#pragma once

struct dentry;
struct file;
struct task;
struct tty;

/* Stores the root of a new instance, for mount_attach(). `data`, which may be NULL, holds mount
 * options such as "gid=5,mode=620,ptmxmode=666". */
int devpts_new(const char *data, struct dentry **root);

/* Openers for the device numbers of /dev/ptmx and of /dev/pts/N. */
int devpts_open_master(struct file *file, struct task *task);
int devpts_open_slave(struct file *file, struct task *task);
