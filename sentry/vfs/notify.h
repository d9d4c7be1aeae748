/* Tells inotify what happens to files. Masks are IN_* bits. Nothing here suspends, and it costs
 * one test while nothing is watched. */
#pragma once

#include <stdint.h>

struct dentry;
struct file;
struct inode;
struct task;

/* Something happened to the file itself: its own watchers and its directory's hear of it. */
void notify_dentry(struct dentry *dentry, uint32_t mask);

/* The same for any open file. tmpfs and hostfs report their own reads and writes. */
void notify_file(struct file *file, uint32_t mask);

/* Tells the watchers of `inode` alone; `name`, an entry of that directory, may be NULL. */
void notify_inode(struct inode *inode, uint32_t mask, const char *name, uint32_t cookie);

/* The file has no name left, and is not open: ends its watches. */
void notify_inode_gone(struct inode *inode);

/* Events of the host have been lost. */
void notify_overflow(void);

/* Ties IN_MOVED_FROM to IN_MOVED_TO. */
uint32_t notify_new_cookie(void);
