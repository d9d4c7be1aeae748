/* Native asynchronous I/O, served by the ordinary transfer calls. */
#include "syscall/handlers.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "fs/event/eventfd.h"
#include "ipc/aio.h"
#include "kernel/signal.h"
#include "kernel/uaccess.h"
#include "kernel/uio.h"
#include "kernel/wait.h"
#include "mm/mm.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"

/* A context's id is the address of a ring. libaio looks there first, and makes the call when it
 * finds no magic number, so a page of zeroes serves. */
long sys_io_setup(struct task *task, unsigned capacity, uaddr_t context)
{
	uint64_t id;

	if (copy_from_guest(task, &id, context, sizeof(id)) < 0)
		return -EFAULT;
	if (id != 0 || (int)capacity <= 0)
		return -EINVAL;

	long ring = mm_map(task, 0, PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			   NULL, 0);
	if (ring < 0)
		return ring;

	int result = copy_to_guest(task, context, &ring, sizeof(ring))
			     ?: aio_context_add(task->process, ring, capacity);
	if (result < 0) {
		copy_to_guest(task, context, &id, sizeof(id));
		mm_unmap(task, ring, PAGE_SIZE);
	}
	return result;
}

long sys_io_destroy(struct task *task, uint64_t id)
{
	struct aio_context *context = aio_context_find(task->process, id);

	if (!context)
		return -EINVAL;
	aio_context_destroy(task->process, context);
	return mm_unmap(task, id, PAGE_SIZE);
}

static bool is_write(const struct iocb *request)
{
	return request->aio_lio_opcode == IOCB_CMD_PWRITE ||
	       request->aio_lio_opcode == IOCB_CMD_PWRITEV;
}

static int prepare_transfer(struct task *task, const struct iocb *request, const struct file *file,
			    struct file_io *io)
{
	*io = file_io_of(task, file);
	io->pos = request->aio_offset;
	io->positioned = file->mode & FILE_SEEKABLE;

	int result = file_io_set_flags(io, request->aio_rw_flags);
	if (result < 0)
		return result;
	if (!(file->mode & (is_write(request) ? FILE_WRITABLE : FILE_READABLE)))
		return -EBADF;
	return io->pos < 0 ? -EINVAL : 0;
}

/* Fills in `io` if the request is a transfer. */
static int check_request(struct task *task, const struct iocb *request, const struct file *file,
			 struct file_io *io)
{
	const struct file *counter = fdtable_peek(task->fds, (int)request->aio_resfd);

	if (request->aio_reserved2 != 0 || (int64_t)request->aio_nbytes < 0)
		return -EINVAL;
	if (!file || ((request->aio_flags & IOCB_FLAG_RESFD) && !counter))
		return -EBADF;
	if ((request->aio_flags & IOCB_FLAG_RESFD) && !file_is_eventfd(counter))
		return -EINVAL;

	switch (request->aio_lio_opcode) {
	case IOCB_CMD_PREAD:
	case IOCB_CMD_PREADV:
	case IOCB_CMD_PWRITE:
	case IOCB_CMD_PWRITEV:
		return prepare_transfer(task, request, file, io);
	case IOCB_CMD_FSYNC:
	case IOCB_CMD_FDSYNC:
		return file->ops->sync ? 0 : -EINVAL;
	default:
		audit_unsupported(task);
		return -EINVAL;
	}
}

static long perform(struct task *task, const struct iocb *request, struct file *file,
		    struct file_io *io)
{
	const unsigned command = request->aio_lio_opcode;
	struct uio data = uio_guest(task, uaddr(request->aio_buf), request->aio_nbytes);
	struct iovec parts[UIO_MAX_PARTS];

	if (command == IOCB_CMD_FSYNC || command == IOCB_CMD_FDSYNC)
		return file->ops->sync(file, task, command == IOCB_CMD_FDSYNC);
	if (command == IOCB_CMD_PREADV || command == IOCB_CMD_PWRITEV) {
		int result = uio_import(&data, task, uaddr(request->aio_buf), request->aio_nbytes,
					parts);
		if (result < 0)
			return result;
	}
	return is_write(request) ? file_write_with(file, &data, io)
				 : file_read_with(file, &data, io);
}

static void count_completion(struct task *task, struct file *counter)
{
	uint64_t one = 1;
	struct uio src = uio_local(&one, sizeof(one));

	file_write_with(counter, &src, &(struct file_io){ .task = task, .nonblock = true });
}

static int submit_one(struct task *task, uint64_t id, uaddr_t address)
{
	struct iocb request;

	if (copy_from_guest(task, &request, address, sizeof(request)) < 0)
		return -EFAULT;

	AUTO(file_put) struct file *file = fdtable_get(task->fds, (int)request.aio_fildes);
	AUTO(file_put) struct file *counter = fdtable_get(task->fds, (int)request.aio_resfd);
	struct aio_context *context = aio_context_find(task->process, id);
	struct file_io io = { 0 };
	int result = context ? check_request(task, &request, file, &io) : -EINVAL;
	if (result < 0 || !aio_reserve(context))
		return result ?: -EAGAIN;

	long outcome = perform(task, &request, file, &io);
	const struct io_event event = {
		.data = request.aio_data,
		.obj = address.value,
		.res = result_is_restart(outcome) ? -EINTR : outcome,
	};
	context = aio_context_find(task->process, id);
	if (context)
		aio_complete(context, &event);
	if (request.aio_flags & IOCB_FLAG_RESFD)
		count_completion(task, counter);
	return 0;
}

long sys_io_submit(struct task *task, uint64_t id, int64_t count, uaddr_t requests)
{
	long done = 0;

	if (count < 0 || !aio_context_find(task->process, id))
		return -EINVAL;
	for (; done < count && !task->killed; done++) {
		uaddr_t request;
		int result =
			copy_from_guest(task, &request, uaddr_add(requests, done * sizeof(request)),
					sizeof(request));

		if (result == 0)
			result = submit_one(task, id, request);
		if (result < 0)
			return done ?: result;
		if (done + 1 < count)
			fiber_give_way();
	}
	return done;
}

/* No request is ever still in flight. */
long sys_io_cancel(struct task *task, uint64_t id UNUSED, uaddr_t request, uaddr_t result UNUSED)
{
	struct iocb copy;

	return copy_from_guest(task, &copy, request, sizeof(copy)) ?: -EINVAL;
}

long sys_io_getevents(struct task *task, uint64_t id, int64_t least, int64_t most, uaddr_t events,
		      uaddr_t timeout)
{
	int64_t duration = NO_DEADLINE;
	int result = timeout.value ? copy_timespec_from_guest(task, &duration, timeout) : 0;

	return result ?: aio_collect(task, id, least, most, events, task_deadline(task, duration));
}

long sys_io_pgetevents(struct task *task, uint64_t id, int64_t least, int64_t most, uaddr_t events,
		       uaddr_t timeout, uaddr_t mask)
{
	struct {
		uaddr_t set;
		size_t size;
	} given = { 0 };

	if (mask.value && copy_from_guest(task, &given, mask, sizeof(given)) < 0)
		return -EFAULT;
	return signal_set_call_mask(task, given.set, given.size)
		       ?: sys_io_getevents(task, id, least, most, events, timeout);
}
