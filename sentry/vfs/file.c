#include "vfs/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "base/suspend.h"
#include "kernel/charge.h"
#include "kernel/signal.h"
#include "kernel/uaccess.h"
#include "kernel/uio.h"
#include "kernel/wait.h"
#include "vfs/async.h"
#include "vfs/inode.h"
#include "vfs/inotify.h"
#include "vfs/lock.h"
#include "vfs/mount.h"
#include "vfs/open.h"

#ifndef RWF_NOAPPEND
#define RWF_NOAPPEND 0x20
#endif
#define RWF_KNOWN (RWF_HIPRI | RWF_DSYNC | RWF_SYNC | RWF_NOWAIT | RWF_APPEND | RWF_NOAPPEND)
#define OPENING_FLAGS (O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_CLOEXEC)
#define ALWAYS_READY (POLLIN | POLLOUT | POLLRDNORM | POLLWRNORM)

static uint64_t last_ino;

void file_reserve_ino(uint64_t ino)
{
	last_ino = MAX(last_ino, ino);
}

unsigned file_access_mode(unsigned flags)
{
	static const unsigned modes[O_ACCMODE + 1] = {
		[O_RDONLY] = FILE_READABLE,
		[O_WRONLY] = FILE_WRITABLE,
		[O_RDWR] = FILE_READABLE | FILE_WRITABLE,
	};

	return flags & O_PATH ? 0 : modes[flags & O_ACCMODE];
}

struct file *file_new(const struct file_ops *ops, unsigned flags, void *private)
{
	struct file *file = charged_alloc(sizeof(*file));

	if (!file)
		return NULL;
	file->references = 1;
	file->flags = flags & ~OPENING_FLAGS;
	file->mode = file_access_mode(flags);
	file->anon = (struct file_anon){ .ino = ++last_ino, .mode = S_IRUSR | S_IWUSR };
	list_init(&file->dependents);
	file_set_ops(file, ops, private);
	return file;
}

struct file *file_new_with_state(const struct file_ops *ops, unsigned flags, size_t size)
{
	void *state = charged_alloc(size);
	struct file *file = state ? file_new(ops, flags, state) : NULL;

	if (!file)
		charged_free(state);
	return file;
}

void file_set_ops(struct file *file, const struct file_ops *ops, void *private)
{
	file->ops = ops;
	file->private = private;
	file->mode &= ~FILE_SEEKABLE;
	if (ops && ops->seek && ops->seek != file_seek_nowhere)
		file->mode |= FILE_SEEKABLE;
}

static void file_free(struct file *file)
{
	struct file_dependent *dependent;

	while ((dependent = list_first(&file->dependents, struct file_dependent, link))) {
		list_remove(&dependent->link);
		dependent->closed(dependent);
	}
	file_async_release(file);
	lock_file_released(file);
	if (file->ops && file->ops->release)
		file->ops->release(file);
	vfs_file_release(file);
	charged_free(file);
}

/* A socket holds the files that are in flight on it, in a chain as long as the guest likes. So a
 * release that drops another file queues it, and does not recurse. */
void file_put(struct file *file)
{
	static struct file *dying;
	static bool releasing;
	NO_SUSPEND();

	if (!file || --file->references > 0)
		return;
	file->next_dying = dying;
	dying = file;
	if (releasing)
		return;

	releasing = true;
	while (dying) {
		struct file *next = dying;

		dying = next->next_dying;
		file_free(next);
	}
	releasing = false;
}

mode_t file_type(const struct file *file)
{
	return (file->inode ? file->inode->attr.mode : file->anon.mode) & S_IFMT;
}

struct file_io file_io_of(struct task *task, const struct file *file)
{
	return (struct file_io){
		.task = task,
		.nonblock = file->flags & O_NONBLOCK,
		.append = file->flags & O_APPEND,
		.sync = file->flags & O_DSYNC,
	};
}

int file_io_set_flags(struct file_io *io, unsigned flags)
{
	if (flags & ~RWF_KNOWN)
		return -EOPNOTSUPP;
	if ((flags & RWF_APPEND) && (flags & RWF_NOAPPEND))
		return -EINVAL;
	io->nonblock |= !!(flags & RWF_NOWAIT);
	io->sync |= !!(flags & (RWF_DSYNC | RWF_SYNC));
	io->append = (io->append || (flags & RWF_APPEND)) && !(flags & RWF_NOAPPEND);
	return 0;
}

/* POSIX makes calls on a regular file atomic with respect to its offset. */
static struct mutex *lock_offset(struct file *file)
{
	return file_type(file) == S_IFREG ? mutex_lock(&file->pos_lock) : NULL;
}

static long transfer_checked(struct file *file, file_transfer_fn *move, struct uio *uio,
			     struct file_io *io)
{
	int64_t end;

	if (__builtin_add_overflow(io->pos, uio->left, &end))
		return -EINVAL;
	return move(file, uio, io);
}

static long transfer(struct file *file, unsigned access, file_transfer_fn *move, struct uio *uio,
		     struct file_io *io)
{
	might_suspend();
	if (io->positioned && !(file->mode & FILE_SEEKABLE))
		return -ESPIPE;
	if (!(file->mode & access))
		return -EBADF;
	if (!move)
		return file_type(file) == S_IFDIR ? -EISDIR : -EINVAL;
	if (io->positioned || !(file->mode & FILE_SEEKABLE))
		return transfer_checked(file, move, uio, io);

	AUTO(mutex_unlock) UNUSED struct mutex *held = lock_offset(file);
	io->pos = file->pos;

	long result = transfer_checked(file, move, uio, io);

	if (result > 0)
		file->pos = io->pos;
	return result;
}

long file_read_with(struct file *file, struct uio *dst, struct file_io *io)
{
	return transfer(file, FILE_READABLE, file->ops->read, dst, io);
}

long file_write_with(struct file *file, struct uio *src, struct file_io *io)
{
	long result = transfer(file, FILE_WRITABLE, file->ops->write, src, io);

	if (result == -EAGAIN || (result > 0 && src->left))
		file_async_await_room(file);
	return result;
}

long file_read_now(struct file *file, struct uio *dst, int64_t pos)
{
	NO_SUSPEND();

	return file->ops->read(file, dst, &(struct file_io){ .pos = pos, .nonblock = true });
}

long file_write_now(struct file *file, struct uio *src, int64_t pos)
{
	NO_SUSPEND();

	return file->ops->write(file, src, &(struct file_io){ .pos = pos, .nonblock = true });
}

long file_read(struct task *task, struct file *file, struct uio *dst)
{
	struct file_io io = file_io_of(task, file);

	return file_read_with(file, dst, &io);
}

long file_write(struct task *task, struct file *file, struct uio *src)
{
	struct file_io io = file_io_of(task, file);

	return file_write_with(file, src, &io);
}

static struct file_io file_io_at(struct task *task, const struct file *file, int64_t pos)
{
	struct file_io io = file_io_of(task, file);

	io.positioned = true;
	io.pos = pos;
	return io;
}

long file_read_at(struct task *task, struct file *file, struct uio *dst, int64_t pos)
{
	struct file_io io = file_io_at(task, file, pos);

	return file_read_with(file, dst, &io);
}

long file_write_at(struct task *task, struct file *file, struct uio *src, int64_t pos)
{
	struct file_io io = file_io_at(task, file, pos);

	return file_write_with(file, src, &io);
}

int file_io_wait(const struct file_io *io, struct waitq *queue, uint32_t events)
{
	return io->nonblock ? -EAGAIN : task_wait(io->task, queue, events, NO_DEADLINE);
}

int file_io_pause(const struct file_io *io)
{
	if (!io->task)
		return 0;
	fiber_give_way();
	return signal_pending(io->task) ? -ERESTARTSYS : 0;
}

long file_io_in_steps(struct file *file, struct uio *uio, struct file_io *io,
		      file_transfer_fn *step)
{
	long total = 0;

	for (;;) {
		size_t later = uio->left - MIN(uio->left, FILE_STEP_SIZE);

		uio->left -= later;

		long moved = step(file, uio, io);
		uio->left += later;
		if (moved <= 0)
			return total ?: moved;
		total += moved;
		if (later == 0 || moved < (long)FILE_STEP_SIZE ||
		    (file_io_pause(io) < 0 && io->task->killed))
			return total;
	}
}

int file_ioctl_answer(struct task *task, uint64_t arg, int value)
{
	return copy_to_guest(task, uaddr(arg), &value, sizeof(value));
}

int64_t file_seek(struct file *file, int64_t offset, int whence)
{
	if (whence < SEEK_SET || whence > SEEK_HOLE)
		return -EINVAL;
	if (!file->ops->seek)
		return -ESPIPE;

	AUTO(mutex_unlock) UNUSED struct mutex *held = lock_offset(file);
	return file->ops->seek(file, offset, whence);
}

int64_t file_seek_within(struct file *file, int64_t offset, int whence, int64_t size)
{
	int64_t base = 0;
	int64_t pos;

	if (whence == SEEK_DATA || whence == SEEK_HOLE) {
		if (offset < 0 || offset >= size)
			return -ENXIO;
		return file->pos = whence == SEEK_DATA ? offset : size;
	}
	if (whence != SEEK_SET)
		base = whence == SEEK_CUR ? file->pos : size;
	if (__builtin_add_overflow(base, offset, &pos) || pos < 0)
		return -EINVAL;
	return file->pos = pos;
}

int64_t file_seek_nowhere(struct file *file, UNUSED int64_t offset, UNUSED int whence)
{
	return file->pos;
}

unsigned file_poll(struct file *file, struct poll_table *table)
{
	return file->ops->poll ? file->ops->poll(file, table) : ALWAYS_READY;
}

int file_mmap(struct file *file, struct file_mapping *mapping)
{
	mapping->may_write = mapping->shared && (file->mode & FILE_WRITABLE);
	mapping->host_fd = -1;
	mapping->close_after = mapping->anonymous = false;

	if (mapping->shared && (mapping->prot & PROT_WRITE) && !mapping->may_write)
		return -EACCES;
	if (!(file->mode & FILE_READABLE))
		return -EACCES;
	if ((mapping->prot & PROT_EXEC) && file->mount && (file->mount->flags & MOUNT_NOEXEC))
		return -EPERM;
	return file->ops->mmap ? file->ops->mmap(file, mapping) : -ENODEV;
}

int file_anon_name(const struct file *file, char *text, size_t size)
{
	switch (file_type(file)) {
	case 0:
		if (file_is_inotify(file))
			return snprintf(text, size, "anon_inode:%s", file->ops->name);
		return snprintf(text, size, "anon_inode:[%s]", file->ops->name);
	case S_IFSOCK:
		return snprintf(text, size, "socket:[%" PRIu64 "]", file->anon.ino);
	case S_IFIFO:
		return snprintf(text, size, "pipe:[%" PRIu64 "]", file->anon.ino);
	default:
		return snprintf(text, size, "host:[%" PRIu64 "]", file->anon.ino);
	}
}
