/* The futexes that the host cannot serve: shared ones, which would otherwise let two sandboxes
 * signal each other through a common file, and those that hold thread ids. Private ones come here
 * only from a watched address space; otherwise they take the direct lane. */
#pragma once

#include "kernel/task.h"

#define FUTEX_WAIT_MANY_MAX 128

/* A futex word, as a call names it. */
struct futex_word {
	uaddr_t address;
	bool private;
};

struct futex_expectation {
	struct futex_word word;
	uint32_t value;
};

/* Suspends until one of the words is woken, and returns its index. Otherwise -EAGAIN if one does
 * not hold its value, -ETIMEDOUT, -ERESTARTSYS, -EINVAL or -EFAULT. */
SUSPENDS int futex_wait(struct task *task, const struct futex_expectation *expected, size_t count,
			uint32_t bitset, int64_t deadline);

/* These return how many waiters they woke or moved. `expected` may be NULL. */
int futex_wake(struct task *task, struct futex_word word, int count, uint32_t bitset);
int futex_requeue(struct task *task, struct futex_word from, struct futex_word to, int wake_count,
		  int move_count, const uint32_t *expected);
SUSPENDS int futex_wake_op(struct task *task, struct futex_word first, struct futex_word second,
			   int first_count, int second_count, uint32_t encoded);

/* The wake-up that follows the clearing of a dead task's id. */
void futex_wake_one(struct task *task, uaddr_t address);

/* Mutexes whose word holds the owner's id. Locking suspends unless `try`. */
SUSPENDS int futex_lock_pi(struct task *task, struct futex_word word, int64_t deadline, bool try);
int futex_unlock_pi(struct task *task, struct futex_word word);
SUSPENDS int futex_wait_requeue_pi(struct task *task, struct futex_expectation condition,
				   struct futex_word mutex, int64_t deadline);
int futex_requeue_pi(struct task *task, struct futex_expectation condition, struct futex_word mutex,
		     int move_count);

/* The task dies or execs: marks the robust mutexes that it holds, and wakes their waiters. */
void futex_abandon(struct task *task);
