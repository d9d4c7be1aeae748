#include "vfs/window.h"

#include <fcntl.h>
#include <poll.h>

#include "kernel/io_count.h"
#include "platform/answers.h"
#include "vfs/dentry.h"
#include "vfs/dnotify.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"
#include "vfs/inode.h"
#include "vfs/lease.h"
#include "vfs/lock.h"

#define READ_EVENTS (POLLIN | POLLPRI | POLLERR | POLLHUP | POLLRDHUP)

/* Each look at a descriptor goes through them, so they are few. */
enum {
	WINDOWS_MAX = 8
};

/* The sentry's own record. Of the window itself it reads back only the state. */
static struct lent_file {
	struct list link;
	struct task *task; /* NULL while this is free */
	struct file_window *window;
	struct file *file; /* borrowed from the slot */
	int fd;
	uint32_t size;
	bool is_empty;
	struct poll_table poll; /* these two for an empty one */
	struct waiter change;
} records[WINDOWS_MAX];
static struct list lent_files = LIST_INIT(lent_files); /* the oldest first */
static uint64_t recall_count;

static bool is_watched(const struct dentry *dentry)
{
	return dentry && dentry->inode && !list_is_empty(&dentry->inode->watches);
}

/* Files that cannot be mapped are made up as they are read. */
bool window_suits(const struct file *file)
{
	const struct inode *inode = file->inode;

	return inode && file->dentry && !inode->sb->synthetic &&
	       (file->flags & (O_ACCMODE | O_PATH | O_DIRECT)) == O_RDONLY &&
	       (inode_is_dir(inode) || (S_ISREG(inode->attr.mode) && file->ops->mmap)) &&
	       inode->attr.nlink && !inode->writers && !inode->mappers &&
	       list_is_empty(&file->dependents) && !is_watched(file->dentry) &&
	       !is_watched(file->dentry->parent) && !dnotify_is_used() &&
	       !lock_file_has_any(file) && lease_get(file) == F_UNLCK;
}

static void settle(const struct lent_file *lent, struct task *task, uint64_t state)
{
	struct file *file = lent->file;
	struct io_count reads = { (state & WINDOW_READS_MASK) / WINDOW_ONE_READ,
				  MIN(state & WINDOW_OFFSET_MASK, lent->size) };

	if (lent->size && !reads.bytes)
		task->loans.read_streak = 0;
	io_count_add(&task->io.read, reads);
	io_count_add(&task->process->io.read, reads);
	file->pos += (int64_t)reads.bytes;
	file->flags = (file->flags & ~O_NONBLOCK) | (state & WINDOW_NONBLOCK ? O_NONBLOCK : 0);
	if (state & WINDOW_FILE_CLOSED)
		fdtable_close(task->fds, lent->fd);
}

static void recall(struct lent_file *lent)
{
	uint64_t state = atomic_exchange(&lent->window->state, 0);
	struct task *task = TAKE(lent->task);

	list_remove(&lent->link);
	waiter_remove(&lent->change);
	task->loans.file = NULL;
	if (!lent->is_empty)
		settle(lent, task, state);
}

static struct lent_file *free_record(void)
{
	for (struct lent_file *lent = records; lent < records + WINDOWS_MAX; lent++)
		if (!lent->task)
			return lent;

	struct lent_file *oldest = list_first(&lent_files, struct lent_file, link);
	recall(oldest);
	return oldest;
}

static struct lent_file *begin_loan(struct task *task, struct file_window *window, int fd,
				    struct file *file)
{
	struct lent_file *lent = free_record();

	*lent = (struct lent_file){ .task = task, .window = window, .file = file, .fd = fd };
	list_append(&lent_files, &lent->link);
	task->loans.file = lent;
	window->fd = fd;
	window->lent_at = answers_clock();
	return lent;
}

void window_lend(struct task *task, struct file_window *window, int fd, struct file *file,
		 uint32_t size)
{
	begin_loan(task, window, fd, file)->size = size;
	window->size = size;
	window->flags = file->flags & ~O_NONBLOCK;
	window->start = file->pos;
	atomic_store_explicit(&window->state,
			      WINDOW_IS_LENT | (file->flags & O_NONBLOCK ? WINDOW_NONBLOCK : 0),
			      memory_order_release);
}

static void note_change(struct waiter *waiter, UNUSED uint32_t events)
{
	recall(container_of(waiter, struct lent_file, change));
}

static void watch_changes(struct poll_table *table, struct waitq *queue)
{
	waiter_add(&container_of(table, struct lent_file, poll)->change, queue, READ_EVENTS,
		   note_change);
}

void window_lend_empty(struct task *task, struct file_window *window, int fd, struct file *file)
{
	struct lent_file *lent = begin_loan(task, window, fd, file);

	lent->is_empty = true;
	lent->poll.watch = watch_changes;
	if (!(file->flags & O_NONBLOCK) || (file_poll(file, &lent->poll) & READ_EVENTS))
		recall(lent);
	else
		atomic_store_explicit(&window->state, WINDOW_IS_LENT | WINDOW_IS_EMPTY,
				      memory_order_release);
}

void window_recall(struct task *task)
{
	if (task->loans.file)
		recall(task->loans.file);
}

static bool is_meant(const struct lent_file *lent, int fd)
{
	if (fd == WINDOW_CLOSED_FDS)
		return lent->window->state & WINDOW_FILE_CLOSED;
	return fd == WINDOW_ANY_FD || fd == lent->fd;
}

/* Closing a file that had a window recalls no other, so the list's next entry stays. */
void window_recall_from(const struct fdtable *table, int fd)
{
	list_for_each_safe(struct lent_file, lent, &lent_files, link)
		if (lent->task->fds == table && is_meant(lent, fd))
			recall(lent);
}

void window_recall_all(void)
{
	recall_count++;
	list_for_each_safe(struct lent_file, lent, &lent_files, link)
		recall(lent);
}

uint64_t window_recall_count(void)
{
	return recall_count;
}
