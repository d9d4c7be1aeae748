#include "fs/hostfs/transfer.h"

#include "fs/hostfs/worker.h"
#include "kernel/charge.h"
#include "kernel/uio.h"

/* Small enough to stay in the processor's cache between its two copies. */
#define CHUNK_SIZE (128 * KIB)

/* Holds nothing across a suspension. */
static char bounce[CHUNK_SIZE];

struct chunk {
	int fd;
	struct iovec room;
	int64_t pos;
	int flags;
};

static long read_chunk(void *argument)
{
	const struct chunk *chunk = argument;
	ssize_t size = preadv2(chunk->fd, &chunk->room, 1, chunk->pos, chunk->flags);

	return size < 0 ? -errno : size;
}

static long deliver(struct uio *dst, const void *bytes, long size)
{
	return size <= 0 ? size : uio_copy_out(dst, bytes, size);
}

static long read_cold(struct chunk *chunk, struct uio *dst)
{
	AUTO(charged_free) void *room = charged_alloc(chunk->room.iov_len);

	if (!room)
		return deliver(dst, bounce, read_chunk(chunk));
	chunk->room.iov_base = room;
	return deliver(dst, room, worker_run(read_chunk, chunk));
}

static long read_some(const struct transfer *transfer, struct uio *dst, int64_t pos)
{
	bool may_wait = transfer->may_wait && *transfer->may_wait;
	struct chunk chunk = {
		transfer->fd, { bounce, MIN(dst->left, CHUNK_SIZE) }, pos, may_wait ? RWF_NOWAIT : 0
	};

	long size = read_chunk(&chunk);
	if (!may_wait || size > 0)
		return deliver(dst, bounce, size);

	chunk.flags = 0;
	if (size == -EAGAIN)
		return read_cold(&chunk, dst);
	if (size == -EOPNOTSUPP)
		*transfer->may_wait = false;
	else if (size < 0 || pos >= transfer->likely_size)
		return size;
	return deliver(dst, bounce, read_chunk(&chunk));
}

long transfer_read(const struct transfer *transfer, struct uio *dst)
{
	long total = 0;

	while (dst->left > 0) {
		long moved = read_some(transfer, dst, transfer->pos + total);
		if (moved <= 0)
			return total > 0 ? total : moved;
		total += moved;
		if (moved < (long)CHUNK_SIZE && transfer->pos + total == transfer->likely_size)
			break;
	}
	return total;
}

long transfer_read_now(int fd, int64_t pos, struct uio *dst)
{
	struct chunk chunk = { .fd = fd, .pos = pos };
	long moved;

	do {
		chunk.room = (struct iovec){ bounce, MIN(dst->left, CHUNK_SIZE) };
		moved = deliver(dst, bounce, read_chunk(&chunk));
		chunk.pos += MAX(moved, 0);
	} while (moved == (long)CHUNK_SIZE && dst->left > 0);
	return chunk.pos > pos ? chunk.pos - pos : moved;
}

static long write_some(const struct transfer *transfer, struct uio *src, long done)
{
	bool appends = transfer->pos == TRANSFER_APPEND;
	struct uio ahead = *src;

	long size = uio_copy_in(&ahead, bounce, CHUNK_SIZE);
	if (size <= 0)
		return size;

	ssize_t written = pwritev2(transfer->fd, &(struct iovec){ bounce, size }, 1,
				   appends ? -1 : transfer->pos + done, appends ? RWF_APPEND : 0);
	if (written < 0)
		return -errno;
	uio_advance(src, written);
	return written;
}

long transfer_write(const struct transfer *transfer, struct uio *src)
{
	long total = 0;

	while (src->left > 0) {
		long moved = write_some(transfer, src, total);
		if (moved <= 0)
			return total > 0 ? total : moved;
		total += moved;
	}
	return total;
}
