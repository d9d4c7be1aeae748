/* O_ASYNC needs no help from a file: it is one more listener on the queues that poll() uses. */
#include "vfs/async.h"

#include <limits.h>
#include <sys/stat.h>

#include "kernel/charge.h"
#include "kernel/signal.h"
#include "kernel/snapshot.h"
#include "vfs/inotify.h"
#include "vfs/readiness.h"

struct file_async {
	struct file *file;
	struct pid *owner;
	int owner_type; /* F_OWNER_* */
	struct cred *sender; /* of whoever named the owner */
	int signo; /* 0: SIGIO, with no details */
	int fd;
	bool awaits_room;
	struct readiness readiness;
};

static struct file_async *async_of(struct file *file)
{
	if (!file->async && (file->async = charged_alloc(sizeof(*file->async))))
		file->async->file = file;
	return file->async;
}

void file_async_release(struct file *file)
{
	struct file_async *async = TAKE(file->async);

	if (!async)
		return;
	readiness_stop(&async->readiness);
	pid_put(async->owner);
	cred_put(async->sender);
	charged_free(async);
}

int file_set_owner(struct task *task, struct file *file, struct f_owner_ex owner)
{
	struct pid *pid = owner.pid ? pid_find(task->pid->space, owner.pid) : NULL;

	if (owner.type != F_OWNER_TID && owner.type != F_OWNER_PID && owner.type != F_OWNER_PGRP)
		return -EINVAL;
	if (owner.pid && !pid)
		return -ESRCH;

	struct file_async *async = async_of(file);

	if (!async)
		return -ENOMEM;
	pid_get(pid);
	pid_put(async->owner);
	cred_put(async->sender);
	async->owner = pid;
	async->owner_type = owner.type;
	async->sender = cred_get(task->cred);
	return 0;
}

static bool owner_exists(const struct file_async *async)
{
	if (!async->owner)
		return false;
	if (async->owner_type == F_OWNER_PGRP)
		return !list_is_empty(&async->owner->group);
	return async->owner_type == F_OWNER_TID ? !!async->owner->task : !!async->owner->process;
}

struct f_owner_ex file_owner(const struct task *viewer, const struct file *file)
{
	const struct file_async *async = file->async;

	if (!async)
		return (struct f_owner_ex){ .type = F_OWNER_TID };
	return (struct f_owner_ex){
		.type = async->owner_type,
		.pid = owner_exists(async) ? pid_number(async->owner, viewer) : 0,
	};
}

int file_set_owner_number(struct task *task, struct file *file, int number)
{
	if (number == INT_MIN)
		return -EINVAL;

	struct f_owner_ex owner = { number < 0 ? F_OWNER_PGRP : F_OWNER_PID, abs(number) };

	return file_set_owner(task, file, owner);
}

int file_claim_owner(struct task *task, struct file *file)
{
	if (file->async && file->async->owner)
		return 0;
	return file_set_owner_number(task, file, task_pid(task));
}

int file_owner_number(const struct task *viewer, const struct file *file)
{
	struct f_owner_ex owner = file_owner(viewer, file);

	return owner.type == F_OWNER_PGRP ? -owner.pid : owner.pid;
}

int file_set_signal(struct file *file, unsigned signo)
{
	if (signo > SIGNAL_COUNT)
		return -EINVAL;
	if (!async_of(file))
		return -ENOMEM;
	file->async->signo = (int)signo;
	return 0;
}

int file_signal(const struct file *file)
{
	return file->async ? file->async->signo : 0;
}

static void send_to(const struct file_async *async, struct task *task, const siginfo_t *info)
{
	if (!task->cred || !cred_may_signal(async->sender, task->cred))
		return;

	bool to_task = async->owner_type == F_OWNER_TID;

	if (to_task && task->state == TASK_DEAD)
		return;
	if ((to_task ? signal_send_task(task, info) : signal_send_process(task->process, info)) ==
	    0)
		return;

	/* The real-time queue is full: a plain SIGIO tells the owner to look for itself. */
	siginfo_t plain = signal_from_kernel(SIGIO);

	signal_send_process(task->process, &plain);
}

static void send_to_owner(const struct file_async *async, const siginfo_t *info)
{
	if (!async || !owner_exists(async))
		return;
	if (async->owner_type == F_OWNER_TID) {
		send_to(async, async->owner->task, info);
	} else if (async->owner_type == F_OWNER_PID) {
		send_to(async, async->owner->process->leader, info);
	} else {
		list_for_each(struct process, process, &async->owner->group, group_link)
			send_to(async, process->leader, info);
	}
}

/* These signals give si_code meanings of their own, which the POLL_* codes would be taken for. */
static bool has_own_codes(int signo)
{
	return signo == SIGILL || signo == SIGFPE || signo == SIGSEGV || signo == SIGBUS ||
	       signo == SIGTRAP || signo == SIGCHLD || signo == SIGSYS;
}

void file_async_notify(struct file *file, int fd, int reason)
{
	static const long bands[] = {
		[POLL_IN] = POLL_READABLE,
		[POLL_OUT] = POLL_WRITABLE | POLLWRBAND,
		[POLL_MSG] = POLL_READABLE | POLLMSG,
		[POLL_ERR] = POLLERR,
		[POLL_PRI] = POLLPRI | POLLRDBAND,
		[POLL_HUP] = POLLHUP | POLLERR,
	};
	static bool sending;
	int signo = file_signal(file);
	siginfo_t info = signal_from_kernel(signo ? signo : SIGIO);

	if (signo) {
		info.si_code = has_own_codes(signo) ? SI_SIGIO : reason;
		info.si_band = bands[reason];
		info.si_fd = fd;
	}
	/* Sending wakes signalfds, and whatever listens to those must not send in turn. */
	if (!sending) {
		sending = true;
		send_to_owner(file->async, &info);
		sending = false;
	}
}

void file_async_urgent(struct file *file)
{
	siginfo_t info = signal_from_kernel(SIGURG);

	send_to_owner(file->async, &info);
}

void file_async_await_room(struct file *file)
{
	if (file->async)
		file->async->awaits_room = true;
}

static void announce(struct readiness *readiness, uint32_t events)
{
	struct file_async *async = container_of(readiness, struct file_async, readiness);
	bool is_pipe = file_type(async->file) == S_IFIFO;

	if (events & POLLIN) {
		file_async_notify(async->file, async->fd, POLL_IN);
	} else if ((events & POLLOUT) && (async->awaits_room || is_pipe)) {
		async->awaits_room = false;
		file_async_notify(async->file, async->fd, POLL_OUT);
	} else if (events & POLLPRI) {
		file_async_notify(async->file, async->fd, POLL_PRI);
	} else if (events & POLL_ALWAYS) {
		file_async_notify(async->file, async->fd, events & POLLHUP ? POLL_HUP : POLL_ERR);
	}
}

bool file_supports_async(const struct file *file)
{
	mode_t type = file_type(file);

	return file->ops->poll &&
	       (type == S_IFIFO || type == S_IFSOCK || type == S_IFCHR || file_is_inotify(file));
}

int file_set_async(struct file *file, int fd, bool on)
{
	struct file_async *async = async_of(file);

	if (!async)
		return -ENOMEM;
	readiness_stop(&async->readiness);
	file->flags &= ~O_ASYNC;
	if (on) {
		async->fd = fd;
		file->flags |= O_ASYNC;
		readiness_start(&async->readiness, file, POLLIN | POLLOUT | POLLPRI, announce);
	}
	return 0;
}

static void listen_again(struct snapshot *snapshot, void *object)
{
	struct file *file = object;

	if (file_supports_async(file) && file_set_async(file, file->async->fd, true) < 0)
		snapshot_check_memory(snapshot, NULL);
}

void file_async_snapshot(struct snapshot *snapshot, struct file *file)
{
	if (!snapshot_count(snapshot, file->async != NULL, 1) ||
	    !snapshot_check_memory(snapshot, async_of(file)))
		return;

	struct file_async *async = file->async;

	SNAPSHOT_FIELD(snapshot, "async.owner_type", async->owner_type);
	SNAPSHOT_FIELD(snapshot, "async.signo", async->signo);
	SNAPSHOT_FIELD(snapshot, "async.fd", async->fd);
	snapshot_bool(snapshot, &async->awaits_room);
	snapshot_pid(snapshot, &async->owner);
	snapshot_cred(snapshot, &async->sender);
	snapshot_check(snapshot,
		       (unsigned)async->owner_type <= F_OWNER_PGRP &&
			       (unsigned)async->signo <= SIGNAL_COUNT &&
			       (async->sender || !async->owner),
		       "the owner of a file");
	if (file->flags & O_ASYNC)
		snapshot_later(snapshot, SNAPSHOT_ACTIVATE, listen_again, file);
}
