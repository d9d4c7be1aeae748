/* The completion queues of native asynchronous I/O. The sentry does each request as it is
 * submitted, which is also what Linux does for buffered files, so a context only holds results.
 * Any suspension may destroy a context: across one, hold its id. */
#pragma once

#include <linux/aio_abi.h>

#include "kernel/task.h"

/* fs.aio-max-nr, here for each process. */
#define AIO_EVENTS_MAX 65536

struct aio_context;
struct snapshot;

/* Returns 0, -EAGAIN or -ENOMEM. */
int aio_context_add(struct process *process, uint64_t id, unsigned capacity);

/* Borrowed, or NULL. */
struct aio_context *aio_context_find(const struct process *process, uint64_t id);

void aio_context_destroy(struct process *process, struct aio_context *context);
void aio_destroy_all(struct process *process);

/* Sets room aside for a result that aio_complete() will bring, or returns false. */
bool aio_reserve(struct aio_context *context);
void aio_complete(struct aio_context *context, const struct io_event *event);

/* io_getevents(). */
SUSPENDS long aio_collect(struct task *task, uint64_t id, int64_t least, int64_t most, uaddr_t to,
			  int64_t deadline);

void aio_snapshot(struct snapshot *snapshot, struct process *process);
