/* Wait queues: how an object tells whoever cares that its state has changed.
 *
 * `events` is a mask whose meaning is the object's; files use the POLL* bits. */
#pragma once

#include "base/clock.h"
#include "base/fiber.h"
#include "base/list.h"

#include <sys/wait.h>

/* Every event. It replaces the C library's name for waitpid()'s -1. */
#undef WAIT_ANY
#define WAIT_ANY UINT32_MAX

struct waitq {
	struct list waiters;
};

struct waiter {
	struct list link;
	uint32_t events; /* those that it wants */
	/* Must not suspend. May remove this waiter, but no other. */
	void (*wake)(struct waiter *waiter, uint32_t events);
	struct fiber *fiber;
};

void waitq_init(struct waitq *queue);

/* Calls each waiter that wants one of `events`. They stay on the queue. */
void waitq_wake(struct waitq *queue, uint32_t events);

/* With `wake` NULL, the waiter wakes the calling fiber. */
void waiter_add(struct waiter *waiter, struct waitq *queue, uint32_t events,
		void (*wake)(struct waiter *waiter, uint32_t events));
/* Harmless on a waiter that is on no queue, or all zeroes. */
void waiter_remove(struct waiter *waiter);

/* Suspends this fiber once, on `queue`. Returns false if the deadline passed. No signal ends
 * the wait: a guest's call uses task_wait() instead. */
SUSPENDS bool waitq_wait(struct waitq *queue, uint32_t events, int64_t deadline);
