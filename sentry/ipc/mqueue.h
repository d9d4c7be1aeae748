/* POSIX message queues. A queue lives while it has a name or an open file. The functions that take
 * a file give -EBADF for one that is not a queue. */
#pragma once

#include "ipc/space.h"
#include "kernel/task.h"

#define MQUEUE_MESSAGES_HARD 65536
#define MQUEUE_MESSAGE_SIZE_HARD (16 * MIB)
#define MQUEUE_PRIORITIES 32768
#define MQUEUE_COOKIE_SIZE 32

struct dentry;
struct file;

/* The kernel's struct mq_attr. */
struct mqueue_attributes {
	int64_t flags, capacity, message_size, count;
	int64_t reserved[4];
};

/* How to tell a process that an empty queue has got a message. */
struct mqueue_notice {
	int notify; /* SIGEV_* */
	int signo;
	union sigval value;

	/* For SIGEV_THREAD: the C library's helper thread awaits this cookie on a netlink socket.
	 */
	struct file *socket;
	unsigned char cookie[MQUEUE_COOKIE_SIZE];
};

/* `name` has no slash in front. `attributes` may be NULL. Stores a new reference. */
int mqueue_open(struct task *task, const char *name, unsigned flags, mode_t mode,
		const struct mqueue_attributes *attributes, struct file **opened);
int mqueue_unlink(struct task *task, const char *name);
void mqueue_unlink_all(struct ipc_space *space);

SUSPENDS long mqueue_send(struct task *task, struct file *file, uaddr_t from, size_t size,
			  unsigned priority, int64_t deadline);
SUSPENDS long mqueue_receive(struct task *task, struct file *file, uaddr_t to, size_t size,
			     unsigned *priority, int64_t deadline);

/* Registers the caller, taking a reference of its own to the socket; NULL withdraws it. */
int mqueue_notify(struct task *task, struct file *file, const struct mqueue_notice *notice);

int mqueue_get_attributes(const struct file *file, struct mqueue_attributes *attributes);

/* Stores the root of a file system that lists the queues, for /dev/mqueue. */
int mqueuefs_new(struct ipc_space *space, struct dentry **root);

/* Saves or loads the queues that have names. */
void mqueue_snapshot_names(struct snapshot *snapshot, struct ipc_space *space);
