/* epoll(7). The functions that take a `set` give -EINVAL if that file is not one. */
#pragma once

#include <sys/epoll.h>

#include "kernel/uaddr.h"
#include "vfs/file.h"

/* Returns a new, empty set, or NULL when memory is short. */
struct file *epoll_new(void);

/* epoll_ctl(2) on the entry for `target` under the number `fd`. */
int epoll_change(struct file *set, int operation, struct file *target, int fd,
		 struct epoll_event event);

/* Writes up to `capacity` events to the guest and returns how many; or -ERESTARTNOHAND. A deadline
 * of 0 does not wait. */
SUSPENDS long epoll_collect(struct task *task, struct file *set, uaddr_t events, int capacity,
			    int64_t deadline);

/* Borrows the file of the set's entry number `skip` among those for `fd`, or returns NULL. */
struct file *epoll_target(struct file *set, int fd, unsigned skip);
