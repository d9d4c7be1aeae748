/* src/sandbox blocks, and the shim must go on serving meanwhile: a kill has to get past a hook that
 * hangs. So each operation runs on a thread of its own, while its fiber waits. */
#pragma once

#include "base/error.h"
#include "base/subprocess.h"

/* `work` must touch nothing that other fibers change. Returns its result. */
SUSPENDS int blocking_run(int (*work)(void *argument, struct error *error), void *argument,
			  struct error *error);

/* Waits for a child to exit, reaps it, and returns its status as a shell would. */
SUSPENDS int blocking_reap(struct subprocess *child);

/* Takes a child whose status is of no interest, and reaps it when it exits. */
void blocking_disown(struct subprocess *child);
