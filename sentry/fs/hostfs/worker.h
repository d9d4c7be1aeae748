/* Threads for host calls that may wait for a disk, so that the loop does not. */
#pragma once

#include "base/macro.h"

/* Returns what `work` does. Suspends the calling fiber until then, through any signal. `work` runs
 * on another thread and must touch nothing but its argument. Outside a fiber, or if no thread can
 * be had, it runs in place. */
SUSPENDS long worker_run(long (*work)(void *argument), void *argument);
