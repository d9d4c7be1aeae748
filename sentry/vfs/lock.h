/* Advisory locks: flock(), POSIX record locks and open file description locks. On a file that
 * the sandbox shares with the host, they hold against the host and other sandboxes too. */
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

/* Whether anyone holds or awaits a lock on its inode. */
bool lock_file_has_any(const struct file *file);

/* Drops the locks that the open file itself owns. It comes before the `release` operation. */
void lock_file_released(struct file *file);

/* Appends /proc/locks, with process ids as `viewer` sees them. */
int lock_show_all(struct task *viewer, struct buffer *out);

/* Saves or loads the locks that the open file owns, and the POSIX locks on its inode. A load
 * fails if it cannot take them on the host again. */
void lock_snapshot(struct snapshot *snapshot, struct file *file);

/* For a sandbox that will never run: it takes no lock on the host, where the sandbox that it is a
 * copy of still has them. */
void lock_keep_inside(void);
