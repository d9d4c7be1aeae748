/* The process's one event loop: fibers, timers and host descriptors. */
#pragma once

#include "base/clock.h"
#include "base/macro.h"

#include <sys/epoll.h>

/* Interest in a host descriptor. All zeroes is a watch that is not active. */
struct watch {
	int fd;
	uint32_t events; /* EPOLL* bits; level-triggered unless they include EPOLLET */
	bool active;
	/* Runs outside any fiber, so it must not suspend. May remove or free any watch. */
	void (*ready)(struct watch *watch, uint32_t events);
};

/* One watch for each descriptor. -EPERM for a regular file, which is always ready. */
int watch_add(struct watch *watch, int fd, uint32_t events,
	      void (*ready)(struct watch *watch, uint32_t events));
int watch_change(struct watch *watch, uint32_t events);
/* Call it before closing the descriptor. Harmless on a watch that is not active. */
void watch_remove(struct watch *watch);

/* Suspends this fiber until `fd`, which must have no watch, may be ready.
 * Returns 0, -ETIMEDOUT or an error of watch_add(). */
SUSPENDS int loop_wait_fd(int fd, uint32_t events, int64_t deadline);

/* In a forked child, call it again for a fresh and empty loop. */
int loop_init(void);

/* Runs until loop_stop(). */
void loop_run(void);
void loop_stop(void);

/* Takes over the loop's waiting, for a source of events that is too hot for epoll. `wait` returns
 * by the deadline, and calls loop_dispatch() when loop_fd() is readable. */
void loop_set_wait(void (*wait)(int64_t deadline));
int loop_fd(void);
void loop_dispatch(void);
