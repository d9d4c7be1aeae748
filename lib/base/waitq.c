#include "base/waitq.h"

#include "base/suspend.h"

void waitq_init(struct waitq *queue)
{
	list_init(&queue->waiters);
}

void waitq_wake(struct waitq *queue, uint32_t events)
{
	NO_SUSPEND();

	list_for_each_safe(struct waiter, waiter, &queue->waiters, link) {
		if (!(waiter->events & events))
			continue;
		if (waiter->wake)
			waiter->wake(waiter, events);
		else
			fiber_wake(waiter->fiber);
	}
}

void waiter_add(struct waiter *waiter, struct waitq *queue, uint32_t events,
		void (*wake)(struct waiter *waiter, uint32_t events))
{
	*waiter = (struct waiter){ .events = events, .wake = wake, .fiber = fiber_current() };
	list_append(&queue->waiters, &waiter->link);
}

void waiter_remove(struct waiter *waiter)
{
	list_remove(&waiter->link);
}

bool waitq_wait(struct waitq *queue, uint32_t events, int64_t deadline)
{
	struct waiter waiter;

	waiter_add(&waiter, queue, events, NULL);

	bool in_time = fiber_suspend_until(deadline);
	waiter_remove(&waiter);
	return in_time;
}
