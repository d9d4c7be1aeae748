/* How a call waits.
 *
 *	while (pipe_is_empty(pipe)) {
 *		int result = task_wait(task, &pipe->changed, POLLIN, NO_DEADLINE);
 *		if (result < 0)
 *			return result;
 *	}
 *
 * An interrupted call returns one of the codes below if it has had no effect yet. The guest never
 * sees them: the call runs again from its start, or fails with EINTR. */
#pragma once

#include "kernel/task.h"

#define ERESTARTSYS 512 /* EINTR if a handler without SA_RESTART runs */
#define ERESTARTNOINTR 513 /* always runs again */
#define ERESTARTNOHAND 514 /* EINTR if any handler runs: poll, sleeps, timed socket calls */

static inline bool result_is_restart(long result)
{
	return result <= -ERESTARTSYS && result >= -ERESTARTNOHAND;
}

/* Suspends once, until fiber_wake(task->fiber), a signal or the deadline. Returns 0, -ERESTARTSYS
 * or -ETIMEDOUT. Zero promises nothing: check the condition again. */
SUSPENDS int task_sleep(struct task *task, int64_t deadline);

/* The same, on a queue. */
SUSPENDS int task_wait(struct task *task, struct waitq *queue, uint32_t events, int64_t deadline);

/* As task_sleep(), but only the task's death interrupts it. A freeze waits for it, so keep it for
 * waits that must end by themselves. */
SUSPENDS int task_sleep_killable(struct task *task, int64_t deadline);

/* The deadline of this call, `timeout` nanoseconds after it first began: a call that runs again
 * with no handler in between, after a stop or a snapshot, gets the same answer. NO_DEADLINE gives
 * NO_DEADLINE. */
int64_t task_deadline(struct task *task, int64_t timeout);
