#include "vfs/readiness.h"

static void pass_on(struct waiter *waiter, uint32_t events)
{
	struct readiness *readiness = container_of(waiter, struct readiness_hook, waiter)->owner;

	readiness->changed(readiness, events);
}

static void hook(struct poll_table *table, struct waitq *queue)
{
	struct readiness *readiness = container_of(table, struct readiness, table);

	if (readiness->count == POLL_QUEUES_MAX)
		abort(); /* the file's operation breaks its contract */

	struct readiness_hook *next = &readiness->hooks[readiness->count++];

	next->owner = readiness;
	waiter_add(&next->waiter, queue, readiness->events, pass_on);
}

unsigned readiness_start(struct readiness *readiness, struct file *file, uint32_t events,
			 readiness_fn *changed)
{
	/* A waker may name only the first bit of each pair. */
	if (events & (POLLRDNORM | POLLRDBAND))
		events |= POLLIN;
	if (events & (POLLWRNORM | POLLWRBAND))
		events |= POLLOUT;

	readiness_stop(readiness);
	readiness->table.watch = hook;
	readiness->changed = changed;
	readiness->events = events | POLL_ALWAYS;
	return file_poll(file, &readiness->table);
}

void readiness_stop(struct readiness *readiness)
{
	while (readiness->count > 0)
		waiter_remove(&readiness->hooks[--readiness->count].waiter);
}
