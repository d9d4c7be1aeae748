#include "ipc/mqueue_state.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>

#include "kernel/charge.h"
#include "kernel/container.h"
#include "kernel/signal.h"
#include "kernel/uaccess.h"
#include "kernel/uio.h"
#include "kernel/wait.h"
#include "net/netlink/netlink.h"
#include "vfs/context.h"
#include "vfs/file_snapshot.h"

#define MESSAGE_OVERHEAD 96 /* what Linux counts against RLIMIT_MSGQUEUE */

/* The last byte of a cookie. */
enum {
	COOKIE_WOKEN = 1,
	COOKIE_REMOVED,
};

static const struct file_ops mqueue_ops;

static void listener_forget(struct mqueue *queue, unsigned char reason)
{
	struct file *socket = queue->notice.socket;

	queue->notice.cookie[MQUEUE_COOKIE_SIZE - 1] = reason;
	if (socket)
		netlink_deliver(socket, queue->notice.cookie, MQUEUE_COOKIE_SIZE);
	pid_put(TAKE(queue->listener));
	queue->listener_file = NULL;
	queue->notice = (struct mqueue_notice){ 0 };
	file_put(socket);
}

static void listener_tell(struct mqueue *queue, const struct task *sender)
{
	struct process *process = queue->listener->process;

	if (process && queue->notice.notify == SIGEV_SIGNAL && queue->notice.signo != 0) {
		siginfo_t info = signal_from_task(sender, queue->notice.signo, SI_MESGQ);

		info.si_value = queue->notice.value;
		signal_send_process(process, &info);
	}
	listener_forget(queue, COOKIE_WOKEN);
}

void mqueue_put(struct mqueue *queue)
{
	if (--queue->references > 0)
		return;
	list_for_each_safe(struct queued_message, message, &queue->messages, link)
		charged_free(message);
	charged_free(queue);
}

struct mqueue *mqueue_find(const struct ipc_space *space, const char *name)
{
	list_for_each(struct mqueue, queue, &space->queues, link)
		if (strcmp(queue->name, name) == 0)
			return queue;
	return NULL;
}

static int check_name(const char *name)
{
	if (name[0] == '\0')
		return -ENOENT;
	if (strchr(name, '/') || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
		return -EACCES;
	return strlen(name) > NAME_MAX ? -ENAMETOOLONG : 0;
}

static uint64_t queue_cost(int64_t capacity, int64_t message_size)
{
	return capacity * (message_size + MESSAGE_OVERHEAD);
}

static int check_creation(const struct task *task, int64_t capacity, int64_t message_size)
{
	const struct ipc_space *space = task_container(task)->ipc;
	bool privileged = cred_capable(task->cred, CAP_SYS_RESOURCE);
	uint64_t most = privileged ? MQUEUE_MESSAGES_HARD : space->limits[IPC_QUEUE_MESSAGES_MAX];
	uint64_t largest =
		privileged ? MQUEUE_MESSAGE_SIZE_HARD : space->limits[IPC_QUEUE_MESSAGE_SIZE_MAX];

	if (space->queue_count >= space->limits[IPC_QUEUES_MAX] && !privileged)
		return -ENOSPC;
	if (capacity <= 0 || message_size <= 0 || (uint64_t)capacity > most ||
	    (uint64_t)message_size > largest)
		return -EINVAL;

	uint64_t cost = queue_cost(capacity, message_size);
	list_for_each(struct mqueue, queue, &space->queues, link)
		if (queue->attr.uid == task->cred->fsuid)
			cost += queue_cost(queue->capacity, queue->message_size);
	return cost > task_rlimit(task, RLIMIT_MSGQUEUE) ? -EMFILE : 0;
}

struct mqueue *mqueue_new(void)
{
	struct mqueue *queue = charged_alloc(sizeof(*queue));
	static long last_serial;

	if (!queue)
		return NULL;
	queue->references = 1;
	queue->serial = ++last_serial;
	list_init(&queue->messages);
	waitq_init(&queue->changed);
	return queue;
}

static int queue_create(struct task *task, const char *name, mode_t mode,
			const struct mqueue_attributes *attributes, struct mqueue **made)
{
	struct ipc_space *space = task_container(task)->ipc;
	const uint64_t *limits = space->limits;
	const struct mqueue_attributes usual = {
		.capacity = (int64_t)MIN(limits[IPC_QUEUE_MESSAGES_DEFAULT],
					 limits[IPC_QUEUE_MESSAGES_MAX]),
		.message_size = (int64_t)MIN(limits[IPC_QUEUE_MESSAGE_SIZE_DEFAULT],
					     limits[IPC_QUEUE_MESSAGE_SIZE_MAX]),
	};

	attributes = attributes ?: &usual;
	int result = check_creation(task, attributes->capacity, attributes->message_size);
	if (result < 0)
		return result;

	*made = mqueue_new();
	if (!*made)
		return -ENOMEM;

	list_append(&space->queues, &(*made)->link);
	space->queue_count++;
	memcpy((*made)->name, name, strlen(name) + 1);
	(*made)->capacity = attributes->capacity;
	(*made)->message_size = attributes->message_size;
	(*made)->attr.mode = S_IFREG | (mode & ALLPERMS & ~task->fs->umask);
	(*made)->attr.uid = task->cred->fsuid;
	(*made)->attr.gid = task->cred->fsgid;
	return 0;
}

static int check_reopening(const struct task *task, const struct mqueue *queue, unsigned flags)
{
	unsigned access = flags & O_ACCMODE;

	if ((flags & O_CREAT) && (flags & O_EXCL))
		return -EEXIST;
	if (access == O_ACCMODE)
		return -EINVAL;
	return attr_permits(&queue->attr, task->cred,
			    (access == O_WRONLY ? 0 : PERMIT_READ) |
				    (access == O_RDONLY ? 0 : PERMIT_WRITE));
}

static struct file *queue_file_new(struct mqueue *queue, unsigned flags)
{
	struct file *file = file_new(&mqueue_ops, flags & (O_ACCMODE | O_NONBLOCK), queue);
	if (!file)
		return NULL;

	queue->references++;
	file->anon.mode = queue->attr.mode & ALLPERMS;
	file->anon.uid = queue->attr.uid;
	file->anon.gid = queue->attr.gid;
	return file;
}

int mqueue_open(struct task *task, const char *name, unsigned flags, mode_t mode,
		const struct mqueue_attributes *attributes, struct file **opened)
{
	struct mqueue *queue = mqueue_find(task_container(task)->ipc, name);
	int result = check_name(name);

	if (result == 0 && queue)
		result = check_reopening(task, queue, flags);
	else if (result == 0)
		result = flags & O_CREAT ? queue_create(task, name, mode, attributes, &queue)
					 : -ENOENT;
	if (result < 0)
		return result;

	*opened = queue_file_new(queue, flags);
	return *opened ? 0 : -ENOMEM;
}

static void queue_unlink(struct ipc_space *space, struct mqueue *queue)
{
	list_remove(&queue->link);
	space->queue_count--;
	mqueue_put(queue);
}

int mqueue_unlink(struct task *task, const char *name)
{
	struct ipc_space *space = task_container(task)->ipc;
	struct mqueue *queue = mqueue_find(space, name);

	if (!queue)
		return check_name(name) ?: -ENOENT;

	/* Their directory is root's, and sticky. */
	uid_t uid = task->cred->fsuid;
	if (uid != queue->attr.uid && uid != 0 && !cred_capable(task->cred, CAP_FOWNER))
		return -EPERM;
	queue_unlink(space, queue);
	return 0;
}

void mqueue_unlink_all(struct ipc_space *space)
{
	list_for_each_safe(struct mqueue, queue, &space->queues, link)
		queue_unlink(space, queue);
}

static struct mqueue *queue_of(const struct file *file, unsigned mode)
{
	return file && file->ops == &mqueue_ops && (file->mode & mode) == mode ? file->private
									       : NULL;
}

static unsigned readiness(const struct mqueue *queue)
{
	return (queue->count > 0 ? POLLIN | POLLRDNORM : 0) |
	       (queue->count < queue->capacity ? POLLOUT | POLLWRNORM : 0);
}

static int wait_until_ready(struct task *task, struct file *file, unsigned event, int64_t deadline)
{
	struct mqueue *queue = file->private;
	int result = 0;

	while (!(readiness(queue) & event)) {
		if (result < 0 || (file->flags & O_NONBLOCK))
			return result ?: -EAGAIN;
		queue->receivers += event == POLLIN;
		result = task_wait(task, &queue->changed, event, deadline);
		queue->receivers -= event == POLLIN;
	}
	return 0;
}

void mqueue_insert(struct mqueue *queue, struct queued_message *message)
{
	struct list *before = queue->messages.prev;

	while (before != &queue->messages &&
	       container_of(before, struct queued_message, link)->priority < message->priority)
		before = before->prev;
	list_prepend(before, &message->link);
	queue->count++;
	queue->bytes += (int64_t)message->size;
}

long mqueue_send(struct task *task, struct file *file, uaddr_t from, size_t size, unsigned priority,
		 int64_t deadline)
{
	struct mqueue *queue = queue_of(file, FILE_WRITABLE);

	if (priority >= MQUEUE_PRIORITIES)
		return -EINVAL;
	if (!queue)
		return -EBADF;
	if (size > (size_t)queue->message_size)
		return -EMSGSIZE;

	AUTO(charged_free) struct queued_message *message = charged_alloc(sizeof(*message) + size);
	if (!message)
		return -ENOMEM;
	if (size > 0 && copy_from_guest(task, message->text, from, size) < 0)
		return -EFAULT;

	int result = wait_until_ready(task, file, POLLOUT, deadline);
	if (result < 0)
		return result;

	message->priority = priority;
	message->size = size;
	mqueue_insert(queue, TAKE(message));
	if (queue->listener && queue->count == 1 && queue->receivers == 0)
		listener_tell(queue, task);
	waitq_wake(&queue->changed, POLLIN | POLLRDNORM);
	return 0;
}

long mqueue_receive(struct task *task, struct file *file, uaddr_t to, size_t size,
		    unsigned *priority, int64_t deadline)
{
	struct mqueue *queue = queue_of(file, FILE_READABLE);

	if (!queue)
		return -EBADF;
	if (size < (size_t)queue->message_size)
		return -EMSGSIZE;

	int result = wait_until_ready(task, file, POLLIN, deadline);
	if (result < 0)
		return result;

	AUTO(charged_free)
	struct queued_message *message =
		container_of(queue->messages.next, struct queued_message, link);
	list_remove(&message->link);
	queue->count--;
	queue->bytes -= (int64_t)message->size;
	waitq_wake(&queue->changed, POLLOUT | POLLWRNORM);

	*priority = message->priority;
	if (message->size > 0 && copy_to_guest(task, to, message->text, message->size) < 0)
		return -EFAULT;
	return (long)message->size;
}

int mqueue_notify(struct task *task, struct file *file, const struct mqueue_notice *notice)
{
	struct mqueue *queue = queue_of(file, 0);
	if (!queue)
		return -EBADF;

	const struct process *holder = queue->listener ? queue->listener->process : NULL;
	if (holder && !holder->zombie && (notice || holder != task->process))
		return notice ? -EBUSY : 0;

	listener_forget(queue, COOKIE_REMOVED);
	if (notice) {
		queue->listener = pid_get(task->process->pid);
		queue->listener_file = file;
		queue->notice = *notice;
		if (notice->socket)
			file_get(notice->socket);
	}
	return 0;
}

int mqueue_get_attributes(const struct file *file, struct mqueue_attributes *attributes)
{
	const struct mqueue *queue = queue_of(file, 0);
	if (!queue)
		return -EBADF;

	*attributes = (struct mqueue_attributes){
		.flags = file->flags & O_NONBLOCK,
		.capacity = queue->capacity,
		.message_size = queue->message_size,
		.count = queue->count,
	};
	return 0;
}

void mqueue_show(const struct mqueue *queue, const struct task *viewer, struct buffer *out)
{
	buffer_printf(out, "QSIZE:%-10ld NOTIFY:%-5d SIGNO:%-5d NOTIFY_PID:%-6d\n", queue->bytes,
		      queue->notice.notify,
		      queue->notice.notify == SIGEV_SIGNAL ? queue->notice.signo : 0,
		      pid_number(queue->listener, viewer));
}

static long mqueue_read(struct file *file, struct uio *dst, struct file_io *io)
{
	AUTO(buffer_fini) struct buffer text = { 0 };

	mqueue_show(file->private, io->task, &text);
	if ((uint64_t)io->pos >= text.size)
		return 0;

	long count = uio_copy_out(dst, text.data + io->pos, text.size - io->pos);
	io->pos += MAX(count, 0);
	return count;
}

static int64_t mqueue_seek(struct file *file, int64_t offset, int whence)
{
	return file_seek_within(file, offset, whence, MQUEUE_STATUS_SIZE);
}

static unsigned mqueue_poll(struct file *file, struct poll_table *table)
{
	struct mqueue *queue = file->private;

	poll_watch(table, &queue->changed);
	return readiness(queue);
}

static void mqueue_release(struct file *file)
{
	struct mqueue *queue = file->private;

	if (queue->listener_file == file)
		listener_forget(queue, COOKIE_REMOVED);
	mqueue_put(queue);
}

static const struct file_ops mqueue_ops = {
	.name = "mqueue",
	.read = mqueue_read,
	.seek = mqueue_seek,
	.poll = mqueue_poll,
	.release = mqueue_release,
	.snapshot = mqueue_snapshot_file,
};
FILE_KIND(mqueue_ops);
