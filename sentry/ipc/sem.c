/* System V semaphore operations. Whoever changes a set performs, on their behalf, the waiting
 * requests that it has made possible. So a wait for zero succeeds however briefly the value was
 * zero, and no newcomer can overtake a sleeper between its wake-up and its turn. */
#include "ipc/sem_set.h"

#include "kernel/charge.h"
#include "kernel/uaccess.h"
#include "kernel/wait.h"

#define MUST_WAIT 1

static void request_finish(struct sem_request *request, int result)
{
	request->result = result;
	list_remove(&request->link);
	fiber_wake(request->task->fiber);
}

static void undo_free(struct sem_undo *undo)
{
	list_remove(&undo->set_link);
	list_remove(&undo->list_link);
	charged_free(undo);
}

static void set_release(struct ipc_object *object)
{
	struct sem_set *set = sem_set_of(object);

	list_for_each_safe(struct sem_request, request, &set->requests, link)
		request_finish(request, -EIDRM);
	list_for_each_safe(struct sem_undo, undo, &set->undos, set_link)
		undo_free(undo);
	for (size_t i = 0; i < object->units; i++)
		pid_put(set->members[i].last_user);
}

static struct sem_set *sem_set_new(size_t count)
{
	struct sem_set *set = charged_alloc(sizeof(*set) + count * sizeof(*set->members));
	if (!set)
		return NULL;

	list_init(&set->requests);
	list_init(&set->undos);
	set->object.units = count;
	set->object.release = set_release;
	return set;
}

long sem_get(struct task *task, key_t key, int count, int flags)
{
	struct ipc_table *table = ipc_table_of(task, IPC_KIND_SEMAPHORES);
	const uint64_t *limits = ipc_space_of(task)->limits;
	struct ipc_object *found;

	if (count < 0 || (uint64_t)count > limits[IPC_SEMMSL])
		return -EINVAL;

	int result = ipc_lookup_key(table, key, flags, &found);
	if (result < 0)
		return result;
	if (found)
		return (uint64_t)count > found->units ? -EINVAL : ipc_open(task, found, flags);
	if (count == 0)
		return -EINVAL;
	if (table->units + count > limits[IPC_SEMMNS])
		return -ENOSPC;

	struct sem_set *set = sem_set_new(count);
	return set ? ipc_add(task, table, &set->object, key, flags, limits[IPC_SEMMNI]) : -ENOMEM;
}

static int check_operation(const struct sem_set *set, const struct sem_request *request,
			   const struct sembuf *operation)
{
	int value = set->members[operation->sem_num].value;

	if (operation->sem_op == 0 ? value != 0 : value + operation->sem_op < 0)
		return operation->sem_flg & IPC_NOWAIT ? -EAGAIN : MUST_WAIT;
	if (value + operation->sem_op > SEM_VALUE_LIMIT)
		return -ERANGE;
	if (!(operation->sem_flg & SEM_UNDO))
		return 0;

	int owed = request->undo->adjustments[operation->sem_num] - operation->sem_op;
	return owed < INT16_MIN || owed > INT16_MAX ? -ERANGE : 0;
}

/* `direction` is 1 to do it, or -1 to take it back. */
static void apply_operation(struct sem_set *set, const struct sem_request *request,
			    const struct sembuf *operation, int direction)
{
	int change = operation->sem_op * direction;

	set->members[operation->sem_num].value += change;
	if (operation->sem_flg & SEM_UNDO) {
		int16_t *owed = &request->undo->adjustments[operation->sem_num];

		*owed = (int16_t)(*owed - change);
	}
}

/* Does all of the request or none. Returns 0, MUST_WAIT or an error. */
static int request_try(struct sem_set *set, struct sem_request *request)
{
	for (size_t done = 0; done < request->count; done++) {
		int result = check_operation(set, request, &request->operations[done]);

		if (result != 0) {
			request->blocked_on = &request->operations[done];
			while (done-- > 0)
				apply_operation(set, request, &request->operations[done], -1);
			return result;
		}
		apply_operation(set, request, &request->operations[done], 1);
	}
	for (size_t i = 0; i < request->count; i++)
		ipc_note_user(&set->members[request->operations[i].sem_num].last_user,
			      request->task);
	set->operation_time = ipc_now();
	return 0;
}

static bool request_alters(const struct sem_request *request)
{
	for (size_t i = 0; i < request->count; i++)
		if (request->operations[i].sem_op != 0)
			return true;
	return false;
}

/* Returns true at the first request that changes a value. */
static bool serve_requests(struct sem_set *set, bool altering)
{
	list_for_each_safe(struct sem_request, request, &set->requests, link) {
		int result =
			request_alters(request) == altering ? request_try(set, request) : MUST_WAIT;

		if (result != MUST_WAIT)
			request_finish(request, result);
		if (result == 0 && altering)
			return true;
	}
	return false;
}

void sem_set_changed(struct sem_set *set)
{
	do
		serve_requests(set, false);
	while (serve_requests(set, true));
}

static void *undo_list_new(struct snapshot *snapshot UNUSED)
{
	struct sem_undo_list *list = charged_alloc(sizeof(*list));
	if (!list)
		return NULL;

	list->references = 1;
	list_init(&list->undos);
	return list;
}

static void undo_list_get(void *object)
{
	struct sem_undo_list *list = object;

	list->references++;
}

static void undo_list_put(void *object)
{
	struct sem_undo_list *list = object;

	if (--list->references > 0)
		return;
	list_for_each_safe(struct sem_undo, undo, &list->undos, list_link)
		undo_free(undo);
	charged_free(list);
}

static struct sem_undo_list *undo_list_of(struct task *task)
{
	if (!task->sem_undo)
		task->sem_undo = undo_list_new(NULL);
	return task->sem_undo;
}

/* Finds or makes the list's record for the set. NULL if `list` is, or when memory is short. */
static struct sem_undo *undo_of(struct sem_undo_list *list, struct sem_set *set)
{
	if (!list)
		return NULL;
	list_for_each(struct sem_undo, undo, &list->undos, list_link)
		if (undo->set == set)
			return undo;

	struct sem_undo *undo = charged_alloc(sizeof(*undo) + set->object.units * sizeof(int16_t));
	if (!undo)
		return NULL;

	undo->set = set;
	undo->list = list;
	list_append(&set->undos, &undo->set_link);
	list_append(&list->undos, &undo->list_link);
	return undo;
}

int sem_undo_share(struct task *child, struct task *parent)
{
	struct sem_undo_list *list = undo_list_of(parent);

	if (!list)
		return -ENOMEM;
	undo_list_get(list);
	child->sem_undo = list;
	return 0;
}

static void undo_apply(const struct task *task, const struct sem_undo *undo)
{
	for (size_t i = 0; i < undo->set->object.units; i++) {
		struct semaphore *member = &undo->set->members[i];

		if (undo->adjustments[i] == 0)
			continue;
		member->value = MIN(MAX(member->value + undo->adjustments[i], 0), SEM_VALUE_LIMIT);
		ipc_note_user(&member->last_user, task);
	}
	sem_set_changed(undo->set);
}

void sem_undo_leave(struct task *task)
{
	struct sem_undo_list *list = TAKE(task->sem_undo);

	if (!list)
		return;
	if (list->references == 1)
		list_for_each(struct sem_undo, undo, &list->undos, list_link)
			undo_apply(task, undo);
	undo_list_put(list);
}

static int request_prepare(struct sem_request *request, int id, struct sem_set **set)
{
	struct task *task = request->task;
	int access = request_alters(request) ? IPC_MAY_WRITE : IPC_MAY_READ;
	struct ipc_object *object;

	int result = ipc_find(task, ipc_table_of(task, IPC_KIND_SEMAPHORES), id, access, &object);
	if (result == -EINVAL)
		return result;

	*set = sem_set_of(object);
	for (size_t i = 0; i < request->count; i++) {
		if (request->operations[i].sem_num >= object->units)
			return -EFBIG;
		if (result == 0 && (request->operations[i].sem_flg & SEM_UNDO) && !request->undo) {
			request->undo = undo_of(undo_list_of(task), *set);
			result = request->undo ? 0 : -ENOMEM;
		}
	}
	return result;
}

static int request_wait(struct sem_set *set, struct sem_request *request, int64_t deadline)
{
	int result = 0;

	list_append(&set->requests, &request->link);
	while (list_is_linked(&request->link) && result == 0)
		result = task_sleep(request->task, deadline);
	if (!list_is_linked(&request->link))
		return request->result;

	list_remove(&request->link);
	return result == -ETIMEDOUT ? -EAGAIN : -ERESTARTNOHAND;
}

long sem_operate(struct task *task, int id, uaddr_t operations, unsigned count, int64_t deadline)
{
	if (count > ipc_space_of(task)->limits[IPC_SEMOPM])
		return -E2BIG;
	if (count == 0)
		return -EINVAL;

	AUTO(charged_free) struct sembuf *copy = charged_alloc(count * sizeof(*copy));
	if (!copy)
		return -ENOMEM;
	if (copy_from_guest(task, copy, operations, count * sizeof(*copy)) < 0)
		return -EFAULT;

	struct sem_request request = { .task = task, .operations = copy, .count = count };
	struct sem_set *set;
	int result = request_prepare(&request, id, &set) ?: request_try(set, &request);
	if (result == 0 && request_alters(&request))
		sem_set_changed(set);
	return result == MUST_WAIT ? request_wait(set, &request, deadline) : result;
}

/* A list's records are saved with their sets. */
static void undo_list_visit(struct snapshot *snapshot UNUSED, void *object UNUSED)
{
}

static const struct snapshot_kind undo_list_kind = {
	.name = "semaphore undo list",
	.create = undo_list_new,
	.visit = undo_list_visit,
	.get = undo_list_get,
	.put = undo_list_put,
};

void sem_undo_snapshot(struct snapshot *snapshot, struct task *task)
{
	snapshot_ref(snapshot, &undo_list_kind, &task->sem_undo);
}

/* Each record follows its list, and a NULL list ends them. */
static void visit_undos(struct snapshot *snapshot, struct sem_set *set)
{
	struct sem_undo *undo = list_first(&set->undos, struct sem_undo, set_link);

	for (;;) {
		struct sem_undo_list *list = undo ? undo->list : NULL;

		snapshot_link(snapshot, &undo_list_kind, &list);
		if (!list)
			return;
		undo = undo_of(list, set);
		if (!snapshot_check_memory(snapshot, undo))
			return;
		snapshot_bytes(snapshot, undo->adjustments, set->object.units * sizeof(int16_t));
		undo = list_next(&set->undos, undo, set_link);
	}
}

struct ipc_object *sem_visit(struct snapshot *snapshot, struct ipc_object *object)
{
	size_t count = snapshot_count(snapshot, object ? object->units : 0, INT32_MAX);
	struct sem_set *set = object ? sem_set_of(object) : sem_set_new(count);
	if (!set)
		return NULL;

	SNAPSHOT_FIELD(snapshot, "sem.operation_time", set->operation_time);
	for (struct semaphore *member = set->members; member < set->members + count; member++) {
		SNAPSHOT_FIELD(snapshot, "sem.value", member->value);
		snapshot_check(snapshot, member->value >= 0 && member->value <= SEM_VALUE_LIMIT,
			       "semaphore value");
		snapshot_pid(snapshot, &member->last_user);
	}
	visit_undos(snapshot, set);
	return &set->object;
}
