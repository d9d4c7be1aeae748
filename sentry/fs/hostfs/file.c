/* Regular host files. The data stays in the host's page cache, so reads, writes and mappings agree
 * with each other and with the host. */
#include <fcntl.h>
#include <string.h>
#include <sys/inotify.h>

#include "fs/hostfs/bulk.h"
#include "fs/hostfs/descriptor.h"
#include "fs/hostfs/node.h"
#include "fs/hostfs/transfer.h"
#include "fs/hostfs/worker.h"
#include "kernel/uio.h"
#include "vfs/attr.h"
#include "vfs/file.h"
#include "vfs/file_snapshot.h"
#include "vfs/mount.h"
#include "vfs/notify.h"
#include "vfs/snapshot.h"

struct flush {
	int fd;
	bool data_only;
};

static bool is_writable(const struct file *file)
{
	return file->mode & FILE_WRITABLE;
}

static int host_file_fd(struct file *file)
{
	return host_node_of(file->dentry)->fds[is_writable(file) ? HOST_WRITE : HOST_READ];
}

static long run_flush(void *argument)
{
	const struct flush *flush = argument;

	return (flush->data_only ? fdatasync(flush->fd) : fsync(flush->fd)) < 0 ? -errno : 0;
}

static int host_file_sync(struct file *file, UNUSED struct task *task, bool data_only)
{
	if (host_is_in_memory(file->dentry))
		return 0;
	return (int)worker_run(run_flush, &(struct flush){ host_file_fd(file), data_only });
}

static long run_flush_all(void *argument)
{
	return syncfs(((const struct flush *)argument)->fd) < 0 ? -errno : 0;
}

/* An O_PATH descriptor cannot be flushed. */
static int flush_reopened(struct dentry *dentry, long (*run)(void *argument))
{
	int path_fd = host_node_any_fd(dentry);
	if (path_fd < 0 || host_is_in_memory(dentry))
		return MIN(path_fd, 0);

	AUTO(host_close) int fd = host_reopen(path_fd, O_RDONLY);
	return fd < 0 ? fd : (int)worker_run(run, &(struct flush){ fd, false });
}

int host_sync_directory(struct dentry *dentry)
{
	return flush_reopened(dentry, run_flush);
}

int host_sync_all(struct dentry *root)
{
	if (inode_is_dir(root->inode))
		return flush_reopened(root, run_flush_all);
	return S_ISREG(root->inode->attr.mode) ? flush_reopened(root, run_flush) : 0;
}

static long read_step(struct file *file, struct uio *dst, struct file_io *io)
{
	struct transfer transfer = {
		.fd = host_file_fd(file),
		.pos = io->pos,
		.likely_size = file->inode->attr.size,
		.may_wait = io->task ? &host_inode_of(file->inode)->tells_if_cold : NULL,
	};

	long moved = transfer_read(&transfer, dst);
	io->pos += MAX(moved, 0);
	return moved;
}

static long host_file_read(struct file *file, struct uio *dst, struct file_io *io)
{
	file_prepare_read(file, dst, io->pos);

	long moved = file_io_in_steps(file, dst, io, read_step);
	if (moved > 0)
		notify_file(file, IN_ACCESS);
	return moved;
}

static int64_t host_seek(struct file *file, int64_t offset, int whence)
{
	int64_t pos = lseek(host_file_fd(file), offset, whence);

	return pos < 0 ? -errno : pos;
}

static long write_step(struct file *file, struct uio *src, struct file_io *io)
{
	struct transfer transfer = { .fd = host_file_fd(file),
				     .pos = io->append ? TRANSFER_APPEND : io->pos };
	long moved = transfer_write(&transfer, src);

	if (moved > 0) {
		io->pos += moved;
		host_changed(file->dentry, NULL);
	}
	return moved;
}

static long write_atomically(struct file *file, struct uio *src, struct file_io *io)
{
	MUTEX_GUARD(&file->inode->data_lock);
	int64_t pos = io->append ? host_seek(file, 0, SEEK_END) : io->pos;
	long length = pos < 0 ? pos : file_prepare_write(io->task, file, pos, src->left);

	if (length <= 0)
		return length;
	src->left = length;
	io->pos = pos;
	return file_io_in_steps(file, src, io, write_step);
}

static long host_file_write(struct file *file, struct uio *src, struct file_io *io)
{
	long moved = write_atomically(file, src, io);

	if (moved <= 0)
		return moved;
	notify_file(file, IN_MODIFY);

	int result = io->sync ? host_file_sync(file, io->task, false) : 0;
	return result < 0 ? result : moved;
}

static int64_t host_file_seek(struct file *file, int64_t offset, int whence)
{
	if (whence == SEEK_SET || whence == SEEK_CUR)
		return file_seek_within(file, offset, whence, 0);

	/* The host would have the whole sentry wait for a worker that is changing the file. */
	AUTO(mutex_unlock)
	UNUSED struct mutex *held = whence == SEEK_END ? NULL : mutex_lock(&file->inode->data_lock);
	int64_t pos = host_seek(file, offset, whence);
	if (pos >= 0)
		file->pos = pos;
	return pos;
}

static int host_file_mmap(struct file *file, struct file_mapping *mapping)
{
	mapping->host_fd = host_node_fd(file->dentry, mapping->may_write ? HOST_WRITE : HOST_READ);
	return MIN(mapping->host_fd, 0);
}

int host_allocate(struct file *file, int mode, int64_t offset, int64_t length)
{
	int result = bulk_allocate(host_file_fd(file), mode, offset, length);

	host_changed(file->dentry, NULL);
	return result;
}

static void host_file_release(struct file *file)
{
	host_node_closed(file->dentry, is_writable(file));
}

static int take_descriptor(struct file *file)
{
	int fd = 0;

	if (is_writable(file))
		fd = host_check_plain(file->dentry) ?: host_copy_up(file->dentry, HOST_COPIED_DATA);
	if (fd == 0)
		fd = host_node_fd(file->dentry, is_writable(file) ? HOST_WRITE : HOST_READ);
	if (fd >= 0)
		host_node_opened(file->dentry, is_writable(file));
	return MIN(fd, 0);
}

static void host_file_snapshot(struct snapshot *snapshot, struct file *file)
{
	if (!snapshot_opened(snapshot, file, S_IFREG) || !snapshot_is_loading(snapshot) ||
	    !snapshot_check(snapshot, file->inode->sb->ops->open == host_file_open, "a host file"))
		return;

	bool refused = is_writable(file) && (file->mount->flags & MOUNT_READ_ONLY);
	int result = refused ? -EROFS : take_descriptor(file);
	if (result < 0)
		snapshot_fail(snapshot, result, "cannot open \"%s\" again: %s", file->dentry->name,
			      strerror(-result));
}

static const struct file_ops host_file_ops = {
	.name = "hostfs",
	.read = host_file_read,
	.write = host_file_write,
	.seek = host_file_seek,
	.mmap = host_file_mmap,
	.sync = host_file_sync,
	.host_fd = host_file_fd,
	.snapshot = host_file_snapshot,
	.release = host_file_release,
};
FILE_KIND(host_file_ops);

int host_file_open(struct file *file, UNUSED struct task *task)
{
	int result = take_descriptor(file);
	if (result == 0)
		file_set_ops(file, &host_file_ops, NULL);
	return result;
}
