/* Where a regular file's bytes are: in the host's file, in a pack, in a blob, or nowhere yet. */
#include <fcntl.h>

#include "fs/disk/node.h"
#include "fs/hostfs/bulk.h"
#include "fs/hostfs/descriptor.h"
#include "mm/follow.h"
#include "vfs/file.h"
#include "vfs/open.h"

int disk_data_open(struct disk_inode *inode)
{
	if (!inode->id && !inode->lower_file) {
		struct path lower = { disk_superblock_of(inode)->lower_mount, inode->lower };
		int result = path_open_plain(NULL, &lower, O_RDONLY, &inode->lower_file);

		if (result < 0)
			return result;
	}
	inode->opens++;
	return 0;
}

void disk_data_close(struct disk_inode *inode)
{
	if (--inode->opens > 0)
		return;
	disk_unmapped(&inode->inode);
	file_put(TAKE(inode->lower_file));
	host_close(&inode->blob_fd);
	host_close(&inode->read_only_fd);
	host_close(&inode->pack_fd);
}

static int open_pack(struct disk_inode *inode)
{
	char name[DATA_NAME_SIZE];

	if (inode->pack_fd < 0) {
		int fd = host_open(disk.store.sealed, data_name(inode->state.data.pack, name),
				   O_RDONLY | O_NOFOLLOW, 0);
		if (fd < 0)
			return fd == -ENOENT ? -EIO : fd;
		inode->pack_fd = fd;
		inode->opened_pack = inode->state.data;
	}
	return inode->pack_fd;
}

int disk_data_fd(struct disk_inode *inode, int64_t *start)
{
	uint64_t blob = inode->state.data.blob ?: inode->spare;

	*start = 0;
	if (blob && inode->blob_fd < 0) {
		int fd = blob_open(blob, O_RDWR);

		if (fd < 0)
			return fd;
		inode->blob_fd = fd;
	}
	if (blob || !inode->state.data.pack)
		return blob ? inode->blob_fd : -ENODATA;

	int fd = open_pack(inode);
	*start = (int64_t)inode->opened_pack.offset;
	return fd;
}

void disk_data_settle(struct disk_inode *inode)
{
	struct inode_attr *attr = &inode->inode.attr;
	struct stored_inode stored = { .ctime = stored_time_of(attr->ctime) };
	struct stat blob;

	inode->written = false;
	if (!inode->state.data.blob ||
	    (inode->blob_fd >= 0 ? fstat(inode->blob_fd, &blob)
				 : blob_stat(inode->state.data.blob, &blob)) < 0)
		return;
	record_take_from_blob(&stored, &blob);
	attr->size = (int64_t)stored.size;
	attr->mtime = stored_timespec(stored.mtime);
	attr->ctime = stored_timespec(stored.ctime);
	disk_set_usage(inode, stored.usage);
}

int disk_data_set_mtime(struct disk_inode *inode, struct timespec mtime)
{
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, mtime };
	uint64_t blob = inode->state.data.blob ?: inode->spare;
	char name[DATA_NAME_SIZE];

	/* The blob's ctime changes too, and is what a later load would show. */
	inode->written = inode->state.data.blob != 0;
	if (blob && utimensat(disk.blobs, data_name(blob, name), times, AT_SYMLINK_NOFOLLOW) < 0)
		return -errno;
	return 0;
}

int disk_data_unpack(struct disk_inode *inode, int64_t limit)
{
	const struct inode_attr *attr = &inode->inode.attr;
	uint64_t blob = 0;
	int64_t start;

	if (inode->state.data.blob || inode->spare)
		return disk_data_fd(inode, &start);

	int64_t size = MIN(limit, attr->size);
	int pack = size > 0 ? disk_data_fd(inode, &start) : 0;
	AUTO(host_close) int fd = pack < 0 ? pack : blob_create(&blob);
	int result = fd < 0 || size == 0 ? MIN(fd, 0)
					 : blob_fill(fd, pack, start, size, attr->mtime, false);
	if (result < 0) {
		blob_discard(blob, 0);
		return result;
	}
	inode->spare = blob;
	return inode->blob_fd = fd_take(&fd);
}

static int record_spare(struct disk_inode *inode)
{
	AUTO(edit_fini) struct edit edit = { .frees = inode->inode.attr.size > 0 };
	struct draft *draft = edit_draft(&edit, inode);

	draft->state.data = (struct stored_data){ .blob = inode->spare };
	draft->state.flags &= ~STORED_WHOLE;

	int result = edit_commit(&edit);
	if (result == 0)
		inode->spare = 0;
	return result;
}

int disk_data_to_write(struct dentry *dentry, int64_t limit)
{
	struct disk_inode *inode = disk_inode_of(dentry->inode);
	int result = disk_copy_up(dentry, limit);

	if (result < 0)
		return result;
	mm_announce_copy(&inode->inode);

	bool is_partial = !inode->spare && limit < inode->inode.attr.size;
	int fd = disk_data_unpack(inode, limit);
	if (fd < 0 || inode->state.data.blob)
		return fd;
	if (MIN(limit, inode->inode.attr.size) > 0)
		result = disk_sync(fd, false);
	result = result ?: record_spare(inode);
	if (result < 0 && is_partial) {
		host_close(&inode->blob_fd);
		blob_discard(inode->spare, 0);
		inode->spare = 0;
	}
	return result ?: fd;
}

uint64_t disk_data_room(struct disk_inode *inode, int64_t pos, uint64_t length)
{
	uint64_t room = align_down(disk_room(), PAGE_SIZE);
	uint64_t backed = align_down(pos, PAGE_SIZE); /* up to here, no block is needed */

	if (room >= length + 2 * PAGE_SIZE)
		return length;
	if (lseek(inode->blob_fd, pos, SEEK_DATA) == pos)
		backed = align_up(MAX(lseek(inode->blob_fd, pos, SEEK_HOLE), pos), PAGE_SIZE);
	else if (pos == inode->inode.attr.size)
		backed = align_up(pos, PAGE_SIZE);
	return backed + room > (uint64_t)pos ? MIN(length, backed + room - pos) : 0;
}

static void data_changed(struct disk_inode *inode)
{
	disk_data_settle(inode);
	disk_mapping_changed(inode);
}

/* An empty file needs no blob to stay so. */
static int touch(struct dentry *dentry)
{
	struct attr_change change = { .fields = ATTR_MTIME, .mtime.tv_nsec = UTIME_NOW };

	return disk_ops.change(dentry, &change);
}

static int resize_open(struct dentry *dentry, int64_t size)
{
	struct disk_inode *inode = disk_inode_of(dentry->inode);
	int result = disk_copy_up(dentry, size);

	if (result < 0)
		return result;
	if (size == 0 && !inode->state.data.blob && !inode->state.data.pack && !inode->spare)
		return touch(dentry);

	int fd = disk_data_to_write(dentry, size);
	result = fd < 0 ? fd : disk_host_failed(bulk_truncate(fd, size));
	data_changed(inode);
	return result;
}

int disk_resize(struct dentry *dentry, int64_t size)
{
	struct disk_inode *inode = disk_inode_of(dentry->inode);
	int result = disk_data_open(inode);

	if (result < 0)
		return result;
	result = resize_open(dentry, size);
	disk_data_close(inode);
	return result;
}

int disk_allocate(struct file *file, int mode, int64_t offset, int64_t length)
{
	struct disk_inode *inode = disk_inode_of(file->inode);
	uint64_t wanted = mode & FALLOC_FL_PUNCH_HOLE ? 0 : length;

	if (mode & ~(FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE))
		return -EOPNOTSUPP;

	int fd = disk_data_to_write(file->dentry, INT64_MAX);
	if (fd < 0)
		return fd;
	blobs_make_way(wanted);
	if (wanted && disk_data_room(inode, offset, wanted) < wanted)
		return disk_full();

	/* Others must not be given the same room while a worker is at it. */
	wanted = MIN(wanted, disk_room());
	disk.used += wanted;

	int result = disk_host_failed(bulk_allocate(fd, mode, offset, length));
	disk.used -= MIN(disk.used, wanted);
	data_changed(inode);
	return result;
}
