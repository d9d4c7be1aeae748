/* Mutexes whose word holds the owner's thread id. There are no real-time priorities to inherit,
 * so waiters are served in order of arrival.
 *
 * An atomic operation on guest memory costs a ptrace stop, and none is needed. User space only ever
 * swaps 0 for its id and back, and both swaps fail while FUTEX_WAITERS is set. So the sentry first
 * stores the one byte that holds that bit, which freezes the word, and can then read and write it
 * at leisure. A bit set in vain only costs the owner one call. */
#include "ipc/futex_queue.h"

#include <linux/futex.h>

#include "kernel/uaccess.h"
#include "kernel/wait.h"

#define FLAG_BYTE 3

struct lock_waiter {
	struct futex_waiter waiter;
	struct list link; /* in `lock_waiters` */
	const struct task *owner; /* NULL once it has died */
	pid_t departed; /* the id of that owner, if it has */
	bool granted;
};

static struct list lock_waiters = LIST_INIT(lock_waiters);

static int word_read(struct task *task, uaddr_t address, uint32_t *value)
{
	return copy_from_guest(task, value, address, sizeof(*value));
}

static int word_write(struct task *task, uaddr_t address, uint32_t value)
{
	return copy_to_guest(task, address, &value, sizeof(value));
}

static int word_freeze(struct task *task, uaddr_t address, uint32_t *value)
{
	uint8_t flags = (*value | FUTEX_WAITERS) >> (FLAG_BYTE * 8);

	if (copy_to_guest(task, uaddr_add(address, FLAG_BYTE), &flags, sizeof(flags)) < 0)
		return -EFAULT;
	return word_read(task, address, value);
}

/* Makes `heir` the owner, in the word and for those who still wait. */
static int hand_over(struct task *task, uaddr_t address, struct futex_key *key,
		     const struct task *heir, uint32_t flags)
{
	for (struct futex_waiter *waiter = NULL; (waiter = futex_next(key, waiter));) {
		if (waiter->purpose != FUTEX_FOR_LOCK)
			continue;
		container_of(waiter, struct lock_waiter, waiter)->owner = heir;
		flags |= FUTEX_WAITERS;
	}
	return word_write(task, address, task_tid(heir) | flags);
}

/* Returns 0 with the mutex taken, or -EAGAIN and its owner. The id `departed` counts as none. */
static int try_to_take(struct task *task, uaddr_t address, struct futex_key *key, pid_t departed,
		       const struct task **owner)
{
	uint32_t value;

	if (word_read(task, address, &value) < 0)
		return -EFAULT;
	if ((pid_t)(value & FUTEX_TID_MASK) == task_tid(task))
		return -EDEADLK;
	if (word_freeze(task, address, &value) < 0)
		return -EFAULT;

	pid_t tid = (pid_t)(value & FUTEX_TID_MASK);
	if (tid == 0)
		return hand_over(task, address, key, task, value & FUTEX_OWNER_DIED);
	if (tid == departed)
		return hand_over(task, address, key, task, FUTEX_OWNER_DIED);

	*owner = task_find(task, tid);
	return *owner && (*owner)->state != TASK_DEAD ? -EAGAIN : -ESRCH;
}

int futex_lock_pi(struct task *task, struct futex_word word, int64_t deadline, bool try)
{
	struct lock_waiter lock = { .waiter = { .task = task, .purpose = FUTEX_FOR_LOCK } };
	int result = futex_key_of(task, word, &lock.waiter.key);

	while (result == 0 && !lock.granted) {
		result = try_to_take(task, word.address, &lock.waiter.key, lock.departed,
				     &lock.owner);
		if (result != -EAGAIN || try)
			return result;

		futex_enqueue(&lock.waiter);
		list_append(&lock_waiters, &lock.link);
		result = futex_sleep(task, &lock.waiter, 1, deadline);
		list_remove(&lock.link);
	}
	return result == -ERESTARTSYS ? -ERESTARTNOINTR : result;
}

int futex_unlock_pi(struct task *task, struct futex_word word)
{
	struct futex_key key;
	uint32_t value;

	if (word_read(task, word.address, &value) < 0)
		return -EFAULT;
	if ((pid_t)(value & FUTEX_TID_MASK) != task_tid(task))
		return -EPERM;

	int result = futex_key_of(task, word, &key);
	if (result < 0)
		return result;

	struct futex_waiter *first = futex_next(&key, NULL);
	if (!first)
		return word_write(task, word.address, 0);
	if (first->purpose != FUTEX_FOR_LOCK)
		return -EINVAL;

	result = hand_over(task, word.address, &key, first->task, FUTEX_WAITERS);
	container_of(first, struct lock_waiter, waiter)->granted = result == 0;
	futex_release(first);
	return result;
}

void futex_abandon_pi(const struct task *owner)
{
	list_for_each(struct lock_waiter, lock, &lock_waiters, link) {
		if (lock->owner != owner)
			continue;
		lock->owner = NULL;
		lock->departed = task_tid(owner);
		futex_release(&lock->waiter);
	}
}

static int prepare_requeue(struct task *task, struct futex_expectation condition,
			   struct futex_word mutex, struct futex_key *from, struct futex_key *to)
{
	int result = futex_key_of(task, condition.word, from);

	if (result == 0)
		result = futex_key_of(task, mutex, to);
	if (result == 0 && futex_key_equal(from, to))
		result = -EINVAL;
	return result < 0 ? result : futex_compare(task, condition.word.address, condition.value);
}

/* A waiter is not moved to the mutex's queue: it is woken, and joins that queue itself. */
int futex_wait_requeue_pi(struct task *task, struct futex_expectation condition,
			  struct futex_word mutex, int64_t deadline)
{
	struct futex_key mutex_key;
	struct futex_waiter waiter = {
		.task = task,
		.purpose = FUTEX_FOR_REQUEUE_PI,
		.mutex = &mutex_key,
	};

	int result = prepare_requeue(task, condition, mutex, &waiter.key, &mutex_key);
	if (result < 0)
		return result;

	futex_enqueue(&waiter);
	result = futex_sleep(task, &waiter, 1, deadline);
	if (result < 0)
		return result == -ERESTARTSYS ? -ERESTARTNOINTR : result;

	result = futex_lock_pi(task, mutex, deadline, false);
	return result_is_restart(result) ? -EAGAIN : result;
}

int futex_requeue_pi(struct task *task, struct futex_expectation condition, struct futex_word mutex,
		     int move_count)
{
	struct futex_key from, to;
	int done = 0;

	int result = move_count < 0 ? -EINVAL : prepare_requeue(task, condition, mutex, &from, &to);
	if (result < 0)
		return result;

	for (struct futex_waiter *waiter; done <= move_count && (waiter = futex_next(&from, NULL));
	     done++) {
		if (waiter->purpose != FUTEX_FOR_REQUEUE_PI || !futex_key_equal(waiter->mutex, &to))
			return -EINVAL;
		futex_release(waiter);
	}
	return done;
}
