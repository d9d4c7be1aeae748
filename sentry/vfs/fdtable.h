/* Maps guest descriptor numbers to open files. Tasks share a table by reference count; each
 * occupied slot owns one reference to its file. The table is also the owner of POSIX record
 * locks, as on Linux. Nothing here suspends, and every function takes any number that the guest
 * supplies. */
#pragma once

#include <stdbool.h>

struct fdtable;
struct file;
struct task;

/* No descriptor reaches this number, whatever RLIMIT_NOFILE says: Linux's fs.nr_open. */
#define FDTABLE_MAX (1 << 20)

/* Both return a table with one reference, or NULL when memory is short. */
struct fdtable *fdtable_new(void);
struct fdtable *fdtable_copy(const struct fdtable *table);

struct fdtable *fdtable_share(struct fdtable *table);

/* Takes NULL. The last put closes every descriptor. */
void fdtable_put(struct fdtable *table);

/* Replaces *table with a private copy if it is shared. */
int fdtable_unshare(struct fdtable **table);

/* Returns a new reference, or NULL. An O_PATH file counts as absent. */
struct file *fdtable_get(struct fdtable *table, int fd);

/* The same, for the few calls that accept an O_PATH file. */
struct file *fdtable_get_any(struct fdtable *table, int fd);

/* Borrows the slot's reference, O_PATH or not: the file may be gone after a suspension. */
struct file *fdtable_peek(const struct fdtable *table, int fd);

/* Puts the file in the task's lowest free slot, under its RLIMIT_NOFILE, and returns the number.
 * The slot takes a reference of its own: the caller still puts the one that it holds. */
int fd_install(struct task *task, struct file *file, bool cloexec);
int fd_install_from(struct task *task, struct file *file, int lowest, bool cloexec);

/* The lowest number that the task may not use. */
int fd_limit(const struct task *task);

/* Returns 0, or -EMFILE if fd_install() would: for calls that must fail before they act. */
int fd_check_room(struct task *task);

/* Puts the file at `fd`, closing what was there. Checks no resource limit. Returns `fd`. */
int fdtable_replace(struct fdtable *table, int fd, struct file *file, bool cloexec);

int fdtable_close(struct fdtable *table, int fd);

/* Closes the descriptors that are marked close-on-exec. Unshare the table first. */
void fdtable_close_on_exec(struct fdtable *table);

/* Returns 0 or 1, or -EBADF. */
int fdtable_cloexec(const struct fdtable *table, int fd);
int fdtable_set_cloexec(struct fdtable *table, int fd, bool cloexec);

/* Returns the lowest open descriptor that is at least `fd`, or -1. */
int fdtable_next(const struct fdtable *table, int fd);

/* The number of slots allocated: FDSize in /proc/PID/status. */
int fdtable_capacity(const struct fdtable *table);
