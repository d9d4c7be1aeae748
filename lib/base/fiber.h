/* Fibers: stacks of their own on one thread, so that code which waits reads as a straight line.
 *
 * A fiber runs until it suspends, and the loop resumes it after fiber_wake(). A wake-up promises
 * nothing: always check again what was waited for. */
#pragma once

#include "base/macro.h"

#define FIBER_STACK_SIZE (256 * KIB)

struct fiber;

/* Returns a fiber that is ready to run, or NULL. It frees itself when `run` returns. */
struct fiber *fiber_start(void (*run)(void *argument), void *argument);

/* NULL in the loop itself, where callbacks run. */
struct fiber *fiber_current(void);

/* A pointer that belongs to the running fiber. It starts as NULL, and is NULL in the loop. */
void *fiber_local(void);
void fiber_set_local(void *value);

SUSPENDS void fiber_suspend(void);
/* Returns false if the deadline passed. */
SUSPENDS bool fiber_suspend_until(int64_t deadline);
/* Lets the loop and every other ready fiber have a turn. */
SUSPENDS void fiber_yield(void);

/* For work whose length a guest chooses: call it between steps of about 100 microseconds or less.
 * It is cheap, and leaves other fibers about half of the time if they want it. */
SUSPENDS void fiber_give_way(void);

/* Never switches. Harmless on a fiber that is ready already. */
void fiber_wake(struct fiber *fiber);

/* For the loop: gives a turn to each fiber that is ready now. */
void fibers_run(void);
bool fibers_are_ready(void);
/* For a forked child: forgets the parent's fibers. */
void fibers_reset(void);

/* Whether a long piece of work is taking turns with other fibers at about this time. */
bool fibers_take_turns(int64_t now);
