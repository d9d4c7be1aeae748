/* An IPC space: the System V objects and POSIX message queues that a container, or a whole pod,
 * can name. */
#pragma once

#include "base/hash.h"
#include "base/list.h"

struct snapshot;

enum ipc_kind {
	IPC_KIND_MESSAGES,
	IPC_KIND_SEMAPHORES,
	IPC_KIND_MEMORY,
	IPC_KINDS
};

/* The settings of /proc/sys/kernel and /proc/sys/fs/mqueue. The four SEM ones are in the order of
 * kernel.sem. */
enum ipc_limit {
	IPC_MSGMAX,
	IPC_MSGMNB,
	IPC_MSGMNI,
	IPC_SEMMSL,
	IPC_SEMMNS,
	IPC_SEMOPM,
	IPC_SEMMNI,
	IPC_SHMMAX,
	IPC_SHMALL,
	IPC_SHMMNI,
	IPC_QUEUES_MAX,
	IPC_QUEUE_MESSAGES_MAX,
	IPC_QUEUE_MESSAGE_SIZE_MAX,
	IPC_QUEUE_MESSAGES_DEFAULT,
	IPC_QUEUE_MESSAGE_SIZE_DEFAULT,
	IPC_LIMITS
};

/* The System V objects of one kind. */
struct ipc_table {
	struct ipc_object **slots;
	unsigned capacity;
	unsigned count;
	unsigned next_slot;
	unsigned generation;
	uint64_t units; /* semaphores, or pages */
	struct hash keys;
};

struct ipc_space {
	unsigned references;
	struct ipc_table tables[IPC_KINDS];
	unsigned doomed_segments; /* removed, but perhaps still attached */
	bool removes_unused; /* kernel.shm_rmid_forced */
	struct list queues;
	unsigned queue_count;
	uint64_t limits[IPC_LIMITS];
};

/* Returns NULL when memory is short. */
struct ipc_space *ipc_space_new(void);
struct ipc_space *ipc_space_get(struct ipc_space *space);

/* Accepts NULL. The last put destroys what is left in it. */
void ipc_space_put(struct ipc_space *space);

/* Returns 0, or -EINVAL if the value is out of that limit's range. */
int ipc_limit_set(struct ipc_space *space, enum ipc_limit limit, uint64_t value);

/* Saves everything in the space, or loads it into an empty one. */
void ipc_space_snapshot(struct snapshot *snapshot, struct ipc_space *space);
