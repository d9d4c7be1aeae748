/* The table of futex waiters, private to the futex code. A waiter lives on its task's stack. */
#pragma once

#include "ipc/futex.h"

/* Names a word's memory, whatever address each process maps it at. */
struct futex_key {
	enum {
		FUTEX_KEY_PRIVATE,
		FUTEX_KEY_UNSHARED, /* a shared futex in memory that nobody else maps */
		FUTEX_KEY_FILE,
	} kind;
	uint64_t device;
	uint64_t object; /* an inode number or an address space */
	uint64_t offset;
};

enum futex_purpose {
	FUTEX_FOR_WAKE,
	FUTEX_FOR_LOCK,
	FUTEX_FOR_REQUEUE_PI,
};

struct futex_waiter {
	struct list link; /* unlinked once woken */
	struct futex_key key;
	struct task *task;
	enum futex_purpose purpose;
	uint32_t bitset;
	const struct futex_key *mutex; /* FUTEX_FOR_REQUEUE_PI: where it expects to be moved */
};

/* Returns 0, -EINVAL or -EFAULT. */
int futex_key_of(struct task *task, struct futex_word word, struct futex_key *key);
bool futex_key_equal(const struct futex_key *a, const struct futex_key *b);

/* Returns 0 if the word holds the value, or -EAGAIN or -EFAULT. */
int futex_compare(struct task *task, uaddr_t address, uint32_t value);

void futex_enqueue(struct futex_waiter *waiter);

/* The waiter on `key` that came after `previous`, or the first if that is NULL. */
struct futex_waiter *futex_next(const struct futex_key *key, const struct futex_waiter *previous);

void futex_release(struct futex_waiter *waiter);

/* Suspends until one of the enqueued waiters is released, and returns its index; or returns the
 * error of task_sleep(). Leaves none of them enqueued. */
int futex_sleep(struct task *task, struct futex_waiter *waiters, size_t count, int64_t deadline);

/* Lets whoever waits for a mutex that `owner` holds take it over. */
void futex_abandon_pi(const struct task *owner);
