/* Devices are the sentry's own: a node, wherever it lies, selects one of these by its number, and
 * no host device is ever opened. */
#include "fs/dev/dev.h"

#include <fcntl.h>
#include <linux/random.h>
#include <sys/random.h>
#include <sys/sysmacros.h>

#include "fs/hostfs/descriptor.h"
#include "fs/tty/control.h"
#include "fs/tty/devpts.h"
#include "fs/tty/tty.h"
#include "kernel/prefault.h"
#include "kernel/uio.h"
#include "vfs/file_snapshot.h"
#include "vfs/mount.h"
#include "vfs/open.h"
#include "vfs/readiness.h"
#include "vfs/snapshot.h"

#define MEMORY_MAJOR 1
#define NODE_MODE (S_IFCHR | DEFFILEMODE)
#define ENTROPY_BITS 256 /* what Linux reports once its generator is seeded */
#define STEP_SIZE (256 * KIB) /* of a long read, between turns for other tasks */

static long null_read(UNUSED struct file *file, UNUSED struct uio *dst, UNUSED struct file_io *io)
{
	return 0;
}

/* Also the write of the random devices: a guest has no say in the host's entropy. */
static long null_write(UNUSED struct file *file, struct uio *src, UNUSED struct file_io *io)
{
	size_t count = src->left;

	uio_advance(src, count);
	return (long)count;
}

static long full_write(UNUSED struct file *file, UNUSED struct uio *src, UNUSED struct file_io *io)
{
	return -ENOSPC;
}

static int64_t null_seek(struct file *file, UNUSED int64_t offset, UNUSED int whence)
{
	return file->pos = 0;
}

/* Fills `dst` from an endless source. As on Linux, only a long read can be cut short. */
static long read_endless(struct uio *dst, struct file_io *io, long (*fill)(struct uio *, size_t))
{
	size_t total = 0;

	while (dst->left > 0) {
		if (total % STEP_SIZE == 0)
			uio_prefault(dst, STEP_SIZE);

		long count = fill(dst, STEP_SIZE - total % STEP_SIZE);

		if (count <= 0)
			return total ? (long)total : count;
		total += count;
		if (total % STEP_SIZE == 0 && dst->left > 0 && file_io_pause(io) < 0)
			break;
	}
	return (long)total;
}

static long zero_read(UNUSED struct file *file, struct uio *dst, struct file_io *io)
{
	return read_endless(dst, io, uio_zero);
}

/* mprotect() goes straight to the host, so a shared mapping that must never become writable needs a
 * read-only descriptor behind it. Each gets an endless empty file, which goes when it does. */
static int zero_mmap(UNUSED struct file *file, struct file_mapping *mapping)
{
	mapping->anonymous = true;
	if (!mapping->shared || mapping->may_write)
		return 0;

	AUTO(host_close) int zeroes = host_memfd("zero", 0);
	if (zeroes < 0)
		return zeroes;
	if (ftruncate(zeroes, INT64_MAX) < 0)
		return -errno;

	char name[HOST_FD_NAME_SIZE];
	mapping->host_fd = openat(AT_FDCWD, host_fd_name(zeroes, name), O_RDONLY | O_CLOEXEC);
	mapping->close_after = mapping->host_fd >= 0;
	return mapping->close_after ? 0 : -errno;
}

static long fill_random(struct uio *dst, size_t size)
{
	char bytes[PAGE_SIZE];
	ssize_t count = getrandom(bytes, MIN(MIN(size, dst->left), sizeof(bytes)), 0);

	return count < 0 ? -errno : uio_copy_out(dst, bytes, count);
}

static long random_read(UNUSED struct file *file, struct uio *dst, struct file_io *io)
{
	return read_endless(dst, io, fill_random);
}

static unsigned random_poll(UNUSED struct file *file, UNUSED struct poll_table *table)
{
	return POLL_READABLE;
}

static long random_ioctl(UNUSED struct file *file, struct task *task, unsigned request,
			 uint64_t arg)
{
	if (request == RNDGETENTCNT)
		return file_ioctl_answer(task, arg, ENTROPY_BITS);
	return _IOC_TYPE(request) == _IOC_TYPE(RNDGETENTCNT) ? -EPERM : -EINVAL;
}

static void device_snapshot(struct snapshot *snapshot, struct file *file)
{
	snapshot_opened(snapshot, file, S_IFCHR);
}

static const struct file_ops null_ops = {
	.name = "null",
	.read = null_read,
	.write = null_write,
	.seek = null_seek,
	.snapshot = device_snapshot,
};
FILE_KIND(null_ops);

static const struct file_ops zero_ops = {
	.name = "zero",
	.read = zero_read,
	.write = null_write,
	.seek = null_seek,
	.mmap = zero_mmap,
	.snapshot = device_snapshot,
};
FILE_KIND(zero_ops);

static const struct file_ops full_ops = {
	.name = "full",
	.read = zero_read,
	.write = full_write,
	.seek = null_seek,
	.snapshot = device_snapshot,
};
FILE_KIND(full_ops);

static const struct file_ops random_ops = {
	.name = "random",
	.read = random_read,
	.write = null_write,
	.seek = null_seek,
	.poll = random_poll,
	.ioctl = random_ioctl,
	.snapshot = device_snapshot,
};
FILE_KIND(random_ops);

static const struct file_ops urandom_ops = {
	.name = "urandom",
	.read = random_read,
	.write = null_write,
	.seek = null_seek,
	.ioctl = random_ioctl,
	.snapshot = device_snapshot,
};
FILE_KIND(urandom_ops);

static const struct {
	const char *path;
	unsigned minor;
	const struct file_ops *ops;
} memory_devices[] = {
	{ "/dev/null", 3, &null_ops },	     { "/dev/zero", 5, &zero_ops },
	{ "/dev/full", 7, &full_ops },	     { "/dev/random", 8, &random_ops },
	{ "/dev/urandom", 9, &urandom_ops },
};

static const struct {
	const char *path, *target;
} links[] = {
	{ "/dev/fd", "/proc/self/fd" },	      { "/dev/stdin", "/proc/self/fd/0" },
	{ "/dev/stdout", "/proc/self/fd/1" }, { "/dev/stderr", "/proc/self/fd/2" },
	{ "/dev/ptmx", "pts/ptmx" },
};

int dev_open(struct file *file, struct task *task)
{
	dev_t device = file->inode->attr.rdev;

	for (size_t i = 0; i < ARRAY_SIZE(memory_devices); i++) {
		if (device == makedev(MEMORY_MAJOR, memory_devices[i].minor)) {
			file_set_ops(file, memory_devices[i].ops, NULL);
			return 0;
		}
	}
	if (device == TTY_CURRENT_DEVICE)
		return tty_open_controlling(file, task);
	if (device == TTY_PTMX_DEVICE)
		return devpts_open_master(file, task);
	return major(device) == TTY_SLAVE_MAJOR ? devpts_open_slave(file, task) : -ENXIO;
}

static int create(struct mount_table *mounts, const char *path, struct inode_spec spec)
{
	int result = mount_create(mounts, path, &spec);

	return result == -EEXIST ? 0 : result;
}

static int create_node(struct mount_table *mounts, const char *path, dev_t device)
{
	return create(mounts, path, (struct inode_spec){ .mode = NODE_MODE, .rdev = device });
}

int dev_populate(struct mount_table *mounts)
{
	int result = create_node(mounts, "/dev/tty", TTY_CURRENT_DEVICE);

	for (size_t i = 0; i < ARRAY_SIZE(memory_devices) && result == 0; i++)
		result = create_node(mounts, memory_devices[i].path,
				     makedev(MEMORY_MAJOR, memory_devices[i].minor));
	for (size_t i = 0; i < ARRAY_SIZE(links) && result == 0; i++)
		result = create(mounts, links[i].path,
				(struct inode_spec){ .mode = S_IFLNK | ACCESSPERMS,
						     .target = links[i].target });
	return result;
}
