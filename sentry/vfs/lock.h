/* Advisory locks: flock(), POSIX record locks and open file description locks. They hold among
 * the sandbox's processes; the host does not see them. */
#pragma once

#include <stdint.h>

#include "base/macro.h"

struct buffer;
struct fdtable;
struct file;
struct snapshot;
struct task;

/* flock(2). */
SUSPENDS int lock_flock(struct task *task, struct file *file, int operation);

/* F_GETLK, F_SETLK, F_SETLKW and their F_OFD_* forms; `arg` is the guest address of the struct
 * flock. */
SUSPENDS long lock_fcntl(struct task *task, int fd, struct file *file, int command, uint64_t arg);

/* A descriptor for `file` leaves `table`: drops the table's POSIX locks on that inode. */
void lock_descriptor_closed(struct file *file, const struct fdtable *table);

/* Drops the locks that the open file itself owns. */
void lock_file_released(struct file *file);

/* Appends /proc/locks, with process ids as `viewer` sees them. */
int lock_show_all(struct task *viewer, struct buffer *out);

/* Saves or loads the locks that the open file owns, and the POSIX locks on its inode. */
void lock_snapshot(struct snapshot *snapshot, struct file *file);
