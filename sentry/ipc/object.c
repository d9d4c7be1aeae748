#include "ipc/object.h"

#include <string.h>
#include <sys/stat.h>

#include "kernel/charge.h"

#define SLOTS_FIRST 64
#define GENERATIONS (INT32_MAX / IPC_SLOTS_MAX)
#define OWNER_SHIFT 6
#define GROUP_SHIFT 3

time_t ipc_now(void)
{
	return clock_read(CLOCK_REALTIME_COARSE) / NS_PER_SECOND;
}

void ipc_note_user(struct pid **slot, const struct task *task)
{
	struct pid *old = *slot;

	*slot = pid_get(task->process->pid);
	pid_put(old);
}

static bool is_owner_or_creator(const struct cred *cred, const struct ipc_perm *perm)
{
	return cred->euid == perm->uid || cred->euid == perm->cuid;
}

static int check_access(const struct task *task, const struct ipc_object *object, int access)
{
	const struct ipc_perm *perm = &object->perm;
	unsigned wanted = (access | access >> GROUP_SHIFT | access >> OWNER_SHIFT) & S_IRWXO;
	unsigned granted = perm->mode;

	if (is_owner_or_creator(task->cred, perm))
		granted >>= OWNER_SHIFT;
	else if (cred_in_group(task->cred, perm->gid) || cred_in_group(task->cred, perm->cgid))
		granted >>= GROUP_SHIFT;
	return (wanted & ~granted) && !cred_capable(task->cred, CAP_IPC_OWNER) ? -EACCES : 0;
}

int ipc_lookup_key(const struct ipc_table *table, key_t key, int flags, struct ipc_object **found)
{
	*found = NULL;
	if (key == IPC_PRIVATE)
		return 0;
	hash_for_each_match(struct ipc_object, object, &table->keys, key_link, hash_number(key))
		if (object->perm.__key == key)
			*found = object;

	if (!*found)
		return flags & IPC_CREAT ? 0 : -ENOENT;
	return (flags & IPC_CREAT) && (flags & IPC_EXCL) ? -EEXIST : 0;
}

int ipc_open(const struct task *task, const struct ipc_object *object, int flags)
{
	return check_access(task, object, flags & IPC_MODE_MASK) ?: object->id;
}

static int table_grow(struct ipc_table *table)
{
	const size_t slot_size = sizeof(void *);
	unsigned capacity = table->capacity ? table->capacity * 2 : SLOTS_FIRST;
	struct ipc_object **slots = charged_realloc(table->slots, capacity * slot_size);
	if (!slots)
		return -ENOMEM;

	memset(slots + table->capacity, 0, (capacity - table->capacity) * slot_size);
	table->slots = slots;
	table->capacity = capacity;
	return 0;
}

/* Keeps a third of the slots free, so that they are quick to find and slow to come round again. */
static int make_room(struct ipc_table *table)
{
	bool roomy = table->count * 3 / 2 < table->capacity || table->capacity == IPC_SLOTS_MAX;

	return roomy ? 0 : table_grow(table);
}

static void table_insert(struct ipc_table *table, struct ipc_object *object)
{
	object->table = table;
	table->slots[object->id % IPC_SLOTS_MAX] = object;
	table->count++;
	table->units += object->units;
	if (object->perm.__key != IPC_PRIVATE)
		hash_add(&table->keys, &object->key_link, hash_number(object->perm.__key));
}

static unsigned take_slot(struct ipc_table *table)
{
	for (;; table->next_slot++) {
		if (table->next_slot >= table->capacity) {
			table->next_slot = 0;
			table->generation = (table->generation + 1) % GENERATIONS;
		}
		if (!table->slots[table->next_slot])
			return table->next_slot++;
	}
}

static void object_free(struct ipc_object *object)
{
	object->release(object);
	for (size_t i = 0; i < ARRAY_SIZE(object->last_user); i++)
		pid_put(object->last_user[i]);
	charged_free(object);
}

int ipc_add(const struct task *task, struct ipc_table *table, struct ipc_object *object, key_t key,
	    int flags, uint64_t limit)
{
	int result = table->count >= limit ? -ENOSPC : make_room(table);
	if (result < 0) {
		object_free(object);
		return result;
	}

	unsigned slot = take_slot(table);
	object->id = (int)(table->generation * IPC_SLOTS_MAX + slot);
	object->change_time = ipc_now();
	object->perm = (struct ipc_perm){
		.__key = key,
		.uid = task->cred->euid,
		.gid = task->cred->egid,
		.cuid = task->cred->euid,
		.cgid = task->cred->egid,
		.mode = flags & IPC_MODE_MASK,
		.__seq = table->generation,
	};
	table_insert(table, object);
	return object->id;
}

static int find_slot(const struct task *task, const struct ipc_table *table, int slot, int access,
		     struct ipc_object **found)
{
	if (slot < 0 || (unsigned)slot % IPC_SLOTS_MAX >= table->capacity)
		return -EINVAL;
	*found = table->slots[slot % IPC_SLOTS_MAX];
	return *found ? check_access(task, *found, access) : -EINVAL;
}

int ipc_find(const struct task *task, const struct ipc_table *table, int id, int access,
	     struct ipc_object **found)
{
	int result = find_slot(task, table, id, access, found);

	return result != -EINVAL && (*found)->id != id ? -EINVAL : result;
}

int ipc_find_for_status(const struct task *task, const struct ipc_table *table, int id, int command,
			int unchecked, struct ipc_object **found)
{
	if (command == IPC_STAT)
		return ipc_find(task, table, id, IPC_MAY_READ, found);

	int result = find_slot(task, table, id, command == unchecked ? 0 : IPC_MAY_READ, found);
	return result ?: (*found)->id;
}

bool ipc_is_owner(const struct task *task, const struct ipc_object *object)
{
	return is_owner_or_creator(task->cred, &object->perm);
}

int ipc_find_owned(const struct task *task, const struct ipc_table *table, int id,
		   struct ipc_object **found)
{
	int result = ipc_find(task, table, id, 0, found);

	if (result < 0)
		return result;
	return ipc_is_owner(task, *found) || cred_capable(task->cred, CAP_SYS_ADMIN) ? 0 : -EPERM;
}

int ipc_change_owner(struct ipc_object *object, const struct ipc_perm *wanted)
{
	if (wanted->uid == CRED_ID_NONE || wanted->gid == CRED_ID_NONE)
		return -EINVAL;

	object->perm.uid = wanted->uid;
	object->perm.gid = wanted->gid;
	object->perm.mode = (object->perm.mode & ~IPC_MODE_MASK) | (wanted->mode & IPC_MODE_MASK);
	object->change_time = ipc_now();
	return 0;
}

void ipc_make_private(struct ipc_object *object)
{
	if (object->perm.__key != IPC_PRIVATE)
		hash_remove(&object->table->keys, &object->key_link);
	object->perm.__key = IPC_PRIVATE;
}

void ipc_destroy(struct ipc_object *object)
{
	struct ipc_table *table = object->table;

	ipc_make_private(object);
	table->slots[object->id % IPC_SLOTS_MAX] = NULL;
	table->count--;
	table->units -= object->units;
	object_free(object);
}

int ipc_remove(const struct task *task, const struct ipc_table *table, int id)
{
	struct ipc_object *object;
	int result = ipc_find_owned(task, table, id, &object);

	if (result == 0)
		ipc_destroy(object);
	return result;
}

struct ipc_object *ipc_next(const struct ipc_table *table, const struct ipc_object *previous)
{
	for (unsigned slot = previous ? previous->id % IPC_SLOTS_MAX + 1 : 0;
	     slot < table->capacity; slot++)
		if (table->slots[slot])
			return table->slots[slot];
	return NULL;
}

int ipc_highest_slot(const struct ipc_table *table)
{
	for (unsigned slot = table->capacity; slot-- > 0;)
		if (table->slots[slot])
			return (int)slot;
	return 0;
}

void ipc_show_owner(const struct ipc_object *object, struct buffer *out)
{
	const struct ipc_perm *perm = &object->perm;

	buffer_printf(out, " %5u %5u %5u %5u", perm->uid, perm->gid, perm->cuid, perm->cgid);
}

void ipc_table_fini(struct ipc_table *table)
{
	for (unsigned slot = 0; slot < table->capacity; slot++)
		if (table->slots[slot])
			ipc_destroy(table->slots[slot]);
	charged_free(table->slots);
	hash_fini(&table->keys);
}

static void visit_common(struct snapshot *snapshot, struct ipc_object *object)
{
	SNAPSHOT_FIELD(snapshot, "ipc.id", object->id);
	SNAPSHOT_FIELD(snapshot, "ipc.perm", object->perm);
	SNAPSHOT_FIELD(snapshot, "ipc.change_time", object->change_time);
	for (size_t i = 0; i < ARRAY_SIZE(object->last_user); i++)
		snapshot_pid(snapshot, &object->last_user[i]);
}

static void load_object(struct snapshot *snapshot, struct ipc_table *table, ipc_visit_fn *visit)
{
	struct ipc_object *object = visit(snapshot, NULL);

	if (!snapshot_check_memory(snapshot, object))
		return;
	visit_common(snapshot, object);

	unsigned slot = (unsigned)object->id % IPC_SLOTS_MAX;
	while (slot >= table->capacity && table_grow(table) == 0)
		continue;
	if (snapshot_check(snapshot,
			   object->id >= 0 && slot < table->capacity && !table->slots[slot],
			   "IPC id"))
		table_insert(table, object);
}

void ipc_table_snapshot(struct snapshot *snapshot, struct ipc_table *table, ipc_visit_fn *visit)
{
	size_t count = snapshot_count(snapshot, table->count, IPC_SLOTS_MAX);

	SNAPSHOT_FIELD(snapshot, "ipc.next_slot", table->next_slot);
	SNAPSHOT_FIELD(snapshot, "ipc.generation", table->generation);
	snapshot_check(snapshot, table->generation < GENERATIONS, "IPC generation");
	if (snapshot_is_loading(snapshot)) {
		while (count-- > 0 && !snapshot_has_failed(snapshot))
			load_object(snapshot, table, visit);
		return;
	}
	for (struct ipc_object *object = NULL; (object = ipc_next(table, object));)
		visit_common(snapshot, visit(snapshot, object));
}
