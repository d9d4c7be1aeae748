/* Lets fibers take turns at something that stays in use across a suspension. */
#pragma once

#include "base/waitq.h"

/* All zeroes is a turn that nobody has. */
struct turn {
	bool taken;
	struct waitq waiting;
};

/* Suspends, and no signal ends the wait. */
static inline void turn_take(struct turn *turn)
{
	if (!turn->waiting.waiters.next)
		waitq_init(&turn->waiting);
	while (turn->taken)
		waitq_wait(&turn->waiting, WAIT_ANY, NO_DEADLINE);
	turn->taken = true;
}

static inline void turn_give(struct turn *turn)
{
	turn->taken = false;
	waitq_wake(&turn->waiting, WAIT_ANY);
}
