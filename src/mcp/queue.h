/* The tool calls that are under way, each on a thread of its own.
 *
 * They begin in the order in which they came, and each waits for those before it to finish. But a
 * command gives way once it has started, so that a long one holds nothing up. */
#pragma once

#include "base/list.h"
#include "mcp/rpc.h"

#include <pthread.h>

struct queue {
	struct session *session;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct list jobs; /* oldest first */
	size_t count;
	int emptied; /* an eventfd, which counts the times that the last job has left */
};

int queue_init(struct queue *queue, struct session *session, struct error *error);

/* Takes over a message whose `tool` is set, and answers it sooner or later. */
void queue_add(struct queue *queue, struct rpc_message *message);

/* Ends the call that has this id, or with NULL all of them. Such a call is not answered. */
void queue_cancel(struct queue *queue, const struct json *id);

bool queue_is_empty(struct queue *queue);

/* Writes a line to the client, from any thread, and frees it. NULL is no line. */
void client_send(char *line);
