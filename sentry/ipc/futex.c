/* One thread serves every call, so comparing a word and joining its queue is atomic with respect
 * to every wake-up, and no lock is needed. */
#include "ipc/futex_queue.h"

#include <linux/futex.h>
#include <string.h>

#include "kernel/uaccess.h"
#include "kernel/wait.h"
#include "mm/mm.h"
#include "mm/shared_word.h"

#define BUCKETS 1024
#define OPERAND_BITS 12
#define WORD_BITS 32

static struct list buckets[BUCKETS];

/* All that the addresses of one shared word have in common is its place in the page. */
static struct list *bucket_of(const struct futex_key *key)
{
	uint64_t hash = key->private ? hash_number((uintptr_t)key->mm + key->address)
				     : key->address % PAGE_SIZE / sizeof(uint32_t);
	struct list *bucket = &buckets[hash % BUCKETS];

	if (!bucket->next)
		list_init(bucket);
	return bucket;
}

int futex_key_of(struct task *task, struct futex_word word, struct futex_key *key)
{
	if (word.address.value % sizeof(uint32_t) != 0)
		return -EINVAL;
	if (word.address.value >= UADDR_LIMIT)
		return -EFAULT;

	*key = (struct futex_key){
		.mm = task->mm,
		.address = word.address.value,
		.private = word.private,
		.unresolved = word.private || !task->mm->has_shared ? NULL : task,
	};
	return 0;
}

static bool key_is_in_file(struct futex_key *key)
{
	struct task *task = TAKE(key->unresolved);

	if (task)
		key->in_file = shared_word_at(task, key->address, &key->word);
	return key->in_file;
}

bool futex_key_equal(struct futex_key *a, struct futex_key *b)
{
	if (a->private != b->private || (a->address - b->address) % PAGE_SIZE != 0)
		return false;
	if (a->mm == b->mm && a->address == b->address)
		return true;
	return key_is_in_file(a) && key_is_in_file(b) &&
	       memcmp(&a->word, &b->word, sizeof(a->word)) == 0;
}

int futex_compare(struct task *task, uaddr_t address, uint32_t value)
{
	uint32_t found;

	if (copy_from_guest(task, &found, address, sizeof(found)) < 0)
		return -EFAULT;
	return found == value ? 0 : -EAGAIN;
}

void futex_enqueue(struct futex_waiter *waiter)
{
	list_append(bucket_of(&waiter->key), &waiter->link);
}

struct futex_waiter *futex_next(struct futex_key *key, const struct futex_waiter *previous)
{
	struct list *bucket = bucket_of(key);

	for (struct list *link = previous ? previous->link.next : bucket->next; link != bucket;
	     link = link->next) {
		struct futex_waiter *waiter = container_of(link, struct futex_waiter, link);

		if (futex_key_equal(key, &waiter->key))
			return waiter;
	}
	return NULL;
}

void futex_release(struct futex_waiter *waiter)
{
	list_remove(&waiter->link);
	fiber_wake(waiter->task->fiber);
}

int futex_sleep(struct task *task, struct futex_waiter *waiters, size_t count, int64_t deadline)
{
	int woken = -1;
	int result = 0;

	/* A wake-up outranks a signal or a timeout that came with it, or it would be lost. */
	while (woken < 0 && result == 0) {
		result = task_sleep(task, deadline);
		for (size_t i = 0; i < count; i++)
			if (!list_is_linked(&waiters[i].link))
				woken = (int)i;
	}
	for (size_t i = 0; i < count; i++)
		list_remove(&waiters[i].link);
	return woken < 0 ? result : woken;
}

static int wait_with(struct task *task, const struct futex_expectation *expected,
		     struct futex_waiter *waiters, size_t count, uint32_t bitset, int64_t deadline)
{
	for (size_t i = 0; i < count; i++) {
		waiters[i] = (struct futex_waiter){ .task = task, .bitset = bitset };

		int result = futex_key_of(task, expected[i].word, &waiters[i].key);
		if (result == 0)
			result = futex_compare(task, expected[i].word.address, expected[i].value);
		if (result < 0)
			return result;
	}
	for (size_t i = 0; i < count; i++)
		futex_enqueue(&waiters[i]);
	return futex_sleep(task, waiters, count, deadline);
}

/* Kept apart, so that a plain wait does not touch this much of its fiber's stack. */
static __attribute__((noinline)) int wait_for_many(struct task *task,
						   const struct futex_expectation *expected,
						   size_t count, uint32_t bitset, int64_t deadline)
{
	struct futex_waiter waiters[FUTEX_WAIT_MANY_MAX];

	return wait_with(task, expected, waiters, count, bitset, deadline);
}

int futex_wait(struct task *task, const struct futex_expectation *expected, size_t count,
	       uint32_t bitset, int64_t deadline)
{
	struct futex_waiter waiter;

	if (bitset == 0 || count > FUTEX_WAIT_MANY_MAX)
		return -EINVAL;
	if (count > 1)
		return wait_for_many(task, expected, count, bitset, deadline);
	return wait_with(task, expected, &waiter, count, bitset, deadline);
}

/* As on Linux, a count below one still wakes one. */
static int wake_key(struct futex_key *key, int count, uint32_t bitset)
{
	int woken = 0;

	for (struct futex_waiter *next, *waiter = futex_next(key, NULL); waiter; waiter = next) {
		next = futex_next(key, waiter);
		if (waiter->purpose != FUTEX_FOR_WAKE)
			return -EINVAL;
		if (!(waiter->bitset & bitset))
			continue;
		futex_release(waiter);
		if (++woken >= count)
			break;
	}
	return woken;
}

/* For the calls that do not read the word anyway. A shared one must be there all the same. */
static int checked_key(struct task *task, struct futex_word word, struct futex_key *key)
{
	int result = futex_key_of(task, word, key);

	if (result < 0 || word.private)
		return result;
	return futex_compare(task, word.address, 0) == -EFAULT ? -EFAULT : 0;
}

int futex_wake(struct task *task, struct futex_word word, int count, uint32_t bitset)
{
	struct futex_key key;
	int result = bitset == 0 ? -EINVAL : checked_key(task, word, &key);

	return result < 0 ? result : wake_key(&key, count, bitset);
}

void futex_wake_one(struct task *task, uaddr_t address)
{
	struct futex_key key;

	if (futex_key_of(task, (struct futex_word){ .address = address }, &key) == 0)
		wake_key(&key, 1, FUTEX_BITSET_MATCH_ANY);
}

static int two_keys(struct task *task, struct futex_word first, struct futex_word second,
		    struct futex_key keys[2])
{
	int result = checked_key(task, first, &keys[0]);

	return result < 0 ? result : checked_key(task, second, &keys[1]);
}

int futex_requeue(struct task *task, struct futex_word from, struct futex_word to, int wake_count,
		  int move_count, const uint32_t *expected)
{
	struct futex_key keys[2];
	int done = 0;

	if (wake_count < 0 || move_count < 0)
		return -EINVAL;

	int result = two_keys(task, from, to, keys);
	if (result == 0 && expected)
		result = futex_compare(task, from.address, *expected);
	if (result < 0)
		return result;

	/* Those who are moved keep this key after the task has gone. */
	key_is_in_file(&keys[1]);
	for (struct futex_waiter *next, *waiter = futex_next(&keys[0], NULL);
	     waiter && done - wake_count < move_count; waiter = next) {
		next = futex_next(&keys[0], waiter);
		if (waiter->purpose != FUTEX_FOR_WAKE)
			return -EINVAL;
		if (++done <= wake_count) {
			futex_release(waiter);
		} else if (!futex_key_equal(&keys[0], &keys[1])) {
			list_remove(&waiter->link);
			waiter->key = keys[1];
			futex_enqueue(waiter);
		}
	}
	return done;
}

/* The fields of FUTEX_OP(). */
struct wake_operation {
	signed comparand : OPERAND_BITS;
	signed operand : OPERAND_BITS;
	unsigned comparison : 4;
	unsigned change : 3;
	unsigned shift : 1;
};

static struct word_update update_of(struct wake_operation operation)
{
	uint32_t operand = operation.operand;

	if (operation.shift)
		operand = 1U << operand % WORD_BITS;

	const struct word_update updates[] = {
		[FUTEX_OP_SET] = { .flip = operand },
		[FUTEX_OP_ADD] = { .keep = UINT32_MAX, .add = operand },
		[FUTEX_OP_OR] = { .keep = ~operand, .flip = operand },
		[FUTEX_OP_ANDN] = { .keep = ~operand },
		[FUTEX_OP_XOR] = { .keep = UINT32_MAX, .flip = operand },
	};
	return updates[operation.change];
}

static bool operation_holds(struct wake_operation operation, int32_t old)
{
	int32_t other = operation.comparand;
	const bool results[] = {
		[FUTEX_OP_CMP_EQ] = (old == other), [FUTEX_OP_CMP_NE] = (old != other),
		[FUTEX_OP_CMP_LT] = (old < other),  [FUTEX_OP_CMP_LE] = (old <= other),
		[FUTEX_OP_CMP_GT] = (old > other),  [FUTEX_OP_CMP_GE] = (old >= other),
	};

	return results[operation.comparison];
}

int futex_wake_op(struct task *task, struct futex_word first, struct futex_word second,
		  int first_count, int second_count, uint32_t encoded)
{
	const union {
		uint32_t encoded;
		struct wake_operation fields;
	} operation = { encoded };
	struct futex_key keys[2];
	uint32_t old;

	int result = two_keys(task, first, second, keys);
	if (result < 0)
		return result;
	if (operation.fields.change > FUTEX_OP_XOR || operation.fields.comparison > FUTEX_OP_CMP_GE)
		return -ENOSYS;
	if (thread_update_word(task->thread, second.address.value, update_of(operation.fields),
			       &old) < 0)
		return -EFAULT;

	int woken = wake_key(&keys[0], first_count, FUTEX_BITSET_MATCH_ANY);
	if (woken < 0 || !operation_holds(operation.fields, (int32_t)old))
		return woken;
	result = wake_key(&keys[1], second_count, FUTEX_BITSET_MATCH_ANY);
	return result < 0 ? result : woken + result;
}
