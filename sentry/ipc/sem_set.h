/* A set of System V semaphores, private to the semaphore code. */
#pragma once

#include <sys/sem.h>

#include "ipc/object.h"

#define SEM_VALUE_LIMIT 32767

struct semaphore {
	int value;
	struct pid *last_user;
};

struct sem_set {
	struct ipc_object object; /* `units` is the number of semaphores */
	struct list requests; /* those that wait, oldest first */
	struct list undos;
	time_t operation_time;
	struct semaphore members[];
};

/* What the tasks of one list must give back to one set when the last of them goes. */
struct sem_undo {
	struct list set_link, list_link;
	struct sem_set *set;
	struct sem_undo_list *list;
	int16_t adjustments[];
};

struct sem_undo_list {
	unsigned references;
	struct list undos;
};

/* One call of semop(). It lives on its task's stack. */
struct sem_request {
	struct list link; /* unlinked once it has a result */
	struct task *task;
	const struct sembuf *operations;
	size_t count;
	const struct sembuf *blocked_on;
	struct sem_undo *undo;
	int result;
};

static inline struct sem_set *sem_set_of(struct ipc_object *object)
{
	return container_of(object, struct sem_set, object);
}

/* Call after any change of values: completes the waiting requests that now can be. */
void sem_set_changed(struct sem_set *set);
