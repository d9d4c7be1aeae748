#include "fs/event/eventfd.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "kernel/charge.h"
#include "kernel/uio.h"
#include "vfs/file_snapshot.h"
#include "vfs/readiness.h"

#define COUNT_MAX (UINT64_MAX - 1)

struct eventfd {
	uint64_t count;
	bool semaphore;
	struct waitq changed;
};

static long counter_read(struct file *file, struct uio *dst, struct file_io *io)
{
	struct eventfd *event = file->private;

	if (dst->left < sizeof(event->count))
		return -EINVAL;
	while (event->count == 0) {
		int result = file_io_wait(io, &event->changed, POLLIN);

		if (result < 0)
			return result;
	}

	uint64_t taken = event->semaphore ? 1 : event->count;

	if (uio_copy_out(dst, &taken, sizeof(taken)) != sizeof(taken))
		return -EFAULT;
	event->count -= taken;
	waitq_wake(&event->changed, POLL_WRITABLE);
	return sizeof(taken);
}

static long counter_write(struct file *file, struct uio *src, struct file_io *io)
{
	struct eventfd *event = file->private;
	uint64_t added;

	if (src->left < sizeof(added))
		return -EINVAL;
	if (uio_copy_in(src, &added, sizeof(added)) != sizeof(added))
		return -EFAULT;
	if (added > COUNT_MAX)
		return -EINVAL;
	while (added > COUNT_MAX - event->count) {
		int result = file_io_wait(io, &event->changed, POLLOUT);

		if (result < 0)
			return result;
	}
	event->count += added;
	waitq_wake(&event->changed, POLL_READABLE);
	return sizeof(added);
}

static unsigned counter_poll(struct file *file, struct poll_table *table)
{
	struct eventfd *event = file->private;

	poll_watch(table, &event->changed);
	return (event->count > 0 ? POLLIN : 0) | (event->count < COUNT_MAX ? POLLOUT : 0);
}

static int counter_describe(struct file *file, char *text, size_t size)
{
	const struct eventfd *event = file->private;

	return snprintf(text, size, "eventfd-count: %16" PRIx64 "\neventfd-semaphore: %d\n",
			event->count, event->semaphore);
}

static void counter_release(struct file *file)
{
	charged_free(file->private);
}

static void counter_snapshot(struct snapshot *snapshot, struct file *file)
{
	struct eventfd *event = snapshot_file_state(snapshot, file, sizeof(*event));

	if (!event)
		return;
	if (snapshot_is_loading(snapshot))
		waitq_init(&event->changed);
	SNAPSHOT_FIELD(snapshot, "eventfd.count", event->count);
	snapshot_bool(snapshot, &event->semaphore);
	snapshot_check(snapshot, event->count <= COUNT_MAX, "an eventfd");
}

static const struct file_ops eventfd_ops = {
	.name = "eventfd",
	.read = counter_read,
	.write = counter_write,
	.seek = file_seek_nowhere,
	.poll = counter_poll,
	.describe = counter_describe,
	.snapshot = counter_snapshot,
	.release = counter_release,
};
FILE_KIND(eventfd_ops);

bool file_is_eventfd(const struct file *file)
{
	return file->ops == &eventfd_ops;
}

struct file *eventfd_new(uint64_t count, unsigned flags)
{
	struct file *file = file_new_with_state(&eventfd_ops, O_RDWR | (flags & EFD_NONBLOCK),
						sizeof(struct eventfd));

	if (!file)
		return NULL;

	struct eventfd *event = file->private;

	event->count = count;
	event->semaphore = flags & EFD_SEMAPHORE;
	waitq_init(&event->changed);
	return file;
}
