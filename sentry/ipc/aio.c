#include "ipc/aio.h"

#include <string.h>

#include "kernel/charge.h"
#include "kernel/snapshot.h"
#include "kernel/uaccess.h"
#include "kernel/wait.h"

#define CONTEXTS_MAX 1024

struct aio_context {
	struct aio_context *next;
	uint64_t id;
	unsigned capacity, count, reserved;
	struct io_event events[]; /* oldest first */
};

/* Shared by all contexts, so that no sleeper is left on a queue that has been freed. */
static struct waitq changed = { LIST_INIT(changed.waiters) };

int aio_context_add(struct process *process, uint64_t id, unsigned capacity)
{
	uint64_t events = capacity, contexts = 1;

	for (const struct aio_context *other = process->aio; other; other = other->next) {
		events += other->capacity;
		contexts++;
	}
	if (events > AIO_EVENTS_MAX || contexts > CONTEXTS_MAX)
		return -EAGAIN;

	struct aio_context *context =
		charged_alloc(sizeof(*context) + capacity * sizeof(*context->events));
	if (!context)
		return -ENOMEM;

	context->id = id;
	context->capacity = capacity;
	context->next = process->aio;
	process->aio = context;
	return 0;
}

struct aio_context *aio_context_find(const struct process *process, uint64_t id)
{
	struct aio_context *context = process->aio;

	while (context && context->id != id)
		context = context->next;
	return context;
}

void aio_context_destroy(struct process *process, struct aio_context *context)
{
	struct aio_context **link = &process->aio;

	while (*link != context)
		link = &(*link)->next;
	*link = context->next;
	charged_free(context);
	waitq_wake(&changed, WAIT_ANY);
}

void aio_destroy_all(struct process *process)
{
	while (process->aio)
		aio_context_destroy(process, process->aio);
}

bool aio_reserve(struct aio_context *context)
{
	if (context->count + context->reserved == context->capacity)
		return false;
	context->reserved++;
	return true;
}

void aio_complete(struct aio_context *context, const struct io_event *event)
{
	/* The context that the request began in may have given its id to this one. */
	if (context->reserved == 0)
		return;
	context->reserved--;
	context->events[context->count++] = *event;
	waitq_wake(&changed, WAIT_ANY);
}

static long take_events(struct task *task, struct aio_context *context, size_t count, uaddr_t to)
{
	if (count > 0 &&
	    copy_to_guest(task, to, context->events, count * sizeof(struct io_event)) < 0)
		return -EFAULT;
	context->count -= count;
	memmove(context->events, context->events + count, context->count * sizeof(struct io_event));
	return (long)count;
}

long aio_collect(struct task *task, uint64_t id, int64_t least, int64_t most, uaddr_t to,
		 int64_t deadline)
{
	for (int waited = 0;; waited = task_wait(task, &changed, WAIT_ANY, deadline)) {
		struct aio_context *context = aio_context_find(task->process, id);

		if (!context || least < 0 || least > most)
			return -EINVAL;
		if (waited == -ERESTARTSYS && context->count == 0)
			return -ERESTARTNOHAND;
		if (waited < 0 || context->count >= least)
			return take_events(task, context, MIN(context->count, most), to);
	}
}

static void visit_context(struct snapshot *snapshot, struct process *process,
			  struct aio_context *context)
{
	struct aio_context header = context ? *context : (struct aio_context){ 0 };

	SNAPSHOT_FIELD(snapshot, "aio.id", header.id);
	SNAPSHOT_FIELD(snapshot, "aio.capacity", header.capacity);
	if (!context &&
	    snapshot_check(snapshot, aio_context_add(process, header.id, header.capacity) == 0,
			   "I/O context"))
		context = process->aio;
	if (!context)
		return;
	context->count = snapshot_count(snapshot, context->count, context->capacity);
	snapshot_bytes(snapshot, context->events, context->count * sizeof(struct io_event));
}

void aio_snapshot(struct snapshot *snapshot, struct process *process)
{
	struct aio_context *context = process->aio;

	for (;; context = context ? context->next : NULL) {
		bool more = context;

		snapshot_bool(snapshot, &more);
		if (!more || snapshot_has_failed(snapshot))
			return;
		visit_context(snapshot, process, context);
	}
}
