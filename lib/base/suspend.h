/* Run-time checks of what may suspend. They cost nothing outside the sanitized build.
 *
 * A value that is kept across a suspension may be stale: that is this design's data race. A
 * function that suspends only now and then hides such races, so it begins with might_suspend(). */
#pragma once

#include "base/auto.h"
#include "base/macro.h"

#ifdef CHECK_SUSPENSION

/* Aborts within NO_SUSPEND(). With PICKET_YIELD_SEED in the environment, it yields at random. */
SUSPENDS void might_suspend(void);

/* For the fibers: aborts within NO_SUSPEND(). */
void suspension_check(void);

extern unsigned no_suspend_depth;

static inline void no_suspend_auto(UNUSED unsigned *scoped)
{
	no_suspend_depth--;
}

/* Promises that nothing suspends from here to the end of the scope. */
#define NO_SUSPEND() AUTO(no_suspend) UNUSED unsigned no_suspend = no_suspend_depth++

#else

SUSPENDS static inline void might_suspend(void)
{
}

static inline void suspension_check(void)
{
}

#define NO_SUSPEND() ((void)0)

#endif
