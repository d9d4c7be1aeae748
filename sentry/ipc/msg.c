/* System V message queues. A sleeper keeps only the id, and looks the queue up again when woken. */
#include "ipc/object.h"

#include <string.h>
#include <sys/msg.h>

#include "kernel/charge.h"
#include "kernel/uaccess.h"
#include "kernel/wait.h"

enum {
	LAST_SENDER,
	LAST_RECEIVER,
};

enum {
	HAS_MESSAGE = 1 << 0,
	HAS_ROOM = 1 << 1,
};

struct message {
	struct list link;
	size_t size;
	int64_t type; /* with `text`, laid out as the guest has it */
	char text[];
};

struct sleeper {
	struct list link;
	struct task *task;
	unsigned awaited;
};

struct msg_queue {
	struct ipc_object object;
	struct list messages;
	struct list sleepers;
	uint64_t count, bytes, capacity;
	time_t send_time, receive_time;
};

static struct msg_queue *queue_of(struct ipc_object *object)
{
	return container_of(object, struct msg_queue, object);
}

static void wake_sleepers(struct msg_queue *queue, unsigned events)
{
	list_for_each_safe(struct sleeper, sleeper, &queue->sleepers, link) {
		if (sleeper->awaited & events) {
			list_remove(&sleeper->link);
			fiber_wake(sleeper->task->fiber);
		}
	}
}

/* These calls never restart after a handler. */
static int sleep_on(struct task *task, struct msg_queue *queue, unsigned awaited)
{
	struct sleeper sleeper = { .task = task, .awaited = awaited };
	struct ipc_object *still_there;
	int id = queue->object.id;

	list_append(&queue->sleepers, &sleeper.link);
	int result = task_sleep(task, NO_DEADLINE);
	list_remove(&sleeper.link);

	if (ipc_find(task, ipc_table_of(task, IPC_KIND_MESSAGES), id, 0, &still_there) < 0)
		return -EIDRM;
	return result < 0 ? -ERESTARTNOHAND : 0;
}

static void queue_release(struct ipc_object *object)
{
	struct msg_queue *queue = queue_of(object);

	wake_sleepers(queue, HAS_MESSAGE | HAS_ROOM);
	list_for_each_safe(struct message, message, &queue->messages, link)
		charged_free(message);
}

static struct msg_queue *queue_new(void)
{
	struct msg_queue *queue = charged_alloc(sizeof(*queue));
	if (!queue)
		return NULL;

	list_init(&queue->messages);
	list_init(&queue->sleepers);
	queue->object.release = queue_release;
	return queue;
}

static void queue_append(struct msg_queue *queue, struct message *message)
{
	list_append(&queue->messages, &message->link);
	queue->count++;
	queue->bytes += message->size;
}

long msg_get(struct task *task, key_t key, int flags)
{
	struct ipc_table *table = ipc_table_of(task, IPC_KIND_MESSAGES);
	const uint64_t *limits = ipc_space_of(task)->limits;
	struct ipc_object *found;

	int result = ipc_lookup_key(table, key, flags, &found);
	if (result < 0 || found)
		return result ?: ipc_open(task, found, flags);

	struct msg_queue *queue = queue_new();
	if (!queue)
		return -ENOMEM;

	queue->capacity = limits[IPC_MSGMNB];
	return ipc_add(task, table, &queue->object, key, flags, limits[IPC_MSGMNI]);
}

static int find_queue(struct task *task, int id, int access, struct msg_queue **queue)
{
	struct ipc_object *object;
	int result = ipc_find(task, ipc_table_of(task, IPC_KIND_MESSAGES), id, access, &object);

	if (result == 0)
		*queue = queue_of(object);
	return result;
}

static void queue_add(struct task *task, struct msg_queue *queue, struct message *message)
{
	queue_append(queue, message);
	queue->send_time = ipc_now();
	ipc_note_user(&queue->object.last_user[LAST_SENDER], task);
	wake_sleepers(queue, HAS_MESSAGE);
}

long msg_send(struct task *task, int id, uaddr_t from, size_t size, int flags)
{
	if (size > ipc_space_of(task)->limits[IPC_MSGMAX] || id < 0)
		return -EINVAL;

	AUTO(charged_free) struct message *message = charged_alloc(sizeof(*message) + size);
	if (!message)
		return -ENOMEM;
	if (copy_from_guest(task, &message->type, from, sizeof(message->type) + size) < 0)
		return -EFAULT;
	if (message->type < 1)
		return -EINVAL;
	message->size = size;

	for (;;) {
		struct msg_queue *queue = NULL;
		int result = find_queue(task, id, IPC_MAY_WRITE, &queue);
		if (result < 0)
			return result;

		if (queue->bytes + size <= queue->capacity && queue->count < queue->capacity) {
			queue_add(task, queue, TAKE(message));
			return 0;
		}
		result = flags & IPC_NOWAIT ? -EAGAIN : sleep_on(task, queue, HAS_ROOM);
		if (result < 0)
			return result;
	}
}

static struct message *choose(const struct msg_queue *queue, int64_t type, int flags)
{
	struct message *lowest = NULL;
	int64_t position = 0;

	list_for_each(struct message, message, &queue->messages, link) {
		if (flags & MSG_COPY) {
			if (position++ == type)
				return message;
		} else if (type < 0) {
			if (-message->type >= type && (!lowest || message->type < lowest->type))
				lowest = message;
		} else if (type == 0 || (message->type == type) == !(flags & MSG_EXCEPT)) {
			return message;
		}
	}
	return lowest;
}

static long deliver(struct task *task, struct msg_queue *queue, struct message *message, uaddr_t to,
		    size_t size, int flags)
{
	if (message->size > size && !(flags & MSG_NOERROR))
		return -E2BIG;
	if (message->size > size && (flags & MSG_COPY))
		return -EINVAL;

	size = MIN(size, message->size);
	int result = copy_to_guest(task, to, &message->type, sizeof(message->type) + size);
	if (!(flags & MSG_COPY)) {
		queue->count--;
		queue->bytes -= message->size;
		queue->receive_time = ipc_now();
		ipc_note_user(&queue->object.last_user[LAST_RECEIVER], task);
		list_remove(&message->link);
		charged_free(message);
		wake_sleepers(queue, HAS_ROOM);
	}
	return result ?: (long)size;
}

long msg_receive(struct task *task, int id, uaddr_t to, size_t size, int64_t type, int flags)
{
	if ((ssize_t)size < 0 ||
	    ((flags & MSG_COPY) && ((flags & MSG_EXCEPT) || !(flags & IPC_NOWAIT))))
		return -EINVAL;

	for (;;) {
		struct msg_queue *queue = NULL;
		int result = find_queue(task, id, IPC_MAY_READ, &queue);
		if (result < 0)
			return result;

		struct message *message = choose(queue, type, flags);
		if (message)
			return deliver(task, queue, message, to, size, flags);
		result = flags & IPC_NOWAIT ? -ENOMSG : sleep_on(task, queue, HAS_MESSAGE);
		if (result < 0)
			return result;
	}
}

static struct msqid_ds queue_status(const struct task *viewer, struct ipc_object *object)
{
	const struct msg_queue *queue = queue_of(object);

	return (struct msqid_ds){
		.msg_perm = object->perm,
		.msg_stime = queue->send_time,
		.msg_rtime = queue->receive_time,
		.msg_ctime = object->change_time,
		.__msg_cbytes = queue->bytes,
		.msg_qnum = queue->count,
		.msg_qbytes = queue->capacity,
		.msg_lspid = pid_number(object->last_user[LAST_SENDER], viewer),
		.msg_lrpid = pid_number(object->last_user[LAST_RECEIVER], viewer),
	};
}

static long put_status(struct task *task, int id, int command, uaddr_t to)
{
	const struct ipc_table *table = ipc_table_of(task, IPC_KIND_MESSAGES);
	struct ipc_object *object;

	int result = ipc_find_for_status(task, table, id, command, MSG_STAT_ANY, &object);
	if (result < 0)
		return result;

	struct msqid_ds status = queue_status(task, object);
	return copy_to_guest(task, to, &status, sizeof(status)) ?: result;
}

static long put_info(struct task *task, int command, uaddr_t to)
{
	const struct ipc_table *table = ipc_table_of(task, IPC_KIND_MESSAGES);
	const uint64_t *limits = ipc_space_of(task)->limits;
	struct msginfo info;

	memset(&info, 0, sizeof(info));
	info.msgmax = (int)limits[IPC_MSGMAX];
	info.msgmnb = (int)limits[IPC_MSGMNB];
	info.msgmni = (int)limits[IPC_MSGMNI];
	for (struct ipc_object *object = NULL;
	     command == MSG_INFO && (object = ipc_next(table, object));) {
		info.msgpool++;
		info.msgmap += (int)queue_of(object)->count;
		info.msgtql += (int)queue_of(object)->bytes;
	}
	return copy_to_guest(task, to, &info, sizeof(info)) ?: ipc_highest_slot(table);
}

static long change(struct task *task, int id, uaddr_t from)
{
	struct ipc_object *object;
	struct msqid_ds wanted;

	int result = copy_from_guest(task, &wanted, from, sizeof(wanted));
	if (result == 0)
		result = ipc_find_owned(task, ipc_table_of(task, IPC_KIND_MESSAGES), id, &object);
	if (result < 0)
		return result;
	if (wanted.msg_qbytes > ipc_space_of(task)->limits[IPC_MSGMNB] &&
	    !cred_capable(task->cred, CAP_SYS_RESOURCE))
		return -EPERM;

	result = ipc_change_owner(object, &wanted.msg_perm);
	if (result == 0) {
		queue_of(object)->capacity = wanted.msg_qbytes;
		wake_sleepers(queue_of(object), HAS_MESSAGE | HAS_ROOM);
	}
	return result;
}

long msg_control(struct task *task, int id, int command, uaddr_t argument)
{
	if (id < 0)
		return -EINVAL;

	switch (command) {
	case IPC_INFO:
	case MSG_INFO:
		return put_info(task, command, argument);
	case IPC_STAT:
	case MSG_STAT:
	case MSG_STAT_ANY:
		return put_status(task, id, command, argument);
	case IPC_SET:
		return change(task, id, argument);
	case IPC_RMID:
		return ipc_remove(task, ipc_table_of(task, IPC_KIND_MESSAGES), id);
	default:
		return -EINVAL;
	}
}

void msg_show(const struct task *viewer, struct buffer *out)
{
	const struct ipc_table *table = ipc_table_of(viewer, IPC_KIND_MESSAGES);

	buffer_add_text(out, "       key      msqid perms      cbytes       qnum lspid lrpid   uid"
			     "   gid  cuid  cgid      stime      rtime      ctime\n");
	for (struct ipc_object *object = NULL; (object = ipc_next(table, object));) {
		struct msqid_ds status = queue_status(viewer, object);

		buffer_printf(out, "%10d %10d  %4o  %10lu %10lu %5d %5d", object->perm.__key,
			      object->id, object->perm.mode, status.__msg_cbytes, status.msg_qnum,
			      status.msg_lspid, status.msg_lrpid);
		ipc_show_owner(object, out);
		buffer_printf(out, " %10ld %10ld %10ld\n", status.msg_stime, status.msg_rtime,
			      status.msg_ctime);
	}
}

static void load_message(struct snapshot *snapshot, struct msg_queue *queue)
{
	size_t size = snapshot_count(snapshot, 0, INT32_MAX);
	struct message *message = charged_alloc(sizeof(*message) + size);

	if (!snapshot_check_memory(snapshot, message))
		return;
	message->size = size;
	SNAPSHOT_FIELD(snapshot, "msg.type", message->type);
	snapshot_bytes(snapshot, message->text, size);
	snapshot_check(snapshot, message->type > 0, "message type");
	queue_append(queue, message);
}

struct ipc_object *msg_visit(struct snapshot *snapshot, struct ipc_object *object)
{
	struct msg_queue *queue = object ? queue_of(object) : queue_new();
	if (!queue)
		return NULL;

	SNAPSHOT_FIELD(snapshot, "msg.capacity", queue->capacity);
	SNAPSHOT_FIELD(snapshot, "msg.send_time", queue->send_time);
	SNAPSHOT_FIELD(snapshot, "msg.receive_time", queue->receive_time);

	size_t count = snapshot_count(snapshot, queue->count, INT32_MAX);
	list_for_each(struct message, message, &queue->messages, link) {
		snapshot_count(snapshot, message->size, INT32_MAX);
		SNAPSHOT_FIELD(snapshot, "msg.type", message->type);
		snapshot_bytes(snapshot, message->text, message->size);
	}
	while (queue->count < count && !snapshot_has_failed(snapshot))
		load_message(snapshot, queue);
	return &queue->object;
}
