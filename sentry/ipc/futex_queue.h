/* The table of futex waiters, private to the futex code. A waiter lives on its task's stack. */
#pragma once

#include "ipc/futex.h"
#include "mm/shared_word.h"

/* Names a word's memory, whatever address each process maps it at.
 *
 * Learning what lies behind an address means reading the host's maps, which is slow. So it is put
 * off until two keys differ in address and could still be one word. For a thread that joins
 * another, that never happens. */
struct futex_key {
	const struct mm *mm;
	uint64_t address;
	bool private;

	struct task *unresolved; /* through which to look, or NULL once the rest is known */
	bool in_file;
	struct shared_word word;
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
	struct futex_key *mutex; /* FUTEX_FOR_REQUEUE_PI: where it expects to be moved */
};

/* Returns 0, -EINVAL or -EFAULT. */
int futex_key_of(struct task *task, struct futex_word word, struct futex_key *key);
bool futex_key_equal(struct futex_key *a, struct futex_key *b);

/* Returns 0 if the word holds the value, or -EAGAIN or -EFAULT. */
int futex_compare(struct task *task, uaddr_t address, uint32_t value);

void futex_enqueue(struct futex_waiter *waiter);

/* The waiter on `key` that came after `previous`, or the first if that is NULL. */
struct futex_waiter *futex_next(struct futex_key *key, const struct futex_waiter *previous);

void futex_release(struct futex_waiter *waiter);

/* Suspends until one of the enqueued waiters is released, and returns its index; or returns the
 * error of task_sleep(). Leaves none of them enqueued. */
SUSPENDS int futex_sleep(struct task *task, struct futex_waiter *waiters, size_t count,
			 int64_t deadline);

/* Lets whoever waits for a mutex that `owner` holds take it over. */
void futex_abandon_pi(const struct task *owner);
