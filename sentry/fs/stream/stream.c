/* A host stream is shared with whoever started the sandbox, so its O_NONBLOCK is not ours to set,
 * and yet the loop must never block on it. Each transfer therefore asks for RWF_NOWAIT. Where the
 * host lacks that, it polls first and moves no more than readiness promises. A regular file uses
 * the host's own offset, so that `(a; sandbox; b) >log` comes out in order. Only one that is opened
 * again by name, for reading, has an offset of its own. */
#include "fs/stream/stream.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/loop.h"
#include "base/suspend.h"
#include "fs/hostfs/bulk.h"
#include "fs/hostfs/worker.h"
#include "kernel/charge.h"
#include "kernel/prefault.h"
#include "kernel/signal.h"
#include "kernel/uio.h"
#include "vfs/file_snapshot.h"
#include "vfs/readiness.h"

#define HOST_OFFSET (-1) /* for preadv2(): use and advance the descriptor's own */
#define TERMINAL_WRITE_MAX 256 /* what a terminal that polls writable surely takes */
#define NULL_DEVICE makedev(1, 3)

enum stream_method {
	STREAM_PLAIN, /* never blocks for long: a regular file, or one with O_NONBLOCK */
	STREAM_NOWAIT,
	STREAM_POLL_FIRST,
};

struct stream {
	unsigned references;
	int fd;
	unsigned access; /* the host's O_ACCMODE */
	bool appends; /* the host's O_APPEND: what the file holds is not the guest's to lose */
	mode_t host_type;
	enum stream_method method;
	struct watch watch;
	struct waitq changed;
};

/* Nothing suspends between filling this and emptying it. */
static char bounce[64 * KIB];

static void host_changed(struct watch *watch, uint32_t events)
{
	struct stream *stream = container_of(watch, struct stream, watch);

	waitq_wake(&stream->changed, events & POLL_ALWAYS ? events | POLLIN | POLLOUT : events);
}

/* Most streams are never waited for, so they join the loop only when they must. */
static int start_watching(struct stream *stream)
{
	if (stream->watch.active)
		return 0;
	return watch_add(&stream->watch, stream->fd, EPOLLIN | EPOLLOUT | EPOLLET, host_changed);
}

static unsigned host_poll(const struct stream *stream, short events)
{
	struct pollfd request = { .fd = stream->fd, .events = events };
	const struct timespec at_once = { 0 };

	return ppoll(&request, 1, &at_once, NULL) > 0 ? (unsigned)request.revents : 0;
}

static long host_call(const struct stream *stream, bool write, size_t size,
		      const struct file_io *io)
{
	const struct iovec part = { bounce, size };
	int64_t pos = io->positioned ? io->pos : HOST_OFFSET;
	int flags = stream->method == STREAM_NOWAIT ? RWF_NOWAIT : 0;

	if (write && io->append && stream->host_type == S_IFREG)
		flags |= RWF_APPEND;

	ssize_t count = (write ? pwritev2 : preadv2)(stream->fd, &part, 1, pos, flags);

	return count < 0 ? -errno : count;
}

static long host_transfer(struct stream *stream, bool write, size_t size, const struct file_io *io)
{
	if (stream->method != STREAM_POLL_FIRST) {
		long count = host_call(stream, write, size, io);

		if (count != -EOPNOTSUPP || stream->method != STREAM_NOWAIT)
			return count;
		stream->method = STREAM_POLL_FIRST;
	}
	if (!host_poll(stream, write ? POLLOUT : POLLIN))
		return -EAGAIN;
	if (write)
		size = MIN(size, stream->host_type == S_IFCHR ? TERMINAL_WRITE_MAX : PIPE_BUF);
	return host_call(stream, write, size, io);
}

static int wait_for_host(struct stream *stream, const struct file_io *io, uint32_t events)
{
	int result = io->nonblock ? 0 : start_watching(stream);

	return result < 0 ? result : file_io_wait(io, &stream->changed, events);
}

static long read_once(struct stream *stream, struct uio *dst, struct file_io *io)
{
	size_t size = MIN(dst->left, sizeof(bounce));

	uio_prefault(dst, size);

	NO_SUSPEND();
	long count = host_transfer(stream, false, size, io);

	return count > 0 ? uio_copy_out(dst, bounce, count) : count;
}

static long write_once(struct stream *stream, struct uio *src, struct file_io *io)
{
	NO_SUSPEND();
	struct uio ahead = *src;
	long count = uio_copy_in(&ahead, bounce, sizeof(bounce));

	if (count > 0)
		count = host_transfer(stream, true, count, io);
	if (count > 0)
		uio_advance(src, count);
	if (count == -EPIPE && io->task)
		signal_raise(io->task, SIGPIPE);
	return count;
}

static long transfer(struct stream *stream, bool write, struct uio *uio, struct file_io *io)
{
	long total = 0;

	while (uio->left > 0) {
		long count = write ? write_once(stream, uio, io) : read_once(stream, uio, io);

		if (count == -EAGAIN || count == -EINTR) {
			count = count == -EINTR
					? 0
					: wait_for_host(stream, io, write ? POLLOUT : POLLIN);
			if (count == 0)
				continue;
		}
		if (count <= 0)
			return total ? total : count;
		total += count;
		io->pos += count;
		if (!write && stream->host_type != S_IFREG)
			break;
		/* As on Linux, a signal cuts short only a transfer that has to wait. */
		if (uio->left > 0 && count == sizeof(bounce))
			(void)file_io_pause(io);
	}
	return total;
}

static long stream_read(struct file *file, struct uio *dst, struct file_io *io)
{
	return transfer(file->private, false, dst, io);
}

static long stream_read_apart(struct file *file, struct uio *dst, struct file_io *io)
{
	struct file_io at = *io;

	at.positioned = true;

	long count = transfer(file->private, false, dst, &at);

	io->pos = at.pos;
	return count;
}

static long stream_write(struct file *file, struct uio *src, struct file_io *io)
{
	return transfer(file->private, true, src, io);
}

static unsigned stream_poll(struct file *file, struct poll_table *table)
{
	struct stream *stream = file->private;
	int events = (file->mode & FILE_READABLE ? POLL_READABLE : 0) |
		     (file->mode & FILE_WRITABLE ? POLL_WRITABLE : 0);

	/* What the host's epoll refuses with EPERM is always ready, and needs no watch. */
	int result = table ? start_watching(stream) : 0;

	poll_watch(table, &stream->changed);
	return result < 0 && result != -EPERM ? POLLERR : host_poll(stream, (short)events);
}

/* A device may not know FIONREAD, but it passes for a pipe, and Java's System.in fails if it gets
 * no answer. A poll proves whether one byte can be read without waiting. */
static long stream_ioctl(struct file *file, struct task *task, unsigned request, uint64_t arg)
{
	const struct stream *stream = file->private;
	int count;

	if (request != FIONREAD)
		return -ENOTTY;
	if (ioctl(stream->fd, FIONREAD, &count) < 0)
		count = !!(host_poll(stream, POLLIN) & POLLIN);
	return file_ioctl_answer(task, arg, count);
}

static int64_t stream_size(const struct stream *stream)
{
	struct stat host;

	return fstat(stream->fd, &host) < 0 ? -errno : host.st_size;
}

static int64_t stream_seek_apart(struct file *file, int64_t offset, int whence)
{
	int64_t size = stream_size(file->private);

	return size < 0 ? size : file_seek_within(file, offset, whence, size);
}

static int stream_resize(struct file *file, int64_t size)
{
	const struct stream *stream = file->private;

	return stream->appends ? -EPERM : bulk_truncate(stream->fd, size);
}

static int stream_allocate(struct file *file, int mode, int64_t offset, int64_t length)
{
	const struct stream *stream = file->private;

	if (stream->appends && (mode & ~FALLOC_FL_KEEP_SIZE))
		return -EPERM;
	return bulk_allocate(stream->fd, mode, offset, length);
}

static int64_t stream_seek(struct file *file, int64_t offset, int whence)
{
	const struct stream *stream = file->private;
	off_t pos = lseek(stream->fd, offset, whence);

	return pos < 0 ? -errno : (file->pos = pos);
}

static long run_fsync(void *fd)
{
	return fsync(*(int *)fd) < 0 ? -errno : 0;
}

static int stream_sync(struct file *file, UNUSED struct task *task, UNUSED bool data_only)
{
	int fd = ((const struct stream *)file->private)->fd;

	return (int)worker_run(run_fsync, &fd);
}

static int stream_host_fd(struct file *file)
{
	return ((const struct stream *)file->private)->fd;
}

static int stream_mmap(struct file *file, struct file_mapping *mapping)
{
	const struct stream *stream = file->private;

	/* A read-only reopening must not be lent a descriptor that mprotect() could write through.
	 */
	if (mapping->shared && !mapping->may_write && stream->access != O_RDONLY)
		return -EACCES;
	mapping->host_fd = stream->fd;
	return 0;
}

static void stream_put(struct stream *stream)
{
	if (--stream->references > 0)
		return;
	watch_remove(&stream->watch);
	fd_close(&stream->fd);
	charged_free(stream);
}
DEFINE_AUTO(struct stream *, stream_put)

static void stream_release(struct file *file)
{
	stream_put(file->private);
}

static struct file *file_of_stream(struct stream *stream, const struct file_ops *ops,
				   unsigned flags)
{
	struct file *file = file_new(ops, flags, stream);

	if (file)
		stream->references++;
	return file;
}

static const struct file_ops regular_ops, apart_ops;

static int stream_reopen(struct file *file, UNUSED struct task *task, unsigned flags,
			 struct file **opened)
{
	struct stream *stream = file->private;

	/* Loggers open /dev/stderr for reading too. The host still refuses what it never granted.
	 */
	if (!(file_access_mode(stream->access) & file_access_mode(flags)))
		return -EACCES;

	const struct file_ops *ops = stream->host_type != S_IFREG      ? file->ops
				     : (flags & O_ACCMODE) == O_RDONLY ? &apart_ops
								       : &regular_ops;
	struct file *again = file_of_stream(stream, ops, flags);

	if (!again)
		return -ENOMEM;
	again->anon = file->anon;
	again->standard_stream = file->standard_stream;
	*opened = again;
	return 0;
}

/* snapshot_file() deals with the standard streams, so this is any other. */
static void stream_snapshot(struct snapshot *snapshot, UNUSED struct file *file)
{
	snapshot_fail(snapshot, -EOPNOTSUPP,
		      "a descriptor that was passed in from the host is open");
}

static const struct file_ops piped_ops = {
	.name = "host-stream",
	.read = stream_read,
	.write = stream_write,
	.poll = stream_poll,
	.ioctl = stream_ioctl,
	.reopen = stream_reopen,
	.snapshot = stream_snapshot,
	.release = stream_release,
};
FILE_KIND(piped_ops);

static const struct file_ops regular_ops = {
	.name = "host-stream-file",
	.read = stream_read,
	.write = stream_write,
	.seek = stream_seek,
	.ioctl = stream_ioctl,
	.resize = stream_resize,
	.allocate = stream_allocate,
	.mmap = stream_mmap,
	.sync = stream_sync,
	.host_fd = stream_host_fd,
	.reopen = stream_reopen,
	.snapshot = stream_snapshot,
	.release = stream_release,
};
FILE_KIND(regular_ops);

static const struct file_ops apart_ops = {
	.name = "host-stream-reader",
	.read = stream_read_apart,
	.seek = stream_seek_apart,
	.mmap = stream_mmap,
	.sync = stream_sync,
	.host_fd = stream_host_fd,
	.reopen = stream_reopen,
	.snapshot = stream_snapshot,
	.release = stream_release,
};
FILE_KIND(apart_ops);

static const struct file_ops null_ops = {
	.name = "host-stream-null",
	.read = stream_read,
	.write = stream_write,
	.seek = stream_seek,
	.reopen = stream_reopen,
	.snapshot = stream_snapshot,
	.release = stream_release,
};
FILE_KIND(null_ops);

static const struct file_ops *ops_for(const struct stat *host)
{
	if (S_ISREG(host->st_mode))
		return &regular_ops;
	return S_ISCHR(host->st_mode) && host->st_rdev == NULL_DEVICE ? &null_ops : &piped_ops;
}

int stream_open(int fd, uid_t uid, gid_t gid, struct file **opened)
{
	AUTO(close) int owned = fd;
	int flags = fcntl(fd, F_GETFL);
	struct stat host;

	if (flags < 0 || fstatat(fd, "", &host, AT_EMPTY_PATH) < 0)
		return -errno;
	if (S_ISDIR(host.st_mode) || (flags & O_PATH))
		return -EBADF;

	const struct file_ops *ops = ops_for(&host);
	AUTO(stream_put) struct stream *stream = charged_alloc(sizeof(*stream));

	if (!stream)
		return -ENOMEM;
	stream->references = 1;
	stream->fd = fd_take(&owned);
	stream->access = flags & O_ACCMODE;
	stream->appends = flags & O_APPEND;
	stream->host_type = host.st_mode & S_IFMT;
	stream->method = ops != &piped_ops || (flags & O_NONBLOCK) ? STREAM_PLAIN : STREAM_NOWAIT;
	waitq_init(&stream->changed);

	struct file *file = file_of_stream(stream, ops, flags & (O_ACCMODE | O_APPEND));

	if (!file)
		return -ENOMEM;
	file->anon.mode |= ops == &piped_ops ? S_IFIFO : stream->host_type;
	file->anon.uid = uid;
	file->anon.gid = gid;
	*opened = file;
	return 0;
}

int stream_pipe_fcntl(struct file *file, int command, unsigned size)
{
	if (file->ops != &piped_ops)
		return -EBADF;

	int result = fcntl(((const struct stream *)file->private)->fd, command, (long)size);

	return result < 0 ? -errno : result;
}
