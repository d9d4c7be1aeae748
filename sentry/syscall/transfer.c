/* The read and write family, and lseek. */
#include <fcntl.h>
#include <sys/stat.h>

#include "kernel/io_count.h"
#include "kernel/uio.h"
#include "syscall/handlers.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"

#define AT_FILE_OFFSET (-1)

enum direction {
	READ,
	WRITE,
};

struct request {
	enum direction direction;
	int fd;
	int64_t offset; /* or AT_FILE_OFFSET */
	unsigned flags; /* RWF_* */
};

/* Returns a new reference to a file that is fit for the request, before any buffer is judged. */
static int find_file(struct task *task, const struct request *request, struct file **found)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, request->fd);

	if (!file)
		return -EBADF;
	if (request->offset != AT_FILE_OFFSET && !(file->mode & FILE_SEEKABLE))
		return -ESPIPE;
	if (!(file->mode & (request->direction == READ ? FILE_READABLE : FILE_WRITABLE)))
		return -EBADF;
	*found = TAKE(file);
	return 0;
}

static long perform(struct task *task, struct file *file, const struct request *request,
		    struct uio *uio)
{
	struct file_io io = file_io_of(task, file);
	int result = file_io_set_flags(&io, request->flags);

	if (result < 0)
		return result;
	io.positioned = request->offset != AT_FILE_OFFSET;
	io.pos = io.positioned ? request->offset : 0;

	bool writes = request->direction == WRITE;
	long moved = writes ? file_write_with(file, uio, &io) : file_read_with(file, uio, &io);

	io_count_call(task, writes, moved);
	return moved;
}

static long transfer_buffer(struct task *task, struct request request, uaddr_t buf, size_t count)
{
	AUTO(file_put) struct file *file = NULL;
	int result = find_file(task, &request, &file);

	if (result < 0)
		return result;
	if (count > UADDR_LIMIT || buf.value > UADDR_LIMIT - count)
		return -EFAULT;

	struct uio uio = uio_guest(task, buf, count);

	return perform(task, file, &request, &uio);
}

static long transfer_vector(struct task *task, struct request request, uaddr_t iov, unsigned count)
{
	AUTO(file_put) struct file *file = NULL;
	struct iovec parts[UIO_MAX_PARTS];
	struct uio uio;
	int result = find_file(task, &request, &file);

	if (result == 0)
		result = uio_import(&uio, task, iov, count, parts);
	if (result < 0)
		return result;
	return uio.left ? perform(task, file, &request, &uio) : 0;
}

long sys_read(struct task *task, int fd, uaddr_t buf, size_t count)
{
	return transfer_buffer(task, (struct request){ READ, fd, AT_FILE_OFFSET, 0 }, buf, count);
}

long sys_write(struct task *task, int fd, uaddr_t buf, size_t count)
{
	return transfer_buffer(task, (struct request){ WRITE, fd, AT_FILE_OFFSET, 0 }, buf, count);
}

/* In these, a bad offset outranks a bad descriptor, as on Linux. */

long sys_pread64(struct task *task, int fd, uaddr_t buf, size_t count, int64_t offset)
{
	if (offset < 0)
		return -EINVAL;
	return transfer_buffer(task, (struct request){ READ, fd, offset, 0 }, buf, count);
}

long sys_pwrite64(struct task *task, int fd, uaddr_t buf, size_t count, int64_t offset)
{
	if (offset < 0)
		return -EINVAL;
	return transfer_buffer(task, (struct request){ WRITE, fd, offset, 0 }, buf, count);
}

long sys_preadv2(struct task *task, int fd, uaddr_t iov, unsigned iovcnt, int64_t offset,
		 UNUSED uint64_t unused, unsigned flags)
{
	if (offset < AT_FILE_OFFSET)
		return -EINVAL;
	return transfer_vector(task, (struct request){ READ, fd, offset, flags }, iov, iovcnt);
}

long sys_pwritev2(struct task *task, int fd, uaddr_t iov, unsigned iovcnt, int64_t offset,
		  UNUSED uint64_t unused, unsigned flags)
{
	if (offset < AT_FILE_OFFSET)
		return -EINVAL;
	return transfer_vector(task, (struct request){ WRITE, fd, offset, flags }, iov, iovcnt);
}

long sys_preadv(struct task *task, int fd, uaddr_t iov, unsigned iovcnt, int64_t offset)
{
	return offset < 0 ? -EINVAL : sys_preadv2(task, fd, iov, iovcnt, offset, 0, 0);
}

long sys_pwritev(struct task *task, int fd, uaddr_t iov, unsigned iovcnt, int64_t offset)
{
	return offset < 0 ? -EINVAL : sys_pwritev2(task, fd, iov, iovcnt, offset, 0, 0);
}

long sys_readv(struct task *task, int fd, uaddr_t iov, unsigned iovcnt)
{
	return sys_preadv2(task, fd, iov, iovcnt, AT_FILE_OFFSET, 0, 0);
}

long sys_writev(struct task *task, int fd, uaddr_t iov, unsigned iovcnt)
{
	return sys_pwritev2(task, fd, iov, iovcnt, AT_FILE_OFFSET, 0, 0);
}

long sys_lseek(struct task *task, int fd, int64_t offset, int whence)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);

	return file ? file_seek(file, offset, whence) : -EBADF;
}

/* The page cache is the host's, and no guest steers it. Linux too may ignore either hint. */

long sys_fadvise64(struct task *task, int fd, UNUSED int64_t offset, int64_t len, int advice)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);

	if (!file)
		return -EBADF;
	if (file_type(file) == S_IFIFO)
		return -ESPIPE;
	return len < 0 || advice < POSIX_FADV_NORMAL || advice > POSIX_FADV_NOREUSE ? -EINVAL : 0;
}

long sys_readahead(struct task *task, int fd, UNUSED int64_t offset, size_t count)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);

	if (!file || !(file->mode & FILE_READABLE))
		return -EBADF;
	return file_type(file) == S_IFREG && count <= INT64_MAX ? 0 : -EINVAL;
}
