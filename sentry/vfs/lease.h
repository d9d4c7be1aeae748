/* File leases: an open file's claim to hear of a conflicting open, and to hold it up for a while.
 * They hold among the sandbox's processes; the host does not see them. */
#pragma once

#include "base/macro.h"

struct file;
struct inode;
struct snapshot;
struct task;

/* How long a holder has to yield: fs.lease-break-time. */
#define LEASE_BREAK_SECONDS 45

/* F_SETLEASE and F_GETLEASE. `fd` is the number that the signal will carry. */
int lease_set(struct task *task, struct file *file, int fd, int type);
int lease_get(const struct file *file);

/* Call it before opening the inode with `flags`, or, with O_WRONLY, truncating it. Suspends until
 * no lease conflicts; or gives -EAGAIN for O_NONBLOCK, or -ERESTARTSYS. It costs one test while
 * there are no leases. */
SUSPENDS int lease_break(struct task *task, struct inode *inode, unsigned flags);

void lease_snapshot(struct snapshot *snapshot, struct file *file);
