/* The calls that move bytes from one descriptor to another. */
#include "fs/pipe/splice.h"

#include <fcntl.h>

#include "fs/pipe/pipe.h"
#include "kernel/io_count.h"
#include "kernel/uaccess.h"
#include "kernel/uio.h"
#include "syscall/handlers.h"
#include "vfs/attr.h"
#include "vfs/fdtable.h"

#define SPLICE_FLAGS (SPLICE_F_MOVE | SPLICE_F_NONBLOCK | SPLICE_F_MORE | SPLICE_F_GIFT)

struct ends {
	struct splice_end from, to;
};

static void ends_put_auto(struct ends *ends)
{
	file_put(ends->from.file);
	file_put(ends->to.file);
}

static int end_get(struct splice_end *end, struct task *task, int fd, unsigned access)
{
	end->file = fdtable_get(task->fds, fd);
	if (!end->file || !(end->file->mode & access))
		return -EBADF;
	end->io = file_io_of(task, end->file);
	return 0;
}

static int ends_get(struct ends *ends, struct task *task, int fd_in, int fd_out)
{
	return end_get(&ends->from, task, fd_in, FILE_READABLE)
		       ?: end_get(&ends->to, task, fd_out, FILE_WRITABLE);
}

static int offset_load(struct splice_end *end, uaddr_t offset)
{
	if (!offset.value)
		return 0;
	if (file_type(end->file) == S_IFIFO)
		return -ESPIPE;
	if (copy_from_guest(end->io.task, &end->io.pos, offset, sizeof(end->io.pos)) < 0)
		return -EFAULT;
	end->io.positioned = true;
	return end->io.pos < 0 ? -EINVAL : 0;
}

static int offset_store(const struct splice_end *end, uaddr_t offset)
{
	if (!offset.value)
		return 0;
	return copy_to_guest(end->io.task, offset, &end->io.pos, sizeof(end->io.pos));
}

static long offsets_store(const struct ends *ends, uaddr_t off_in, uaddr_t off_out, long count)
{
	if (count < 0)
		return count;
	return offset_store(&ends->from, off_in) ?: offset_store(&ends->to, off_out) ?: count;
}

/* Event files and directories have no bytes to stream. */
static bool is_streamable(const struct splice_end *end)
{
	return file_type(end->file) != 0 && file_type(end->file) != S_IFDIR;
}

static long move(struct ends *ends, size_t len, unsigned flags, bool keep)
{
	struct pipe *source = pipe_of(ends->from.file);
	struct pipe *sink = pipe_of(ends->to.file);
	bool nonblock = (flags & SPLICE_F_NONBLOCK) || (source && ends->from.io.nonblock) ||
			(sink && ends->to.io.nonblock);

	/* A host stream shows as a pipe, and can take a file's bytes as one would. */
	if (!source && !sink && !keep && file_type(ends->to.file) == S_IFIFO &&
	    file_type(ends->from.file) == S_IFREG)
		return splice_copy(&ends->from, &ends->to, MIN(len, FILE_TRANSFER_MAX));
	if (!source && !keep && file_type(ends->from.file) == S_IFIFO &&
	    file_type(ends->to.file) == S_IFREG && !ends->to.io.append) {
		ends->from.io.nonblock |= nonblock;
		return splice_drain(&ends->from, &ends->to, len);
	}
	if (source == sink || (keep && !(source && sink)))
		return -EINVAL;
	if (!is_streamable(&ends->from) || !is_streamable(&ends->to))
		return -EINVAL;
	if (!sink && ends->to.io.append)
		return -EINVAL;
	if (source)
		ends->from.io.nonblock = nonblock;
	if (sink)
		ends->to.io.nonblock = nonblock;
	return splice_move(&ends->from, &ends->to, MIN(len, FILE_TRANSFER_MAX), keep);
}

long sys_splice(struct task *task, int fd_in, uaddr_t off_in, int fd_out, uaddr_t off_out,
		size_t len, unsigned flags)
{
	AUTO(ends_put) struct ends ends = { 0 };

	if (len == 0)
		return 0;
	if (flags & ~SPLICE_FLAGS)
		return -EINVAL;

	int result = ends_get(&ends, task, fd_in, fd_out);

	if (result == 0)
		result = offset_load(&ends.from, off_in) ?: offset_load(&ends.to, off_out);
	if (result < 0)
		return result;

	long count = move(&ends, len, flags, false);

	return count == -ESPIPE ? -EINVAL : offsets_store(&ends, off_in, off_out, count);
}

long sys_tee(struct task *task, int fd_in, int fd_out, size_t len, unsigned flags)
{
	AUTO(ends_put) struct ends ends = { 0 };

	if (flags & ~SPLICE_FLAGS)
		return -EINVAL;
	if (len == 0)
		return 0;
	return ends_get(&ends, task, fd_in, fd_out) ?: move(&ends, len, flags, true);
}

/* Pages are copied and not lent, which a program cannot tell from a reader that was quick. */
long sys_vmsplice(struct task *task, int fd, uaddr_t iov, uint64_t nr_segs, unsigned flags)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);
	struct file_io io = { .task = task, .nonblock = flags & SPLICE_F_NONBLOCK };
	struct iovec parts[UIO_MAX_PARTS];
	struct uio uio;

	if (flags & ~SPLICE_FLAGS)
		return -EINVAL;
	if (!file)
		return -EBADF;

	long result = uio_import(&uio, task, iov, nr_segs, parts);

	if (result < 0 || uio.left == 0)
		return result;
	if (file_type(file) != S_IFIFO)
		return -EBADF;
	if (!(file->mode & FILE_WRITABLE))
		return file_read_with(file, &uio, &io);
	if (!pipe_of(file))
		return file_write_with(file, &uio, &io);

	result = pipe_wait_room(pipe_of(file), &io, MIN(uio.left, PAGE_SIZE));
	io.nonblock = true;
	return result < 0 ? result : file_write_with(file, &uio, &io);
}

/* A copy counts as a read and a write. As on Linux, a splice counts as neither. */
static long count_copy(struct task *task, long result)
{
	io_count_call(task, false, result);
	io_count_call(task, true, result);
	return result;
}

long sys_sendfile(struct task *task, int out_fd, int in_fd, uaddr_t offset, size_t count)
{
	AUTO(ends_put) struct ends ends = { 0 };
	long result = ends_get(&ends, task, in_fd, out_fd) ?: offset_load(&ends.from, offset);

	if (result < 0)
		return result;
	if (offset.value && !(ends.from.file->mode & FILE_SEEKABLE))
		return -ESPIPE;
	if (count > INT64_MAX || !is_streamable(&ends.from) || pipe_of(ends.from.file))
		return -EINVAL;
	count = MIN(count, FILE_TRANSFER_MAX);

	if (pipe_of(ends.to.file))
		result = count ? splice_move(&ends.from, &ends.to, count, false) : 0;
	else if (ends.to.io.append || !is_streamable(&ends.to))
		return -EINVAL;
	else
		result = splice_copy(&ends.from, &ends.to, count);
	return offsets_store(&ends, offset, uaddr(0), count_copy(task, result));
}

static int check_regular(const struct file *in, const struct file *out)
{
	if (!in || !out)
		return -EBADF;
	if (file_type(in) == S_IFDIR || file_type(out) == S_IFDIR)
		return -EISDIR;
	return file_type(in) == S_IFREG && file_type(out) == S_IFREG ? 0 : -EINVAL;
}

static int64_t position(const struct splice_end *end)
{
	return end->io.positioned ? end->io.pos : end->file->pos;
}

/* Within one file, returns the length that the source really has; the ranges must not overlap. */
static long check_ranges(const struct ends *ends, size_t len)
{
	uint64_t from = position(&ends->from);
	uint64_t to = position(&ends->to);
	struct inode_attr attr;

	if (from + len < from || to + len < to)
		return -EOVERFLOW;
	if (to == INT64_MAX)
		return -EFBIG;
	len = MIN(MIN(len, FILE_TRANSFER_MAX), INT64_MAX - MAX(from, to));
	if (!ends->from.file->inode || ends->from.file->inode != ends->to.file->inode)
		return (long)len;

	int result = file_stat(ends->from.file, &attr);

	if (result < 0)
		return result;
	len = MIN(len, attr.size - MIN(from, (uint64_t)attr.size));
	return to + len > from && to < from + len ? -EINVAL : (long)len;
}

long sys_copy_file_range(struct task *task, int fd_in, uaddr_t off_in, int fd_out, uaddr_t off_out,
			 size_t len, unsigned flags)
{
	AUTO(ends_put) struct ends ends = { 0 };
	long result =
		check_regular(fdtable_peek(task->fds, fd_in), fdtable_peek(task->fds, fd_out));

	if (flags && result != -EBADF)
		return -EINVAL;
	if (result == 0)
		result = ends_get(&ends, task, fd_in, fd_out);
	if (result == 0)
		result = offset_load(&ends.from, off_in) ?: offset_load(&ends.to, off_out);
	if (result == 0)
		result = ends.to.io.append ? -EBADF : check_ranges(&ends, len);
	if (result <= 0)
		return result;
	result = splice_copy(&ends.from, &ends.to, result);
	return offsets_store(&ends, off_in, off_out, count_copy(task, result));
}
