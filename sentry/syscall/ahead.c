#include "syscall/ahead.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include "kernel/lend.h"
#include "kernel/uio.h"
#include "net/socket/socket.h"
#include "platform/answers.h"
#include "syscall/stat.h"
#include "syscall/table.h"
#include "vfs/directory.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"
#include "vfs/inode.h"
#include "vfs/window.h"

enum {
	/* Files are read before they are asked for only while a task reads each that it opens. */
	STREAK_TO_EARN = 3,
	SMALL_READ_MAX = WINDOW_CAPACITY / 4,
};

static bool opens_to_read(const struct call *call)
{
	uint64_t flags = call->args[call->number == SYS_openat ? 2 : 1];

	return (call->number == SYS_openat || call->number == SYS_open) &&
	       (flags & (O_ACCMODE | O_CREAT | O_TRUNC)) == O_RDONLY;
}

/* A write needs a descriptor, and a file that has one for writing gets no window. */
static bool disturbs_windows(const struct call *call)
{
	const struct syscall *row = syscall_by_number(call->number);
	int command = (int)call->args[1];

	if (call->number == SYS_fcntl)
		return command != F_GETFL && command != F_GETFD && command != F_SETFD;
	if (call->number == SYS_ioctl)
		return command == FIONBIO;
	return call->number == SYS_bind || call->number == SYS_inotify_add_watch ||
	       (row && row->audit_class == AUDIT_CHANGE) ||
	       (row && row->audit_class == AUDIT_OPEN && !opens_to_read(call));
}

void ahead_call_begins(struct task *task)
{
	if (disturbs_windows(&task->call))
		window_recall_all();
}

/* Returns how many bytes there are from the file's offset. */
static size_t read_ahead(struct task *task, struct file *file)
{
	struct uio room = uio_local(thread_answer_data(task->thread)->window, WINDOW_CAPACITY);
	long size = file_read_at(task, file, &room, file->pos);

	return MAX(size, 0);
}

static bool is_private(struct task *task, int fd, const struct file *file, unsigned own_references)
{
	return fdtable_peek(task->fds, fd) == file && file->references == 1 + own_references &&
	       window_suits(file);
}

static int usable_set_fd(struct task *task)
{
	const struct file *set = fdtable_peek(task->fds, task->loans.set_fd - 1);

	return set && !(set->flags & O_PATH) ? task->loans.set_fd - 1 : -1;
}

enum forecast {
	EXPECT_ATTRIBUTES = 1 << 0,
	EXPECT_READS = 1 << 1,
	EXPECT_END = 1 << 2, /* a read has just met it */
};

static void offer(struct task *task, int fd, unsigned forecast)
{
	AUTO(file_put) struct file *file = lend_place(task) ? fdtable_get(task->fds, fd) : NULL;

	if (!file || !is_private(task, fd, file, 1))
		return;

	uint64_t recalls = window_recall_count();
	int64_t start = file->pos;
	bool is_regular = file_type(file) == S_IFREG;
	bool fits = file->inode->attr.size < WINDOW_CAPACITY;
	/* A file of no size may be one of the host's that waits, or that a read uses up. */
	bool reads = is_regular && (forecast & EXPECT_READS) && file->inode->attr.size > 0 &&
		     (fits || start > 0);
	size_t size = reads ? read_ahead(task, file) : 0;
	struct answers *answers = lend_place(task);

	if (!answers || recalls != window_recall_count() || start != file->pos ||
	    !is_private(task, fd, file, 1))
		return;

	struct file_window *window = &answers->window;
	window->has_attributes = (forecast & EXPECT_ATTRIBUTES) &&
				 stat_of_new_file(file, &window->stat, &window->statx) == 0;
	/* The size must agree: a short read of a file that the host makes up proves nothing. */
	window->reaches_end =
		is_regular && (reads ? size < WINDOW_CAPACITY : forecast & EXPECT_END) &&
		file->inode->attr.size > 0 && start + (int64_t)size == file->inode->attr.size;
	window->has_no_entries = directory_is_exhausted(file);
	window->set_fd = usable_set_fd(task);
	window_lend(task, window, fd, file, size);
}

static void after_read(struct task *task, const struct task_loans *before, long result)
{
	int fd = (int)task->call.args[0];
	uint64_t count = task->call.args[2];

	task->loans.last_read = fd + 1;
	if (before->last_opened == fd + 1)
		task->loans.read_streak = MIN(before->read_streak + 1, STREAK_TO_EARN);
	if ((uint64_t)result < count)
		offer(task, fd, EXPECT_END);
	else if (before->last_read == fd + 1 && count <= SMALL_READ_MAX)
		offer(task, fd, EXPECT_READS);
}

/* Servers and clients look for an answer as soon as they have written, and seldom find it yet. */
static void after_write(struct task *task)
{
	int fd = (int)task->call.args[0];
	struct answers *answers = lend_place(task);
	struct file *file = answers ? fdtable_peek(task->fds, fd) : NULL;
	const struct socket *socket = file && (file->flags & O_NONBLOCK) ? socket_of(file) : NULL;

	if (socket && socket->type == SOCK_STREAM && socket->options.receive_low_water <= 1)
		window_lend_empty(task, &answers->window, fd, file);
}

void ahead_call_ends(struct task *task, long result)
{
	const struct task_loans before = task->loans;
	const struct call *call = &task->call;

	task->loans.last_opened = task->loans.last_read = 0;
	ahead_call_begins(task);
	if (call->number == SYS_epoll_ctl && result == -EPERM)
		task->loans.set_fd = (int)call->args[0] + 1;
	if (result < 0 || task->killed)
		return;
	if (opens_to_read(call)) {
		task->loans.last_opened = (int)result + 1;
		offer(task, (int)result,
		      EXPECT_ATTRIBUTES |
			      (before.read_streak == STREAK_TO_EARN ? EXPECT_READS : 0));
	} else if (call->number == SYS_read) {
		after_read(task, &before, result);
	} else if (call->number == SYS_write || call->number == SYS_writev ||
		   call->number == SYS_sendto) {
		after_write(task);
	} else if (call->number == SYS_getdents64) {
		offer(task, (int)call->args[0], 0);
	}
}
