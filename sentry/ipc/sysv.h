/* System V message queues, semaphores and shared memory. The functions named after a call take
 * its arguments and give its result. */
#pragma once

#include "ipc/space.h"
#include "kernel/task.h"

struct file;

long msg_get(struct task *task, key_t key, int flags);
SUSPENDS long msg_send(struct task *task, int id, uaddr_t from, size_t size, int flags);
SUSPENDS long msg_receive(struct task *task, int id, uaddr_t to, size_t size, int64_t type,
			  int flags);
long msg_control(struct task *task, int id, int command, uaddr_t argument);

long sem_get(struct task *task, key_t key, int count, int flags);
SUSPENDS long sem_operate(struct task *task, int id, uaddr_t operations, unsigned count,
			  int64_t deadline);
long sem_control(struct task *task, int id, int number, int command, uint64_t argument);

/* CLONE_SYSVSEM. Returns 0 or -ENOMEM. */
int sem_undo_share(struct task *child, struct task *parent);
/* The last task to leave a list undoes what SEM_UNDO recorded in it. */
void sem_undo_leave(struct task *task);
void sem_undo_snapshot(struct snapshot *snapshot, struct task *task);

/* Makes the file behind a new segment, as memfd_new_sized() does. */
typedef int shm_memory_fn(struct task *task, const char *name, int64_t size, struct file **made);

long shm_get(struct task *task, key_t key, size_t size, int flags, shm_memory_fn *memory_new);
SUSPENDS long shm_attach(struct task *task, int id, uint64_t address, int flags);
SUSPENDS long shm_detach(struct task *task, uint64_t address);
long shm_control(struct task *task, int id, int command, uaddr_t argument);

/* Frees the removed segments that nobody has attached any more. */
void shm_collect(const struct container *container);

/* Appends a file of /proc/sysvipc. */
void msg_show(const struct task *viewer, struct buffer *out);
void sem_show(const struct task *viewer, struct buffer *out);
void shm_show(const struct task *viewer, struct buffer *out);
