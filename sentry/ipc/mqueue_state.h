/* A POSIX message queue, private to the code of queues. */
#pragma once

#include <limits.h>

#include "ipc/mqueue.h"
#include "vfs/inode.h"

/* The size that stat() gives a queue. */
#define MQUEUE_STATUS_SIZE 80

struct queued_message {
	struct list link;
	unsigned priority;
	size_t size;
	char text[];
};

struct mqueue {
	unsigned references;
	struct list link; /* in space->queues, while it has its name */
	long serial;
	struct inode_attr attr;
	struct list messages; /* most urgent first */
	int64_t count, capacity, message_size, bytes;
	unsigned receivers; /* asleep */
	struct waitq changed;

	struct pid *listener; /* the process that registered `notice`, or NULL */
	const struct file *listener_file;
	struct mqueue_notice notice;
	char name[NAME_MAX + 1];
};

/* An empty, nameless queue with one reference, or NULL. */
struct mqueue *mqueue_new(void);
void mqueue_put(struct mqueue *queue);

/* Borrowed, or NULL. */
struct mqueue *mqueue_find(const struct ipc_space *space, const char *name);

void mqueue_insert(struct mqueue *queue, struct queued_message *message);

/* Appends the line that reading the queue as a file gives. */
void mqueue_show(const struct mqueue *queue, const struct task *viewer, struct buffer *out);

void mqueue_snapshot_file(struct snapshot *snapshot, struct file *file);
