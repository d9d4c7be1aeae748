/* futex(), its newer single-purpose forms, and robust lists. */
#include "syscall/handlers.h"

#include <linux/futex.h>

#include "ipc/futex.h"
#include "kernel/guest_clock.h"
#include "kernel/identity.h"
#include "kernel/inspect.h"
#include "kernel/uaccess.h"
#include "kernel/wait.h"
#include "mm/mm.h"

/* How long running siblings get to leave the direct lane. */
#define WATCH_SETTLE_TIME NS_PER_MS

static int deadline_of(struct task *task, int op, uaddr_t timeout, int64_t *deadline)
{
	bool realtime = op & FUTEX_CLOCK_REALTIME;
	int result;

	switch (op & FUTEX_CMD_MASK) {
	case FUTEX_WAIT:
		result = copy_deadline_from_guest(task, deadline, timeout, CLOCK_MONOTONIC);
		*deadline = task_deadline(task, *deadline);
		return result ?: realtime ? -ENOSYS : 0;
	case FUTEX_LOCK_PI:
		return realtime ? -ENOSYS
				: copy_deadline_from_guest(task, deadline, timeout, CLOCK_REALTIME);
	case FUTEX_WAIT_BITSET:
	case FUTEX_WAIT_REQUEUE_PI:
	case FUTEX_LOCK_PI2:
		return copy_deadline_from_guest(task, deadline, timeout,
						realtime ? CLOCK_REALTIME : CLOCK_MONOTONIC);
	default:
		return realtime ? -ENOSYS : 0;
	}
}

/* After a handler, only a wait with no timeout starts again. */
static int wait_for_one(struct task *task, struct futex_expectation expected, uint32_t bitset,
			int64_t deadline)
{
	int result = futex_wait(task, &expected, 1, bitset, deadline);

	return result == -ERESTARTSYS && deadline != NO_DEADLINE ? -ERESTARTNOHAND : result;
}

long sys_futex(struct task *task, uaddr_t addr, int op, unsigned value, uaddr_t timeout,
	       uaddr_t addr2, unsigned value3)
{
	const struct futex_word first = { addr, op & FUTEX_PRIVATE_FLAG };
	const struct futex_word second = { addr2, op & FUTEX_PRIVATE_FLAG };
	const int count = (int)value, count2 = (int)timeout.value;
	int64_t deadline = NO_DEADLINE;

	int result = deadline_of(task, op, timeout, &deadline);
	if (result < 0)
		return result;

	switch (op & FUTEX_CMD_MASK) {
	case FUTEX_WAIT:
		return wait_for_one(task, (struct futex_expectation){ first, value },
				    FUTEX_BITSET_MATCH_ANY, deadline);
	case FUTEX_WAIT_BITSET:
		return wait_for_one(task, (struct futex_expectation){ first, value }, value3,
				    deadline);
	case FUTEX_WAKE:
		return futex_wake(task, first, count, FUTEX_BITSET_MATCH_ANY);
	case FUTEX_WAKE_BITSET:
		return futex_wake(task, first, count, value3);
	case FUTEX_REQUEUE:
		return futex_requeue(task, first, second, count, count2, NULL);
	case FUTEX_CMP_REQUEUE:
		return futex_requeue(task, first, second, count, count2, &value3);
	case FUTEX_WAKE_OP:
		return futex_wake_op(task, first, second, count, count2, value3);
	case FUTEX_LOCK_PI:
	case FUTEX_LOCK_PI2:
		return futex_lock_pi(task, first, deadline, false);
	case FUTEX_TRYLOCK_PI:
		return futex_lock_pi(task, first, deadline, true);
	case FUTEX_UNLOCK_PI:
		return futex_unlock_pi(task, first);
	case FUTEX_WAIT_REQUEUE_PI:
		return futex_wait_requeue_pi(task, (struct futex_expectation){ first, value },
					     second, deadline);
	case FUTEX_CMP_REQUEUE_PI:
		if (count != 1)
			return -EINVAL;
		return futex_requeue_pi(task, (struct futex_expectation){ first, value3 }, second,
					count2);
	default:
		return -ENOSYS;
	}
}

/* Checks one word of the newer calls. They have no direct lane, so a private word can only meet
 * its other users if the whole address space leaves that lane. */
static int admit_word(struct task *task, const struct futex_waitv *given,
		      struct futex_expectation *expected)
{
	if ((given->flags & ~FUTEX_PRIVATE_FLAG) != FUTEX_32 || given->__reserved ||
	    given->val > UINT32_MAX)
		return -EINVAL;

	expected->word =
		(struct futex_word){ uaddr(given->uaddr), given->flags & FUTEX_PRIVATE_FLAG };
	expected->value = given->val;
	if (expected->word.private && !task->mm->watched) {
		mm_watch(task);
		int64_t settled = clock_now() + WATCH_SETTLE_TIME;
		while (task_sleep_killable(task, settled) == 0)
			continue;
	}
	return 0;
}

static int read_words(struct task *task, uaddr_t from, struct futex_expectation *expected,
		      size_t count)
{
	struct futex_waitv given[FUTEX_WAIT_MANY_MAX];

	if (from.value == 0 || count == 0 || count > ARRAY_SIZE(given))
		return -EINVAL;

	int result = copy_from_guest(task, given, from, count * sizeof(*given));
	for (size_t i = 0; i < count && result == 0; i++)
		result = admit_word(task, &given[i], &expected[i]);
	return result;
}

static int chosen_deadline(struct task *task, uaddr_t timeout, clockid_t clock, int64_t *deadline)
{
	if (timeout.value && clock != CLOCK_MONOTONIC && clock != CLOCK_REALTIME)
		return -EINVAL;
	return copy_deadline_from_guest(task, deadline, timeout, clock);
}

long sys_futex_waitv(struct task *task, uaddr_t waiters, unsigned count, unsigned flags,
		     uaddr_t timeout, int clock_id)
{
	struct futex_expectation expected[FUTEX_WAIT_MANY_MAX];
	int64_t deadline;

	int result = flags ? -EINVAL : chosen_deadline(task, timeout, clock_id, &deadline);
	if (result == 0)
		result = read_words(task, waiters, expected, count);
	return result ?: futex_wait(task, expected, count, FUTEX_BITSET_MATCH_ANY, deadline);
}

long sys_futex_wait(struct task *task, uaddr_t addr, uint64_t value, uint64_t mask, unsigned flags,
		    uaddr_t timeout, int clock_id)
{
	const struct futex_waitv given = { .val = value, .uaddr = addr.value, .flags = flags };
	struct futex_expectation expected;
	int64_t deadline;

	int result = mask > UINT32_MAX ? -EINVAL : admit_word(task, &given, &expected);
	if (result == 0)
		result = chosen_deadline(task, timeout, clock_id, &deadline);
	return result ?: futex_wait(task, &expected, 1, mask, deadline);
}

long sys_futex_wake(struct task *task, uaddr_t addr, uint64_t mask, int count, unsigned flags)
{
	const struct futex_waitv given = { .uaddr = addr.value, .flags = flags };
	struct futex_expectation expected;

	int result = mask > UINT32_MAX ? -EINVAL : admit_word(task, &given, &expected);
	return result < 0 || count == 0 ? result : futex_wake(task, expected.word, count, mask);
}

long sys_futex_requeue(struct task *task, uaddr_t waiters, unsigned flags, int wake_count,
		       int move_count)
{
	struct futex_expectation pair[2];
	int result = flags ? -EINVAL : read_words(task, waiters, pair, ARRAY_SIZE(pair));

	if (result < 0)
		return result;
	return futex_requeue(task, pair[0].word, pair[1].word, wake_count, move_count,
			     &pair[0].value);
}

long sys_set_robust_list(struct task *task, uaddr_t head, size_t size)
{
	if (size != sizeof(struct robust_list_head))
		return -EINVAL;
	task->robust_list = head.value;
	return 0;
}

long sys_get_robust_list(struct task *task, int tid, uaddr_t head, uaddr_t size)
{
	const struct task *target = task_find_or_self(task, tid);
	const size_t head_size = sizeof(struct robust_list_head);

	if (!target)
		return -ESRCH;
	if (!task_may_inspect(task, target, INSPECT_REAL_IDS))
		return -EPERM;
	if (copy_to_guest(task, size, &head_size, sizeof(head_size)) < 0)
		return -EFAULT;
	return copy_to_guest(task, head, &target->robust_list, sizeof(uint64_t));
}
