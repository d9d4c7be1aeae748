/* What the three kinds of System V object have in common: a key, an id, an owner and a mode.
 *
 * An id is a slot of the table and a generation, so that a stale one rarely names a newcomer. The
 * table owns its objects. Whoever sleeps on one is woken and told when it is destroyed, and must
 * not touch it afterwards. */
#pragma once

#include <sys/ipc.h>

#include "ipc/sysv.h"
#include "kernel/container.h"
#include "kernel/snapshot.h"

#define IPC_SLOTS_MAX 32768
#define IPC_MODE_MASK 0777

/* Requests for access, in the form of a mode. */
#define IPC_MAY_READ 0444
#define IPC_MAY_WRITE 0222
#define IPC_MAY_EXECUTE 0111

struct ipc_object {
	struct ipc_table *table;
	struct hash_link key_link;
	int id;
	struct ipc_perm perm;
	uint64_t units; /* its share of table->units */
	time_t change_time;
	struct pid *last_user[2]; /* whose meaning is the kind's */

	/* Frees what the kind holds, but not the object. */
	void (*release)(struct ipc_object *object);
};

static inline struct ipc_space *ipc_space_of(const struct task *task)
{
	return task_container(task)->ipc;
}

static inline struct ipc_table *ipc_table_of(const struct task *task, enum ipc_kind kind)
{
	return &ipc_space_of(task)->tables[kind];
}

time_t ipc_now(void);

/* Makes *slot a reference to the task's process id. */
void ipc_note_user(struct pid **slot, const struct task *task);

/* The first half of msgget() and its kin. Returns 0 with the object that has the key, 0 with NULL
 * if the caller should make one, or an error. It leaves the check of access to ipc_open(). */
int ipc_lookup_key(const struct ipc_table *table, key_t key, int flags, struct ipc_object **found);
/* Returns the object's id, or -EACCES. */
int ipc_open(const struct task *task, const struct ipc_object *object, int flags);

/* Publishes an object from charged_alloc() whose `units` and `release` are set, and returns its
 * id. On failure, -ENOSPC or -ENOMEM, it destroys the object. */
int ipc_add(const struct task *task, struct ipc_table *table, struct ipc_object *object, key_t key,
	    int flags, uint64_t limit);

/* Finds an id and checks access. Returns 0, -EINVAL or -EACCES. */
int ipc_find(const struct task *task, const struct ipc_table *table, int id, int access,
	     struct ipc_object **found);

/* The same for IPC_SET and IPC_RMID, which are the owner's: -EPERM. */
int ipc_find_owned(const struct task *task, const struct ipc_table *table, int id,
		   struct ipc_object **found);

/* The same for IPC_STAT, and for MSG_STAT and its kin, which take a slot. The command `unchecked`
 * needs no access. Returns what the call should. */
int ipc_find_for_status(const struct task *task, const struct ipc_table *table, int id, int command,
			int unchecked, struct ipc_object **found);

bool ipc_is_owner(const struct task *task, const struct ipc_object *object);

/* IPC_SET. Returns 0 or -EINVAL. */
int ipc_change_owner(struct ipc_object *object, const struct ipc_perm *wanted);

/* Frees the key for another object. */
void ipc_make_private(struct ipc_object *object);
void ipc_destroy(struct ipc_object *object);
/* IPC_RMID. */
int ipc_remove(const struct task *task, const struct ipc_table *table, int id);

/* The object in the lowest slot after that of `previous`, which may be NULL; or NULL. */
struct ipc_object *ipc_next(const struct ipc_table *table, const struct ipc_object *previous);

/* What IPC_INFO returns. */
int ipc_highest_slot(const struct ipc_table *table);

/* Appends the four ids of owner and creator, as /proc/sysvipc has them. */
void ipc_show_owner(const struct ipc_object *object, struct buffer *out);

void ipc_table_fini(struct ipc_table *table);

/* Saves what is the kind's own of `object`. Given NULL, loads that into a new object, which is in
 * no table yet. Returns the object, or NULL. */
typedef struct ipc_object *ipc_visit_fn(struct snapshot *snapshot, struct ipc_object *object);
ipc_visit_fn msg_visit, sem_visit, shm_visit;

void ipc_table_snapshot(struct snapshot *snapshot, struct ipc_table *table, ipc_visit_fn *visit);
