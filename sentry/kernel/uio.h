/* The data side of a read or write: a cursor over guest or sentry buffers. Copy the struct to
 * remember a position. */
#pragma once

#include "kernel/task.h"

#include <sys/uio.h>

#define UIO_MAX_PARTS 1024
#define UIO_MAX_SIZE ((size_t)0x7ffff000)

struct uio {
	struct task *task; /* whose memory; NULL for the sentry's */
	size_t left; /* bytes still to move; lower it to cut the transfer short */
	struct iovec first; /* what remains of the present part */
	const struct iovec *rest; /* borrowed */
	size_t rest_count;
};

/* Sizes are cut to UIO_MAX_SIZE. */
struct uio uio_guest(struct task *task, uaddr_t base, size_t size);
struct uio uio_local(void *base, size_t size);

/* Reads a guest's array of iovecs into `parts`, which must outlive the uio. -EINVAL or -EFAULT. */
int uio_import(struct uio *uio, struct task *task, uaddr_t array, uint64_t count,
	       struct iovec parts[UIO_MAX_PARTS]);

/* Move up to `size` bytes, and advance. They return the count, which is short if the uio ends or
 * a page faults, or -EFAULT if the very first byte did. */
long uio_copy_in(struct uio *from, void *to, size_t size);
long uio_copy_out(struct uio *to, const void *from, size_t size);
long uio_zero(struct uio *to, size_t size);

/* The same for several sentry buffers, such as the two halves of a ring, in one host call. */
long uio_copy_in_parts(struct uio *from, const struct iovec *to, size_t count);
long uio_copy_out_parts(struct uio *to, const struct iovec *from, size_t count);

void uio_advance(struct uio *uio, size_t size);
