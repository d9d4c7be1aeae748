/* The one kind of lock: it keeps other fibers from something that stays in use across a suspension.
 * What is changed without suspending needs none. */
#pragma once

#include "base/auto.h"
#include "base/waitq.h"

/* All zeroes is an unlocked one. */
struct mutex {
	bool locked;
	struct waitq unlocked;
};

/* No signal ends the wait. Returns the mutex, for AUTO(mutex_unlock). */
SUSPENDS struct mutex *mutex_lock(struct mutex *mutex);

/* Returns false if it is locked already. */
bool mutex_try_lock(struct mutex *mutex);

void mutex_unlock(struct mutex *mutex);
DEFINE_AUTO(struct mutex *, mutex_unlock)

/* Holds the mutex until the scope ends. */
#define MUTEX_GUARD(lock) AUTO(mutex_unlock) UNUSED struct mutex *guarded = mutex_lock(lock)
