/* semctl(), and /proc/sysvipc/sem. */
#include "ipc/sem_set.h"

#include "kernel/charge.h"
#include "kernel/uaccess.h"

static struct ipc_table *sets_of(const struct task *task)
{
	return ipc_table_of(task, IPC_KIND_SEMAPHORES);
}

static long put_info(struct task *task, int command, uaddr_t to)
{
	const struct ipc_table *table = sets_of(task);
	const uint64_t *limits = ipc_space_of(task)->limits;
	const struct seminfo info = {
		.semmap = (int)limits[IPC_SEMMNS],
		.semmni = (int)limits[IPC_SEMMNI],
		.semmns = (int)limits[IPC_SEMMNS],
		.semmnu = (int)limits[IPC_SEMMNS],
		.semmsl = (int)limits[IPC_SEMMSL],
		.semopm = (int)limits[IPC_SEMOPM],
		.semume = (int)limits[IPC_SEMOPM],
		.semusz = command == SEM_INFO ? (int)table->count : (int)sizeof(struct sem_undo),
		.semvmx = SEM_VALUE_LIMIT,
		.semaem = command == SEM_INFO ? (int)table->units : SEM_VALUE_LIMIT,
	};

	return copy_to_guest(task, to, &info, sizeof(info)) ?: ipc_highest_slot(table);
}

static long put_status(struct task *task, int id, int command, uaddr_t to)
{
	struct ipc_object *object;
	int result = ipc_find_for_status(task, sets_of(task), id, command, SEM_STAT_ANY, &object);

	if (result < 0)
		return result;

	const struct semid_ds status = {
		.sem_perm = object->perm,
		.sem_otime = sem_set_of(object)->operation_time,
		.sem_ctime = object->change_time,
		.sem_nsems = object->units,
	};
	return copy_to_guest(task, to, &status, sizeof(status)) ?: result;
}

static long change(struct task *task, int id, uaddr_t from)
{
	struct ipc_object *object;
	struct semid_ds wanted;

	if (copy_from_guest(task, &wanted, from, sizeof(wanted)) < 0)
		return -EFAULT;
	return ipc_find_owned(task, sets_of(task), id, &object)
		       ?: ipc_change_owner(object, &wanted.sem_perm);
}

static long count_waiting(const struct sem_set *set, int number, bool for_zero)
{
	long count = 0;

	list_for_each(struct sem_request, request, &set->requests, link)
		count += request->blocked_on->sem_num == number &&
			 (request->blocked_on->sem_op == 0) == for_zero;
	return count;
}

/* Setting a value cancels what anyone would have undone. */
static void assign(const struct task *task, struct sem_set *set, size_t number, int value)
{
	set->members[number].value = value;
	set->object.change_time = ipc_now();
	ipc_note_user(&set->members[number].last_user, task);
	list_for_each(struct sem_undo, undo, &set->undos, set_link)
		undo->adjustments[number] = 0;
}

static long control_one(struct task *task, struct sem_set *set, int number, int command, int value)
{
	if (number < 0 || (uint64_t)number >= set->object.units)
		return -EINVAL;

	switch (command) {
	case GETVAL:
		return set->members[number].value;
	case GETPID:
		return pid_number(set->members[number].last_user, task);
	case SETVAL:
		assign(task, set, number, value);
		sem_set_changed(set);
		return 0;
	default:
		return count_waiting(set, number, command == GETZCNT);
	}
}

static long control_all(struct task *task, struct sem_set *set, int command, uaddr_t array)
{
	size_t count = set->object.units;

	AUTO(charged_free) uint16_t *values = charged_alloc(count * sizeof(*values));
	if (!values)
		return -ENOMEM;

	if (command == GETALL) {
		for (size_t i = 0; i < count; i++)
			values[i] = set->members[i].value;
		return copy_to_guest(task, array, values, count * sizeof(*values));
	}

	if (copy_from_guest(task, values, array, count * sizeof(*values)) < 0)
		return -EFAULT;
	for (size_t i = 0; i < count; i++)
		if (values[i] > SEM_VALUE_LIMIT)
			return -ERANGE;
	for (size_t i = 0; i < count; i++)
		assign(task, set, i, values[i]);
	sem_set_changed(set);
	return 0;
}

static long control_values(struct task *task, int id, int number, int command, uint64_t argument)
{
	int access = command == SETVAL || command == SETALL ? IPC_MAY_WRITE : IPC_MAY_READ;
	struct ipc_object *object;

	if (command == SETVAL && (uint32_t)argument > SEM_VALUE_LIMIT)
		return -ERANGE;

	int result = ipc_find(task, sets_of(task), id, access, &object);
	if (result < 0)
		return result;
	if (command == GETALL || command == SETALL)
		return control_all(task, sem_set_of(object), command, uaddr(argument));
	return control_one(task, sem_set_of(object), number, command, (int)argument);
}

long sem_control(struct task *task, int id, int number, int command, uint64_t argument)
{
	if (id < 0)
		return -EINVAL;

	switch (command) {
	case IPC_INFO:
	case SEM_INFO:
		return put_info(task, command, uaddr(argument));
	case IPC_STAT:
	case SEM_STAT:
	case SEM_STAT_ANY:
		return put_status(task, id, command, uaddr(argument));
	case IPC_SET:
		return change(task, id, uaddr(argument));
	case IPC_RMID:
		return ipc_remove(task, sets_of(task), id);
	case GETVAL:
	case GETPID:
	case GETNCNT:
	case GETZCNT:
	case GETALL:
	case SETVAL:
	case SETALL:
		return control_values(task, id, number, command, argument);
	default:
		return -EINVAL;
	}
}

void sem_show(const struct task *viewer, struct buffer *out)
{
	buffer_add_text(out, "       key      semid perms      nsems   uid   gid  cuid  cgid"
			     "      otime      ctime\n");
	for (struct ipc_object *object = NULL; (object = ipc_next(sets_of(viewer), object));) {
		buffer_printf(out, "%10d %10d  %4o %10lu", object->perm.__key, object->id,
			      object->perm.mode, object->units);
		ipc_show_owner(object, out);
		buffer_printf(out, " %10ld %10ld\n", sem_set_of(object)->operation_time,
			      object->change_time);
	}
}
