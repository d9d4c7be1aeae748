/* Open regular files of the disk overlay. They keep nothing but their inode, so all see a copy-up
 * at once. */
#include <fcntl.h>
#include <sys/inotify.h>

#include "fs/disk/node.h"
#include "fs/hostfs/transfer.h"
#include "kernel/uio.h"
#include "vfs/attr.h"
#include "vfs/file.h"
#include "vfs/file_snapshot.h"
#include "vfs/notify.h"
#include "vfs/snapshot.h"

static long read_step(struct file *file, struct uio *dst, struct file_io *io)
{
	struct disk_inode *inode = disk_inode_of(file->inode);
	int64_t size = file->inode->attr.size, start;

	if (io->pos >= size)
		return 0;

	int fd = disk_data_fd(inode, &start);
	if (fd < 0)
		return fd;

	/* In a pack, another file's data comes next. */
	size_t beyond = dst->left - MIN(dst->left, (uint64_t)(size - io->pos));
	struct transfer transfer = { fd, start + io->pos, start + size,
				     io->task ? &inode->tells_if_cold : NULL };
	dst->left -= beyond;

	long moved = transfer_read(&transfer, dst);
	dst->left += beyond;
	io->pos += MAX(moved, 0);
	return moved == 0 && fd == inode->pack_fd && dst->left > 0 ? -EIO : moved;
}

static long disk_file_read(struct file *file, struct uio *dst, struct file_io *io)
{
	struct disk_inode *inode = disk_inode_of(file->inode);

	if (inode->id)
		file_prepare_read(file, dst, io->pos);

	long moved = inode->id ? file_io_in_steps(file, dst, io, read_step)
			       : inode->lower_file->ops->read(inode->lower_file, dst, io);
	if (moved > 0 && inode->id)
		file_note_access(file);
	if (moved > 0)
		notify_file(file, IN_ACCESS);
	return moved;
}

static void count_written(struct disk_inode *inode, int64_t pos, long moved)
{
	struct inode_attr *attr = &inode->inode.attr;
	uint64_t dense = align_up(attr->size, PAGE_SIZE);

	if (inode->usage != dense || (uint64_t)pos >= dense + PAGE_SIZE) {
		disk_data_settle(inode);
		disk_mapping_changed(inode);
		return;
	}
	attr->size = MAX(attr->size, pos + moved);
	disk_set_usage(inode, align_up(attr->size, PAGE_SIZE));
	inode->written = true;
}

static long write_fitting(struct disk_inode *inode, struct uio *src, int64_t pos)
{
	size_t beyond = src->left - disk_data_room(inode, pos, src->left);

	if (beyond == src->left)
		return -ENOSPC;
	src->left -= beyond;

	long moved = transfer_write(&(struct transfer){ .fd = inode->blob_fd, .pos = pos }, src);
	src->left += beyond;
	if (moved > 0)
		count_written(inode, pos, moved);
	return moved;
}

static long write_step(struct file *file, struct uio *src, struct file_io *io)
{
	struct disk_inode *inode = disk_inode_of(file->inode);
	struct uio again = *src;

	blobs_make_way(src->left);
	if (disk_data_room(inode, io->pos, 1) == 0)
		return disk_full();

	long moved = write_fitting(inode, src, io->pos);
	if (moved == -ENOSPC && blobs_make_way(UINT64_MAX)) {
		*src = again;
		moved = write_fitting(inode, src, io->pos);
	}
	io->pos += MAX(moved, 0);
	return disk_host_failed((int)moved);
}

static long write_atomically(struct file *file, struct uio *src, struct file_io *io)
{
	MUTEX_GUARD(&file->inode->data_lock);
	long result = src->left ? disk_data_to_write(file->dentry, INT64_MAX) : 0;

	if (result < 0)
		return result;

	int64_t pos = io->append ? file->inode->attr.size : io->pos;
	result = file_prepare_write(io->task, file, pos, src->left);
	if (result <= 0)
		return result;
	src->left = result;
	io->pos = pos;
	return file_io_in_steps(file, src, io, write_step);
}

static int disk_file_sync(struct file *file, UNUSED struct task *task, bool data_only)
{
	struct disk_inode *inode = disk_inode_of(file->inode);
	int64_t start;

	if (!inode->state.data.blob)
		return inode->id ? disk_sync(-1, true) : 0;

	int fd = disk_data_fd(inode, &start);
	return fd < 0 ? fd : disk_sync(fd, data_only);
}

static long disk_file_write(struct file *file, struct uio *src, struct file_io *io)
{
	long moved = write_atomically(file, src, io);

	if (moved <= 0)
		return moved;
	notify_file(file, IN_MODIFY);
	return (io->sync ? disk_file_sync(file, io->task, false) : 0) ?: moved;
}

static int64_t find_data_or_hole(struct file *file, int64_t offset, int whence)
{
	/* The host would have the whole sentry wait for a worker that is changing the file. */
	MUTEX_GUARD(&file->inode->data_lock);
	struct disk_inode *inode = disk_inode_of(file->inode);
	int64_t start;

	if (!inode->id)
		return inode->lower_file->ops->seek(inode->lower_file, offset, whence);
	if (!inode->state.data.blob && !(inode->state.flags & STORED_WHOLE))
		return file_seek_within(file, offset, whence, file->inode->attr.size);

	int fd = disk_data_fd(inode, &start);
	int64_t pos = fd < 0 ? fd : lseek(fd, offset, whence);
	return fd >= 0 && pos < 0 ? -errno : pos;
}

static int64_t disk_file_seek(struct file *file, int64_t offset, int whence)
{
	if (whence == SEEK_END && !disk_inode_of(file->inode)->id)
		disk_refresh(file->dentry);
	if (whence != SEEK_DATA && whence != SEEK_HOLE)
		return file_seek_within(file, offset, whence, file->inode->attr.size);

	int64_t pos = find_data_or_hole(file, offset, whence);
	if (pos >= 0)
		file->pos = pos;
	return pos;
}

static void disk_file_release(struct file *file)
{
	disk_data_close(disk_inode_of(file->inode));
}

static void disk_file_snapshot(struct snapshot *snapshot, struct file *file)
{
	if (snapshot_opened(snapshot, file, S_IFREG) && snapshot_is_loading(snapshot) &&
	    snapshot_check(snapshot, file->inode->sb->ops == &disk_ops, "a file on disk") &&
	    disk_data_open(disk_inode_of(file->inode)) < 0)
		snapshot_fail(snapshot, -EIO, "cannot open \"%s\" again", file->dentry->name);
}

static const struct file_ops disk_file_ops = {
	.name = "disk",
	.read = disk_file_read,
	.write = disk_file_write,
	.seek = disk_file_seek,
	.mmap = disk_file_mmap,
	.sync = disk_file_sync,
	.snapshot = disk_file_snapshot,
	.release = disk_file_release,
};
FILE_KIND(disk_file_ops);

int disk_file_open(struct file *file, UNUSED struct task *task)
{
	int result = disk_data_open(disk_inode_of(file->inode));

	if (result == 0)
		file_set_ops(file, &disk_file_ops, NULL);
	return result;
}
