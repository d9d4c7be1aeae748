/* POSIX message queues in a snapshot. */
#include "ipc/mqueue_state.h"

#include "kernel/charge.h"
#include "vfs/file_snapshot.h"

static void visit_message(struct snapshot *snapshot, struct mqueue *queue,
			  struct queued_message *message)
{
	size_t size = snapshot_count(snapshot, message ? message->size : 0, queue->message_size);

	if (!message)
		message = charged_alloc(sizeof(*message) + size);
	if (!snapshot_check_memory(snapshot, message))
		return;

	message->size = size;
	SNAPSHOT_FIELD(snapshot, "mqueue.priority", message->priority);
	snapshot_bytes(snapshot, message->text, size);
	if (snapshot_is_loading(snapshot))
		mqueue_insert(queue, message);
}

static void visit_notice(struct snapshot *snapshot, struct mqueue_notice *notice)
{
	SNAPSHOT_FIELD(snapshot, "mqueue.notify", notice->notify);
	SNAPSHOT_FIELD(snapshot, "mqueue.signo", notice->signo);
	SNAPSHOT_FIELD(snapshot, "mqueue.value", notice->value);
	SNAPSHOT_FIELD(snapshot, "mqueue.cookie", notice->cookie);
	snapshot_file(snapshot, &notice->socket);
	snapshot_check(snapshot,
		       notice->notify != SIGEV_SIGNAL || (unsigned)notice->signo <= SIGNAL_COUNT,
		       "message queue signal");
}

static void visit(struct snapshot *snapshot, void *object)
{
	struct mqueue *queue = object;

	snapshot_text(snapshot, queue->name, sizeof(queue->name));
	SNAPSHOT_FIELD(snapshot, "mqueue.mode", queue->attr.mode);
	SNAPSHOT_FIELD(snapshot, "mqueue.uid", queue->attr.uid);
	SNAPSHOT_FIELD(snapshot, "mqueue.gid", queue->attr.gid);
	SNAPSHOT_FIELD(snapshot, "mqueue.capacity", queue->capacity);
	SNAPSHOT_FIELD(snapshot, "mqueue.message_size", queue->message_size);
	snapshot_check(snapshot,
		       S_ISREG(queue->attr.mode) &&
			       (uint64_t)queue->capacity <= MQUEUE_MESSAGES_HARD &&
			       (uint64_t)queue->message_size <= MQUEUE_MESSAGE_SIZE_HARD,
		       "message queue");
	snapshot_pid(snapshot, &queue->listener);
	visit_notice(snapshot, &queue->notice);

	size_t count = snapshot_count(snapshot, queue->count, queue->capacity);
	list_for_each(struct queued_message, message, &queue->messages, link)
		visit_message(snapshot, queue, message);
	while ((size_t)queue->count < count && !snapshot_has_failed(snapshot))
		visit_message(snapshot, queue, NULL);
}

static void *create(struct snapshot *snapshot UNUSED)
{
	return mqueue_new();
}

static void get(void *object)
{
	struct mqueue *queue = object;

	queue->references++;
}

static void put(void *queue)
{
	mqueue_put(queue);
}

static const struct snapshot_kind kind = {
	.name = "message queue",
	.create = create,
	.visit = visit,
	.get = get,
	.put = put,
};

void mqueue_snapshot_file(struct snapshot *snapshot, struct file *file)
{
	struct mqueue *queue = file->private;
	bool registered = queue && queue->listener_file == file;

	snapshot_ref(snapshot, &kind, &queue);
	snapshot_bool(snapshot, &registered);
	if (!snapshot_check(snapshot, queue, "message queue descriptor"))
		return;
	file->private = queue;
	if (registered)
		queue->listener_file = file;
}

void mqueue_snapshot_names(struct snapshot *snapshot, struct ipc_space *space)
{
	size_t count = snapshot_count(snapshot, space->queue_count, INT_MAX);

	if (!snapshot_is_loading(snapshot)) {
		list_for_each(struct mqueue, queue, &space->queues, link)
			snapshot_ref(snapshot, &kind, &queue);
		return;
	}
	for (; count > 0; count--) {
		struct mqueue *queue = NULL;

		snapshot_ref(snapshot, &kind, &queue);
		if (!snapshot_check(snapshot, queue && !list_is_linked(&queue->link), "queue name"))
			return;
		list_append(&space->queues, &queue->link);
		space->queue_count++;
	}
}
