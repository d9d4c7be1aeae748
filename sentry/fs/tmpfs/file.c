/* Open regular files of tmpfs and the overlay. They keep nothing but their inode, so all see a
 * copy-up at once. */
#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/mman.h>

#include "fs/hostfs/bulk.h"
#include "fs/tmpfs/inode.h"
#include "kernel/uio.h"
#include "mm/follow.h"
#include "vfs/attr.h"
#include "vfs/file.h"
#include "vfs/file_snapshot.h"
#include "vfs/mount.h"
#include "vfs/notify.h"
#include "vfs/snapshot.h"

static long read_step(struct file *file, struct uio *dst, struct file_io *io)
{
	long moved = tmp_data_read(tmp_inode_of(file->inode), dst, io->pos);

	io->pos += MAX(moved, 0);
	return moved;
}

static long read_data(struct file *file, struct uio *dst, struct file_io *io)
{
	const struct tmp_data *data = &tmp_inode_of(file->inode)->data;

	if (data->place == DATA_LOWER)
		return data->lower_file->ops->read(data->lower_file, dst, io);
	file_prepare_read(file, dst, io->pos);
	return file_io_in_steps(file, dst, io, read_step);
}

static long tmp_file_read(struct file *file, struct uio *dst, struct file_io *io)
{
	long moved = read_data(file, dst, io);

	if (moved > 0) {
		if (tmp_inode_of(file->inode)->raised)
			file_note_access(file);
		notify_file(file, IN_ACCESS);
	}
	return moved;
}

/* Returns the size, which is the host's to say while the data is the lower file's. */
static int64_t current_size(struct file *file)
{
	struct inode_attr attr = file->inode->attr;

	if (tmp_inode_of(file->inode)->data.place == DATA_LOWER)
		file_stat(file, &attr);
	return attr.size;
}

static void make_room(const struct tmp_inode *inode, uint64_t wanted)
{
	tmp_make_room(tmp_superblock_of(inode), align_up(wanted, PAGE_SIZE) + PAGE_SIZE);
	errands_await();
}

static long write_step(struct file *file, struct uio *src, struct file_io *io)
{
	long moved = tmp_data_write(tmp_inode_of(file->inode), src, io->pos);

	io->pos += MAX(moved, 0);
	return moved;
}

static long tmp_file_write(struct file *file, struct uio *src, struct file_io *io)
{
	MUTEX_GUARD(&file->inode->data_lock);
	struct tmp_inode *inode = tmp_inode_of(file->inode);
	int64_t pos = io->append ? current_size(file) : io->pos;

	long result = file_prepare_write(io->task, file, pos, src->left);
	if (result <= 0)
		return result;
	src->left = result;
	make_room(inode, src->left);

	result = overlay_raise(file->dentry) ?: tmp_data_copy_up(inode, INT64_MAX);
	if (result < 0)
		return result;

	/* The host may have added to a lower file before it was copied. */
	io->pos = io->append ? file->inode->attr.size : pos;
	result = file_io_in_steps(file, src, io, write_step);
	if (result > 0) {
		tmp_touch(inode);
		notify_file(file, IN_MODIFY);
	}
	return result;
}

static int64_t find_data_or_hole(struct tmp_inode *inode, int64_t offset, int whence)
{
	struct file *lower = inode->data.lower_file;

	if (inode->data.place == DATA_LOWER)
		return lower->ops->seek(lower, offset, whence);

	int fd = tmp_data_fd(inode, true);
	if (fd < 0)
		return fd;
	int64_t pos = lseek(fd, offset, whence);
	return pos < 0 ? -errno : pos;
}

static int64_t tmp_file_seek(struct file *file, int64_t offset, int whence)
{
	struct tmp_inode *inode = tmp_inode_of(file->inode);

	if (whence == SEEK_SET || whence == SEEK_CUR)
		return file_seek_within(file, offset, whence, 0);
	if (whence == SEEK_END)
		return file_seek_within(file, offset, whence, current_size(file));

	/* The host would have the whole sentry wait for a worker that is changing the file. */
	MUTEX_GUARD(&file->inode->data_lock);
	if (inode->data.place == DATA_HEAP)
		return file_seek_within(file, offset, whence, file->inode->attr.size);

	int64_t pos = find_data_or_hole(inode, offset, whence);
	if (pos >= 0)
		file->pos = pos;
	return pos;
}

static int copy_up_for_mapping(struct tmp_inode *inode)
{
	if (inode->data.place != DATA_LOWER)
		return 0;

	MUTEX_GUARD(&inode->inode.data_lock);
	return tmp_data_copy_up(inode, INT64_MAX);
}

static int tmp_file_mmap(struct file *file, struct file_mapping *mapping)
{
	struct tmp_inode *inode = tmp_inode_of(file->inode);
	struct file *lower = inode->data.lower_file;

	/* A mapping of the lower file has to be replaced at a write, so it is not used where one is
	 * to be expected. */
	if (inode->data.place == DATA_LOWER && !(mapping->shared && file->inode->writers > 0))
		return mm_lend_lower(file->inode, lower, mapping);

	make_room(inode, mapping->length);

	int result = overlay_raise(file->dentry) ?: copy_up_for_mapping(inode);
	if (result == 0)
		result = tmp_data_to_host(inode);
	if (result < 0)
		return result;
	if (mapping->may_write && (mapping->prot & PROT_WRITE))
		tmp_touch(inode);
	tmp_mapped_begin(inode);
	mapping->in_memory = true;
	mapping->host_fd = tmp_data_fd(inode, mapping->may_write);
	return MIN(mapping->host_fd, 0);
}

int tmp_allocate(struct file *file, int mode, int64_t offset, int64_t length)
{
	struct tmp_inode *inode = tmp_inode_of(file->inode);

	if (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE))
		return -EOPNOTSUPP;
	make_room(inode, length);

	int result = overlay_raise(file->dentry);
	if (result == 0)
		result = tmp_data_allocate(inode, mode, offset, length);
	if (result == 0)
		tmp_touch(inode);
	return result;
}

/* Memory is as lasting as these files get. */
static int tmp_file_sync(UNUSED struct file *file, UNUSED struct task *task, UNUSED bool data_only)
{
	return 0;
}

static void tmp_file_release(struct file *file)
{
	tmp_data_close(tmp_inode_of(file->inode));
}

static void tmp_file_snapshot(struct snapshot *snapshot, struct file *file)
{
	if (snapshot_opened(snapshot, file, S_IFREG) && snapshot_is_loading(snapshot) &&
	    snapshot_check(snapshot, file->inode->sb->ops == &tmpfs_ops, "a file in memory") &&
	    tmp_data_open(tmp_inode_of(file->inode)) < 0)
		snapshot_fail(snapshot, -EIO, "cannot open \"%s\" again", file->dentry->name);
}

static const struct file_ops tmp_file_ops = {
	.name = "tmpfs",
	.read = tmp_file_read,
	.write = tmp_file_write,
	.seek = tmp_file_seek,
	.mmap = tmp_file_mmap,
	.sync = tmp_file_sync,
	.snapshot = tmp_file_snapshot,
	.release = tmp_file_release,
};
FILE_KIND(tmp_file_ops);

int tmp_file_open(struct file *file, UNUSED struct task *task)
{
	int result = tmp_data_open(tmp_inode_of(file->inode));
	if (result == 0)
		file_set_ops(file, &tmp_file_ops, NULL);
	return result;
}
