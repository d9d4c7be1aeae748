/* F_NOTIFY: a signal when the guest changes something in a directory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct file;
struct inode;
struct snapshot;
struct task;

/* Adds DN_* bits to the open directory's interest, or ends it if there are none. */
int dnotify_set(struct task *task, struct file *file, int fd, unsigned events);

/* Something happened to `inode` or to an entry in it. `mask` has IN_* bits. With IN_MOVED_TO and
 * the cookie of the IN_MOVED_FROM before it, it is also a rename within the directory. It costs
 * one test while no directory is watched. */
void dnotify_event(const struct inode *inode, uint32_t mask, uint32_t cookie);

bool dnotify_is_used(void);

void dnotify_snapshot(struct snapshot *snapshot, struct file *file);
