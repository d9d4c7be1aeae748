#include "base/mutex.h"

#include "base/suspend.h"

bool mutex_try_lock(struct mutex *mutex)
{
	if (mutex->locked)
		return false;
	if (!mutex->unlocked.waiters.next)
		waitq_init(&mutex->unlocked);
	mutex->locked = true;
	return true;
}

struct mutex *mutex_lock(struct mutex *mutex)
{
	might_suspend();
	while (!mutex_try_lock(mutex))
		waitq_wait(&mutex->unlocked, WAIT_ANY, NO_DEADLINE);
	return mutex;
}

void mutex_unlock(struct mutex *mutex)
{
	mutex->locked = false;
	waitq_wake(&mutex->unlocked, WAIT_ANY);
}
