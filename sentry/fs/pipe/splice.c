/* Bytes go through a buffer in the sentry and each file's ordinary operations, so quotas, limits
 * and notifications hold as they do for write(). The source gives up only what the sink took. */
#include "fs/pipe/splice.h"

#include "fs/pipe/pipe.h"
#include "kernel/charge.h"
#include "kernel/uio.h"

#define CHUNK_SIZE (256 * KIB)

/* Moves seldom overlap, so one chunk is kept for the next. */
static char *spare_chunk;

static char *chunk_get(void)
{
	return spare_chunk ? TAKE(spare_chunk) : charged_alloc(CHUNK_SIZE);
}

static void chunk_put(char *chunk)
{
	if (spare_chunk)
		charged_free(chunk);
	else
		spare_chunk = chunk;
}
DEFINE_AUTO(char *, chunk_put)

static long read_chunk(struct file *file, struct file_io *io, char *chunk, size_t size)
{
	struct uio dst = uio_local(chunk, MIN(size, CHUNK_SIZE));

	return file_read_with(file, &dst, io);
}

static long write_chunk(struct splice_end *to, char *chunk, size_t size)
{
	struct uio src = uio_local(chunk, size);

	return file_write_with(to->file, &src, &to->io);
}

static long append_chunk(struct pipe *pipe, const char *chunk, size_t size)
{
	int result = pipe_append(pipe, chunk, size);

	return result < 0 ? result : (long)size;
}

static long into_pipe(struct splice_end *from, struct splice_end *to, size_t size)
{
	struct pipe *sink = pipe_of(to->file);
	long room = pipe_wait_room(sink, &to->io, MIN(size, PAGE_SIZE));

	if (room < 0)
		return room;

	AUTO(chunk_put) char *chunk = chunk_get();

	if (!chunk)
		return -ENOMEM;

	long count = read_chunk(from->file, &from->io, chunk, MIN(size, (size_t)room));

	return count > 0 ? append_chunk(sink, chunk, count) : count;
}

/* Returns how much can move now. Waiting for one pipe may undo the wait for the other. */
static long wait_for_both(struct splice_end *from, struct splice_end *to)
{
	const struct file_io at_once = { .task = from->io.task, .nonblock = true };
	struct pipe *source = pipe_of(from->file);

	for (;;) {
		long ready = pipe_wait_data(source, &from->io);

		if (ready <= 0 || !pipe_of(to->file))
			return ready;

		long room = pipe_wait_room(pipe_of(to->file), &to->io, PAGE_SIZE);

		if (room < 0)
			return room;
		ready = pipe_wait_data(source, &at_once);
		if (ready != -EAGAIN)
			return MIN(ready, room);
	}
}

static long out_of_pipe(struct splice_end *from, struct splice_end *to, size_t size, bool keep)
{
	struct pipe *source = pipe_of(from->file);
	struct pipe *sink = pipe_of(to->file);
	long ready = wait_for_both(from, to);

	if (ready <= 0)
		return ready;

	AUTO(chunk_put) char *chunk = chunk_get();

	if (!chunk)
		return -ENOMEM;
	size = MIN(size, (size_t)ready);
	size = pipe_borrow(source, chunk, MIN(size, CHUNK_SIZE));

	long count = sink ? append_chunk(sink, chunk, size) : write_chunk(to, chunk, size);

	pipe_settle(source, keep || count < 0 ? 0 : count);
	return count;
}

long splice_move(struct splice_end *from, struct splice_end *to, size_t size, bool keep)
{
	return pipe_of(from->file) ? out_of_pipe(from, to, size, keep) : into_pipe(from, to, size);
}

long splice_drain(struct splice_end *from, struct splice_end *to, size_t size)
{
	AUTO(chunk_put) char *chunk = chunk_get();
	long got = chunk ? read_chunk(from->file, &from->io, chunk, size) : -ENOMEM;

	for (long done = 0, count; done < got; done += count) {
		count = write_chunk(to, chunk + done, got - done);
		if (count <= 0)
			return count ?: -EIO;
	}
	return got;
}

static long copy_from(struct file *source, struct file_io *at, struct splice_end *to, size_t size)
{
	AUTO(chunk_put) char *chunk = chunk_get();
	size_t total = 0;

	if (!chunk)
		return -ENOMEM;
	while (total < size) {
		struct file_io io = *at;
		long got = read_chunk(source, &io, chunk, size - total);
		long count = got > 0 ? write_chunk(to, chunk, got) : got;

		if (count <= 0)
			return total ? (long)total : count;
		total += count;
		at->pos += count;
		if (count < (long)CHUNK_SIZE || file_io_pause(at) < 0)
			break;
	}
	return (long)total;
}

long splice_copy(struct splice_end *from, struct splice_end *to, size_t size)
{
	if (from->io.positioned)
		return copy_from(from->file, &from->io, to, size);

	struct file_io at = from->io;

	at.positioned = true;
	at.pos = file_seek(from->file, 0, SEEK_CUR);
	if (at.pos < 0)
		return -EINVAL;

	long count = copy_from(from->file, &at, to, size);

	if (count > 0)
		file_seek(from->file, at.pos, SEEK_SET);
	return count;
}
