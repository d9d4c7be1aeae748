/* The bytes are in one ring, so that a read or a write is one copy whatever its size. Linux keeps
 * pages instead; two things that programs can see of that are kept here. A pipe is writable only
 * while a whole page is free, and a packet (O_DIRECT) takes a page's room however short it is. */
#include "fs/pipe/pipe.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/ioctl.h>

#include "kernel/charge.h"
#include "kernel/prefault.h"
#include "kernel/ring.h"
#include "kernel/signal.h"
#include "kernel/uio.h"
#include "kernel/wait.h"
#include "vfs/file_snapshot.h"
#include "vfs/inode.h"
#include "vfs/readiness.h"
#include "vfs/snapshot.h"

#define PIPE_SIZE_MAX (1u << 31)

struct packet {
	struct list link;
	uint64_t start; /* in bytes since the pipe was made */
	size_t size;
};

/* The readers or the writers. */
struct pipe_side {
	unsigned files;
	uint64_t opens; /* ever */
	struct waitq changed; /* on which this side waits */
};

struct pipe {
	unsigned references;
	struct ring ring;
	size_t size;
	uint64_t consumed;
	struct list packets;
	size_t padding; /* the unused room of the packets */
	struct mutex borrowed; /* see pipe_borrow() */
	struct pipe_side readers, writers;
	struct inode *fifo;
};

struct pipe_end {
	struct pipe *pipe;
	/* A FIFO that was opened before any writer has not hung up until one has come. */
	uint64_t writer_opens_to_ignore;
};

static const struct file_ops pipe_ops;

struct pipe *pipe_of(const struct file *file)
{
	return file->ops == &pipe_ops ? ((struct pipe_end *)file->private)->pipe : NULL;
}

static size_t used_room(const struct pipe *pipe)
{
	return pipe->ring.length + pipe->padding;
}

static size_t free_room(const struct pipe *pipe)
{
	return pipe->size - MIN(pipe->size, used_room(pipe));
}

static void packet_add(struct pipe *pipe, struct packet *packet)
{
	pipe->padding += PIPE_BUF - packet->size;
	list_append(&pipe->packets, &packet->link);
}

static void packet_free(struct pipe *pipe, struct packet *packet)
{
	pipe->padding -= PIPE_BUF - packet->size;
	list_remove(&packet->link);
	charged_free(packet);
}

static void consume(struct pipe *pipe, size_t size)
{
	bool was_full = free_room(pipe) < PIPE_BUF;

	ring_consume(&pipe->ring, size);
	pipe->consumed += size;
	list_for_each_safe(struct packet, packet, &pipe->packets, link) {
		if (packet->start + packet->size > pipe->consumed)
			break;
		packet_free(pipe, packet);
	}
	if (was_full)
		waitq_wake(&pipe->writers.changed, POLL_WRITABLE);
}

long pipe_wait_data(struct pipe *pipe, const struct file_io *io)
{
	while (pipe->borrowed.locked || (pipe->ring.length == 0 && pipe->writers.files > 0)) {
		int result = file_io_wait(io, &pipe->readers.changed, POLLIN);

		if (result < 0)
			return result;
	}
	return (long)pipe->ring.length;
}

long pipe_wait_room(struct pipe *pipe, const struct file_io *io, size_t wanted)
{
	while (pipe->readers.files > 0) {
		if (free_room(pipe) >= wanted)
			return (long)free_room(pipe);

		int result = file_io_wait(io, &pipe->writers.changed, POLLOUT);

		if (result < 0)
			return result;
	}
	signal_raise(io->task, SIGPIPE);
	return -EPIPE;
}

size_t pipe_borrow(struct pipe *pipe, void *bytes, size_t size)
{
	return mutex_try_lock(&pipe->borrowed) ? ring_peek(&pipe->ring, 0, bytes, size) : 0;
}

void pipe_settle(struct pipe *pipe, size_t used)
{
	mutex_unlock(&pipe->borrowed);
	consume(pipe, used);
	if (pipe->ring.length > 0 || pipe->writers.files == 0)
		waitq_wake(&pipe->readers.changed, POLL_READABLE);
}

int pipe_append(struct pipe *pipe, const void *bytes, size_t size)
{
	int result = ring_append(&pipe->ring, bytes, size);

	if (result == 0)
		waitq_wake(&pipe->readers.changed, POLL_READABLE);
	return result;
}

static long pipe_read(struct file *file, struct uio *dst, struct file_io *io)
{
	struct pipe *pipe = pipe_of(file);
	long available = dst->left ? pipe_wait_data(pipe, io) : 0;

	if (available > (long)PAGE_SIZE && dst->left > PAGE_SIZE) {
		uio_prefault(dst, available);
		available = pipe_wait_data(pipe, io);
	}
	if (available <= 0)
		return available;

	/* A read ends with the first packet that it touches, and drops the rest of that. */
	const struct packet *packet = list_first(&pipe->packets, struct packet, link);
	size_t end = packet ? packet->start + packet->size - pipe->consumed : (size_t)available;
	long count = ring_copy_out(&pipe->ring, 0, MIN(dst->left, end), dst);

	if (count > 0)
		consume(pipe,
			packet && pipe->consumed + count > packet->start ? end : (size_t)count);
	return count;
}

static long fill_packet(struct pipe *pipe, struct uio *src)
{
	AUTO(charged_free) struct packet *packet = charged_alloc(sizeof(*packet));

	if (!packet)
		return -ENOMEM;
	packet->start = pipe->consumed + pipe->ring.length;

	long count = ring_fill(&pipe->ring, src, MIN(src->left, PIPE_BUF));

	if (count <= 0)
		return count;
	packet->size = count;
	packet_add(pipe, TAKE(packet));
	return count;
}

static long pipe_write(struct file *file, struct uio *src, struct file_io *io)
{
	struct pipe *pipe = pipe_of(file);
	bool as_packets = file->flags & O_DIRECT;
	long total = 0;

	while (src->left > 0) {
		size_t wanted = as_packets ? PIPE_BUF : MIN(src->left, PIPE_BUF);
		long count = pipe_wait_room(pipe, io, wanted);

		if (count > 0)
			count = as_packets ? fill_packet(pipe, src)
					   : ring_fill(&pipe->ring, src,
						       MIN(src->left, (size_t)count));
		if (count <= 0)
			return total ? total : count;
		total += count;
		waitq_wake(&pipe->readers.changed, POLL_READABLE);
	}
	return total;
}

static unsigned pipe_poll(struct file *file, struct poll_table *table)
{
	const struct pipe_end *end = file->private;
	struct pipe *pipe = end->pipe;
	unsigned events = 0;

	if (file->mode & FILE_READABLE) {
		poll_watch(table, &pipe->readers.changed);
		if (pipe->ring.length > 0 && !pipe->borrowed.locked)
			events |= POLL_READABLE;
		if (pipe->writers.files == 0 && pipe->writers.opens != end->writer_opens_to_ignore)
			events |= POLLHUP;
	}
	if (file->mode & FILE_WRITABLE) {
		poll_watch(table, &pipe->writers.changed);
		if (free_room(pipe) >= PIPE_BUF)
			events |= POLL_WRITABLE;
		if (pipe->readers.files == 0)
			events |= POLLERR;
	}
	return events;
}

static long pipe_ioctl(struct file *file, struct task *task, unsigned request, uint64_t arg)
{
	if (request != FIONREAD)
		return -ENOTTY;
	return file_ioctl_answer(task, arg, (int)pipe_of(file)->ring.length);
}

long pipe_size(const struct pipe *pipe)
{
	return (long)pipe->size;
}

long pipe_resize(struct pipe *pipe, struct task *task, unsigned size)
{
	size_t rounded = PAGE_SIZE;

	if (size > PIPE_SIZE_MAX)
		return -EINVAL;
	while (rounded < size)
		rounded *= 2;
	if (rounded > MAX(pipe->size, PIPE_UNPRIVILEGED_MAX) &&
	    !cred_capable(task->cred, CAP_SYS_RESOURCE))
		return -EPERM;
	if (rounded < used_room(pipe))
		return -EBUSY;
	pipe->size = rounded;
	waitq_wake(&pipe->writers.changed, POLL_WRITABLE);
	return (long)rounded;
}

static struct pipe *pipe_alloc(void)
{
	struct pipe *pipe = charged_alloc(sizeof(*pipe));

	if (!pipe)
		return NULL;
	pipe->references = 1;
	pipe->size = PIPE_DEFAULT_SIZE;
	list_init(&pipe->packets);
	waitq_init(&pipe->readers.changed);
	waitq_init(&pipe->writers.changed);
	return pipe;
}

static void pipe_put(struct pipe *pipe)
{
	if (--pipe->references > 0)
		return;
	if (pipe->fifo)
		pipe->fifo->endpoint = NULL;
	inode_put(pipe->fifo);
	list_for_each_safe(struct packet, packet, &pipe->packets, link)
		packet_free(pipe, packet);
	ring_fini(&pipe->ring);
	charged_free(pipe);
}
DEFINE_AUTO(struct pipe *, pipe_put)

/* Wakes only those who wait in open(): no poll bit is as high as this. */
#define PARTNER_CAME (1u << 31)

static void side_join(struct pipe_side *side, struct pipe_side *other)
{
	side->files++;
	side->opens++;
	waitq_wake(&other->changed, PARTNER_CAME);
}

static int attach(struct pipe *pipe, struct file *file)
{
	struct pipe_end *end = charged_alloc(sizeof(*end));

	if (!end)
		return -ENOMEM;
	end->pipe = pipe;
	pipe->references++;
	file_set_ops(file, &pipe_ops, end);
	if (file->mode & FILE_READABLE)
		side_join(&pipe->readers, &pipe->writers);
	if (file->mode & FILE_WRITABLE)
		side_join(&pipe->writers, &pipe->readers);
	return 0;
}

static void pipe_release(struct file *file)
{
	struct pipe *pipe = pipe_of(file);

	if ((file->mode & FILE_READABLE) && --pipe->readers.files == 0)
		waitq_wake(&pipe->writers.changed, POLL_WRITABLE | POLLERR);
	if ((file->mode & FILE_WRITABLE) && --pipe->writers.files == 0)
		waitq_wake(&pipe->readers.changed, POLL_READABLE | POLLHUP);
	pipe_put(pipe);
	charged_free(file->private);
}

static int open_end(struct pipe *pipe, unsigned flags, const struct file_anon *anon,
		    struct file **opened)
{
	AUTO(file_put) struct file *file = file_new(NULL, flags, NULL);

	if (!file || attach(pipe, file) < 0)
		return -ENOMEM;
	if (anon)
		file->anon = *anon;
	*opened = TAKE(file);
	return 0;
}

static int pipe_reopen(struct file *file, UNUSED struct task *task, unsigned flags,
		       struct file **opened)
{
	if ((flags & O_ACCMODE) == O_ACCMODE)
		return -EINVAL;
	return open_end(pipe_of(file), flags, &file->anon, opened);
}

int pipe_new_for(uid_t uid, gid_t gid, unsigned flags, struct file **reader, struct file **writer)
{
	AUTO(pipe_put) struct pipe *pipe = pipe_alloc();
	AUTO(file_put) struct file *first = NULL;

	if (!pipe || open_end(pipe, O_RDONLY | (flags & O_NONBLOCK), NULL, &first) < 0)
		return -ENOMEM;
	first->anon.mode |= S_IFIFO;
	first->anon.uid = uid;
	first->anon.gid = gid;
	if (open_end(pipe, O_WRONLY | flags, &first->anon, writer) < 0)
		return -ENOMEM;
	*reader = TAKE(first);
	return 0;
}

int pipe_new(struct task *task, unsigned flags, struct file **reader, struct file **writer)
{
	return pipe_new_for(task->cred->fsuid, task->cred->fsgid, flags, reader, writer);
}

size_t pipe_length(const struct pipe *pipe)
{
	return pipe->ring.length;
}

const struct waitq *pipe_readers(const struct pipe *pipe)
{
	return &pipe->readers.changed;
}

/* A partner that came and went again counts too. */
static int wait_for_partner(struct task *task, struct pipe_side *own, const struct pipe_side *other)
{
	uint64_t opens = other->opens;
	int result = 0;

	while (other->files == 0 && other->opens == opens && result == 0)
		result = task_wait(task, &own->changed, PARTNER_CAME, NO_DEADLINE);
	return other->opens == opens ? result : 0;
}

static void bind_fifo(struct pipe *pipe, struct inode *inode)
{
	pipe->fifo = inode_get(inode);
	inode->endpoint = pipe;
}

static struct pipe *pipe_of_fifo(struct inode *inode)
{
	struct pipe *pipe = inode->endpoint;

	if (pipe) {
		pipe->references++;
	} else if ((pipe = pipe_alloc())) {
		bind_fifo(pipe, inode);
	}
	return pipe;
}

int pipe_open_fifo(struct file *file, struct task *task)
{
	unsigned access = file->mode & (FILE_READABLE | FILE_WRITABLE);
	bool nonblock = file->flags & O_NONBLOCK;
	AUTO(pipe_put) struct pipe *pipe = pipe_of_fifo(file->inode);

	if (!pipe)
		return -ENOMEM;
	if (!access)
		return -EINVAL;
	if (access == FILE_WRITABLE && nonblock && pipe->readers.files == 0)
		return -ENXIO;
	if (attach(pipe, file) < 0)
		return -ENOMEM;

	if (!(access & FILE_READABLE))
		return wait_for_partner(task, &pipe->writers, &pipe->readers);
	if (!nonblock)
		return wait_for_partner(task, &pipe->readers, &pipe->writers);
	if (pipe->writers.files == 0)
		((struct pipe_end *)file->private)->writer_opens_to_ignore = pipe->writers.opens;
	return 0;
}

static void load_packet(struct snapshot *snapshot, struct pipe *pipe)
{
	const struct packet *last = list_last(&pipe->packets, struct packet, link);
	AUTO(charged_free) struct packet *packet = charged_alloc(sizeof(*packet));

	if (!snapshot_check_memory(snapshot, packet))
		return;
	packet->start = snapshot_count(snapshot, 0, PIPE_SIZE_MAX);
	packet->size = snapshot_count(snapshot, 0, PIPE_BUF);
	if (snapshot_check(snapshot,
			   packet->size > 0 && (!last || packet->start >= last->start + last->size),
			   "a pipe's packet"))
		packet_add(pipe, TAKE(packet));
}

/* The packets come first, so that the bytes that follow vouch for their counts. */
static void pipe_visit(struct snapshot *snapshot, void *object)
{
	struct pipe *pipe = object;
	size_t count = 0;

	list_for_each(struct packet, packet, &pipe->packets, link)
		count++;
	count = snapshot_count(snapshot, count, PIPE_SIZE_MAX / PIPE_BUF);
	list_for_each(struct packet, packet, &pipe->packets, link) {
		uint64_t start = MAX(packet->start, pipe->consumed);

		snapshot_count(snapshot, start - pipe->consumed, PIPE_SIZE_MAX);
		snapshot_count(snapshot, packet->start + packet->size - start, PIPE_BUF);
	}
	while (snapshot_is_loading(snapshot) && count-- > 0)
		load_packet(snapshot, pipe);
	ring_snapshot(snapshot, &pipe->ring, PIPE_SIZE_MAX);
	SNAPSHOT_FIELD(snapshot, "pipe.size", pipe->size);

	const struct packet *last = list_last(&pipe->packets, struct packet, link);

	snapshot_check(
		snapshot,
		pipe->size >= PAGE_SIZE && pipe->size <= PIPE_SIZE_MAX &&
			(!last || last->start + last->size <= pipe->consumed + pipe->ring.length),
		"a pipe");
}

static void *pipe_create(UNUSED struct snapshot *snapshot)
{
	struct pipe *pipe = pipe_alloc();

	/* Its writers may all have gone, which is a hang-up. */
	if (pipe)
		pipe->writers.opens = 1;
	return pipe;
}

static void pipe_drop(void *pipe)
{
	pipe_put(pipe);
}

static void pipe_snapshot(struct snapshot *snapshot, struct file *file)
{
	static const struct snapshot_kind kind = { "pipe", pipe_create, pipe_visit,
						   .put = pipe_drop };
	const struct pipe_end *end = file->private;
	struct pipe *pipe = end ? end->pipe : NULL;
	bool awaits_writer = end && end->writer_opens_to_ignore == pipe->writers.opens;

	snapshot_link(snapshot, &kind, &pipe);
	snapshot_bool(snapshot, &awaits_writer);
	if (snapshot_count(snapshot, file->inode != NULL, 1))
		snapshot_opened(snapshot, file, S_IFIFO);
	if (!snapshot_is_loading(snapshot) || !snapshot_check(snapshot, pipe, "a pipe's end"))
		return;
	if (file->inode && !file->inode->endpoint && !pipe->fifo)
		bind_fifo(pipe, file->inode);
	if (!snapshot_check(snapshot,
			    file_type(file) == S_IFIFO &&
				    (!file->inode || pipe->fifo == file->inode),
			    "a FIFO") ||
	    !snapshot_check_memory(snapshot, attach(pipe, file) < 0 ? NULL : file))
		return;
	if (awaits_writer)
		((struct pipe_end *)file->private)->writer_opens_to_ignore = pipe->writers.opens;
}

static const struct file_ops pipe_ops = {
	.name = "pipe",
	.read = pipe_read,
	.write = pipe_write,
	.poll = pipe_poll,
	.ioctl = pipe_ioctl,
	.reopen = pipe_reopen,
	.snapshot = pipe_snapshot,
	.release = pipe_release,
};
FILE_KIND(pipe_ops);
