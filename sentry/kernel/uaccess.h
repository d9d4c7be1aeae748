/* Copies between guest memory and the sentry. `task` names the memory: it need not
 * be the caller. Each costs about one host call, so copy a struct whole. For data, see uio.h. */
#pragma once

#include "kernel/task.h"

#include <sys/uio.h>

/* Return 0 or -EFAULT. */
int copy_from_guest(struct task *task, void *to, uaddr_t from, size_t size);
int copy_to_guest(struct task *task, uaddr_t to, const void *from, size_t size);

/* Returns the length, -EFAULT, or -ENAMETOOLONG if no NUL lies within `capacity` bytes; `to` then
 * holds those bytes. */
long copy_string_from_guest(struct task *task, char *to, uaddr_t from, size_t capacity);

/* A struct that grows with new kernels: what the guest lacks is zero, and what the sentry does not
 * know must be. -E2BIG or -EFAULT. */
int copy_struct_from_guest(struct task *task, void *to, size_t known, uaddr_t from, size_t size);

/* A struct timespec, as saturated nanoseconds: -EFAULT, or -EINVAL if it is out of range. */
int copy_timespec_from_guest(struct task *task, int64_t *ns, uaddr_t from);
int copy_timespec_to_guest(struct task *task, uaddr_t to, int64_t ns);

/* While task->keep_copies is set, the functions above keep what they copy, up to a bound, until
 * the call ends, so that its audit record shows what the handler saw. This finds the first copy
 * read from `address`, or, with `written`, the last written there. A string includes its NUL.
 * Returns NULL if there is none. The bytes are aligned, and last until the next copy. */
const void *guest_copy_find(struct task *task, uaddr_t address, bool written, size_t *size);
/* Keeps bytes that the handler got by other means. */
void guest_copy_keep(struct task *task, uaddr_t address, bool written, const void *bytes,
		     size_t size);

/* Moves as much as it can, and returns the count or -EFAULT. Keeps no copy. */
ssize_t guest_transfer(struct task *task, bool write, const struct iovec *local, size_t local_count,
		       const struct iovec *remote, size_t remote_count);

/* As a debugger does: whatever the page protections. Returns the count or -EIO. */
ssize_t guest_force(struct task *task, bool write, void *local, uaddr_t address, size_t size);
