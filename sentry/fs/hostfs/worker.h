/* Threads for host calls that are long or may wait for a disk, so that the loop goes on. */
#pragma once

#include "base/macro.h"

/* Returns what `work` does. Suspends the calling fiber until then, through any signal. `work` runs
 * on another thread and must touch nothing but its argument. Outside a fiber, or if no thread can
 * be had, it runs in place. */
SUSPENDS long worker_run(long (*work)(void *argument), void *argument);

/* Whether work would begin at once, and not wait for other work to end. */
bool worker_is_free(void);
