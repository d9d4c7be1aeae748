/* The robust list: the guest's own record of the mutexes that a task holds, walked when the task
 * dies. It is guest memory, so it may be circular, torn or unmapped. */
#include "ipc/futex_queue.h"

#include <linux/futex.h>

#include "kernel/uaccess.h"

/* The low bit of a pointer in the list marks a PI mutex. */
#define ENTRY_IS_PI UINT64_C(1)

/* The walk cannot suspend, and each wake-up may read all of the host's maps. */
#define WALK_TIME_MAX NS_PER_SECOND

struct robust_head {
	uint64_t first;
	int64_t word_offset;
	uint64_t pending; /* being locked or unlocked just now */
};

static int abandon_entry(struct task *task, const struct robust_head *head, uint64_t entry)
{
	uaddr_t address = uaddr((entry & ~ENTRY_IS_PI) + head->word_offset);
	bool plain = !(entry & ENTRY_IS_PI);
	uint32_t value;

	if (address.value % sizeof(value) != 0 ||
	    copy_from_guest(task, &value, address, sizeof(value)) < 0)
		return -EFAULT;

	pid_t owner = (pid_t)(value & FUTEX_TID_MASK);
	if (owner == task_tid(task)) {
		/* A waiter may be setting its bit just now. If that is overwritten, its wait will
		 * find the word changed, so no wake-up is lost. */
		value = (value & FUTEX_WAITERS) | FUTEX_OWNER_DIED;
		if (copy_to_guest(task, address, &value, sizeof(value)) < 0)
			return -EFAULT;
	} else if (owner != 0 || entry != head->pending) {
		return 0;
	}

	/* A pending mutex with no owner: the task died between unlocking it and waking. */
	if (plain)
		futex_wake_one(task, address);
	return 0;
}

static void abandon_list(struct task *task, uint64_t list)
{
	struct robust_head head;

	if (copy_from_guest(task, &head, uaddr(list), sizeof(head)) < 0)
		return;

	int64_t deadline = clock_now() + WALK_TIME_MAX;
	uint64_t entry = head.first;
	for (int i = 0; i < ROBUST_LIST_LIMIT && (entry & ~ENTRY_IS_PI) != list; i++) {
		uint64_t next;

		/* Read the link first: once the mutex is marked, its next owner may reuse it. */
		int result =
			copy_from_guest(task, &next, uaddr(entry & ~ENTRY_IS_PI), sizeof(next));
		if (entry != head.pending && abandon_entry(task, &head, entry) < 0)
			return;
		if (result < 0 || clock_now() > deadline)
			return;
		entry = next;
	}
	if (head.pending)
		abandon_entry(task, &head, head.pending);
}

void futex_abandon(struct task *task)
{
	if (task->robust_list && task->mm)
		abandon_list(task, task->robust_list);
	task->robust_list = 0;
	futex_abandon_pi(task);
}
