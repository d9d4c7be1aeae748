/* A standing interest in a file's readiness. poll(), epoll and SIGIO are all built on it. */
#pragma once

#include <poll.h>

#include "base/waitq.h"
#include "vfs/file.h"

#define POLL_READABLE (POLLIN | POLLRDNORM)
#define POLL_WRITABLE (POLLOUT | POLLWRNORM)
/* Reported whether they were asked for or not. */
#define POLL_ALWAYS (POLLERR | POLLHUP)

struct readiness;

/* `events` may have come true. Must not suspend, nor stop any readiness. */
typedef void readiness_fn(struct readiness *readiness, uint32_t events);

/* All zeroes is one that is stopped. It must not move once started. */
struct readiness {
	struct poll_table table;
	readiness_fn *changed;
	uint32_t events;
	unsigned count;
	struct readiness_hook {
		struct waiter waiter;
		struct readiness *owner;
	} hooks[POLL_QUEUES_MAX];
};

/* Returns the POLL* bits that hold now. Takes no reference: stop it before the file goes. */
unsigned readiness_start(struct readiness *readiness, struct file *file, uint32_t events,
			 readiness_fn *changed);
void readiness_stop(struct readiness *readiness);
