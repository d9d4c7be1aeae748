/* The bytes of a tmpfs file.
 *
 * Most files are small and never mapped. They live on the sentry's heap, where making, writing and
 * reading one needs no host call. A file that grows, gets a hole or is mapped moves for good to a
 * file of its own on a private host tmpfs, since only a host file can be mapped into a guest. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/buffer.h"
#include "fs/hostfs/bulk.h"
#include "fs/hostfs/descriptor.h"
#include "fs/hostfs/transfer.h"
#include "fs/tmpfs/inode.h"
#include "fs/tmpfs/memfd.h"
#include "kernel/charge.h"
#include "kernel/snapshot.h"
#include "kernel/task.h"
#include "kernel/uio.h"
#include "mm/follow.h"
#include "vfs/file.h"
#include "vfs/open.h"

#define HEAP_FILE_MAX (256 * KIB)
#define COPY_CHUNK_SIZE (64 * KIB)
#define STORE_NAME_SIZE 24

static bool is_on_host(const struct tmp_data *data)
{
	return data->place == DATA_STORE || data->place == DATA_MEMFD;
}

static uint64_t in_pages(int64_t size)
{
	return align_up(size, PAGE_SIZE);
}

static void set_usage(struct tmp_inode *inode, uint64_t usage, enum account_kind cause)
{
	struct tmp_data *data = &inode->data;

	if (usage < inode->usage)
		bill_refund(&data->written, ACCOUNT_FILES,
			    bill_refund(&data->mapped, ACCOUNT_MAPPED, inode->usage - usage));
	else if (cause == ACCOUNT_MAPPED)
		bill_add(&data->mapped, data->mapper, cause, usage - inode->usage);
	else
		bill_add(&data->written, account_current(), cause, usage - inode->usage);
	if (usage > inode->usage && cause == ACCOUNT_MAPPED)
		data->grew_unseen = true;
	else if (usage > inode->usage)
		tmp_mapped_reconsider();
	tmp_account(tmp_superblock_of(inode), (int64_t)(usage - inode->usage));
	inode->usage = usage;
	inode->inode.attr.sectors = usage / VFS_SECTOR_SIZE;
}

static int check_room(const struct tmp_inode *inode, uint64_t usage)
{
	const struct tmp_superblock *fs = tmp_superblock_of(inode);
	uint64_t growth = usage - MIN(inode->usage, usage);

	return growth && tmp_room(fs, growth) < growth ? tmp_full(fs) : 0;
}

static int store_of(const struct tmp_inode *inode)
{
	return tmp_superblock_of(inode)->quota->store ?: host_store_fd;
}

static const char *store_name(uint64_t id, char name[STORE_NAME_SIZE])
{
	snprintf(name, STORE_NAME_SIZE, "%" PRIu64, id);
	return name;
}

int tmp_data_fd(struct tmp_inode *inode, bool writable)
{
	struct tmp_data *data = &inode->data;
	int *slot = writable ? &data->fd : &data->read_only_fd;
	char name[STORE_NAME_SIZE];

	if (*slot >= 0)
		return *slot;

	int fd = data->place == DATA_MEMFD
			 ? host_reopen(data->fd, O_RDONLY)
			 : host_open(store_of(inode), store_name(data->store_id, name),
				     writable ? O_RDWR : O_RDONLY, 0);
	if (fd >= 0)
		*slot = fd;
	return fd;
}

/* Asks the host how many pages the file has. `cause` is what made any that are new. */
static void recount(struct tmp_inode *inode, enum account_kind cause)
{
	const struct tmp_data *data = &inode->data;
	char name[STORE_NAME_SIZE] = "";
	struct statx host;

	if (!is_on_host(data) || !data->sparse)
		return;
	if (statx(data->fd >= 0 ? data->fd : store_of(inode),
		  data->fd >= 0 ? name : store_name(data->store_id, name), AT_EMPTY_PATH,
		  STATX_SIZE | STATX_BLOCKS, &host) < 0)
		return;
	inode->inode.attr.size = (int64_t)host.stx_size;
	set_usage(inode, host.stx_blocks * VFS_SECTOR_SIZE, cause);
}

void tmp_data_recount(struct tmp_inode *inode)
{
	if (inode->data.mapper && !inode->data.changing)
		recount(inode, ACCOUNT_MAPPED);
}

int tmp_data_open(struct tmp_inode *inode)
{
	struct tmp_data *data = &inode->data;

	if (data->place == DATA_LOWER && !data->lower_file) {
		struct path lower = { tmp_superblock_of(inode)->lower_mount, inode->lower };

		int result = path_open_plain(NULL, &lower, O_RDONLY, &data->lower_file);
		if (result < 0)
			return result;
	}
	data->opens++;
	return 0;
}

void tmp_data_close(struct tmp_inode *inode)
{
	struct tmp_data *data = &inode->data;

	if (--data->opens > 0)
		return;
	tmp_data_recount(inode);
	file_put(TAKE(data->lower_file));
	host_close(&data->read_only_fd);
	if (data->place != DATA_MEMFD)
		host_close(&data->fd);
}

/* A large file is held while it loses its name, so that bulk_close() is what frees its pages. */
static void store_remove(struct tmp_inode *inode)
{
	struct tmp_data *data = &inode->data;
	char name[STORE_NAME_SIZE];

	if (data->store_id) {
		store_name(data->store_id, name);
		if (data->fd < 0 && inode->usage >= BULK_SIZE)
			data->fd = host_adopt(openat(store_of(inode), name, O_PATH | O_CLOEXEC));
		unlinkat(store_of(inode), name, 0);
	}
	bulk_close(&data->fd);
	data->store_id = 0;
}

static void heap_free(struct tmp_data *data)
{
	free(TAKE(data->bytes));
	data->capacity = 0;
}

/* A process that the host has killed still has its mappings, and they would keep the pages until
 * the host had chosen its next victim. */
static void empty_for_victim(struct tmp_inode *inode)
{
	const struct task *task = task_current();

	if (inode->data.mapper && task && task->thread && thread_is_lost(task->thread) &&
	    ftruncate(tmp_data_fd(inode, true), 0) == 0)
		set_usage(inode, 0, ACCOUNT_FILES);
}

void tmp_data_free(struct tmp_inode *inode)
{
	list_remove(&inode->data.mapped_link);
	empty_for_victim(inode);
	heap_free(&inode->data);
	store_remove(inode);
	set_usage(inode, 0, ACCOUNT_FILES);
	account_put(TAKE(inode->data.mapper));
}

static int heap_reserve(struct tmp_data *data, size_t size)
{
	if (size <= data->capacity)
		return 0;

	/* Never more than the pages that the quota counts, but for the sake of a growing file. */
	size_t capacity = MAX(size, MIN(data->capacity + data->capacity / 2, HEAP_FILE_MAX));
	char *bytes = realloc(data->bytes, capacity);
	if (!bytes)
		return -ENOSPC;
	data->bytes = bytes;
	data->capacity = capacity;
	return 0;
}

long tmp_data_read(struct tmp_inode *inode, struct uio *dst, int64_t pos)
{
	struct tmp_data *data = &inode->data;
	int64_t size = inode->inode.attr.size;

	if (data->place == DATA_LOWER)
		return file_read_now(data->lower_file, dst, pos);
	if (pos >= size)
		return 0;
	if (data->place == DATA_HEAP)
		return uio_copy_out(dst, data->bytes + pos, size - pos);

	int fd = tmp_data_fd(inode, true);
	return fd < 0 ? fd : transfer_read_now(fd, pos, dst);
}

/* Makes the inode's file in the store, which is not yet where its data is. */
static int store_begin(struct tmp_inode *inode)
{
	static uint64_t last_id;
	struct tmp_data *data = &inode->data;
	char name[STORE_NAME_SIZE];
	int fd = host_open(store_of(inode), store_name(++last_id, name), O_RDWR | O_CREAT | O_EXCL,
			   S_IRWXU);

	if (fd < 0)
		return fd;
	data->fd = fd;
	data->store_id = last_id;
	return 0;
}

static int store_write(const struct tmp_data *data, char *bytes, size_t size, int64_t pos)
{
	struct uio src = uio_local(bytes, size);

	return transfer_write(&(struct transfer){ .fd = data->fd, .pos = pos }, &src) == (long)size
		       ? 0
		       : -ENOSPC;
}

/* That file holds the data from now on. */
static void store_finish(struct tmp_inode *inode)
{
	struct tmp_data *data = &inode->data;

	heap_free(data);
	data->place = DATA_STORE;
	data->sparse = true;
	recount(inode, ACCOUNT_FILES);
	data->sparse = inode->usage != in_pages(inode->inode.attr.size);
}

int tmp_data_to_host(struct tmp_inode *inode)
{
	struct tmp_data *data = &inode->data;

	if (is_on_host(data))
		return 0;

	int result =
		store_begin(inode) ?: store_write(data, data->bytes, inode->inode.attr.size, 0);
	if (result < 0)
		store_remove(inode);
	else
		store_finish(inode);
	return result;
}

/* Leaves a hole for zeroes. The pages count at once, since others write while this copy goes on. */
static int copy_chunk(struct tmp_inode *inode, char *chunk, size_t size, int64_t pos)
{
	uint64_t usage = inode->usage + in_pages((int64_t)size);

	if (memory_is_zero(chunk, size))
		return 0;

	int result = check_room(inode, usage) ?: store_write(&inode->data, chunk, size, pos);
	if (result == 0)
		set_usage(inode, usage, ACCOUNT_FILES);
	return result;
}

static int copy_lower(struct tmp_inode *inode, int64_t size)
{
	AUTO(charged_free) char *chunk = charged_alloc(COPY_CHUNK_SIZE);
	struct file *lower = inode->data.lower_file;
	struct file_io io = { .task = task_current() };

	if (!chunk)
		return -ENOMEM;
	while (io.pos < size) {
		struct uio room = uio_local(chunk, MIN(size - io.pos, (int64_t)COPY_CHUNK_SIZE));
		long length = lower->ops->read(lower, &room, &io);
		int result = length <= 0 ? (int)length
					 : copy_chunk(inode, chunk, length, io.pos - length);

		if (result < 0 || length == 0)
			return result;
		if (file_io_pause(&io) < 0 && io.task->killed)
			return -EINTR;
	}
	return 0;
}

/* Readers go on seeing the lower file until the copy is whole. */
static int copy_up_to_store(struct tmp_inode *inode, int64_t size)
{
	int result = store_begin(inode) ?: copy_lower(inode, size);

	if (result == 0 && ftruncate(inode->data.fd, size) < 0)
		result = -errno;
	if (result == 0) {
		store_finish(inode);
		return 0;
	}
	store_remove(inode);
	set_usage(inode, 0, ACCOUNT_FILES);
	return result;
}

static int copy_up_to_heap(struct tmp_inode *inode, size_t size)
{
	struct tmp_data *data = &inode->data;

	int result = check_room(inode, in_pages((int64_t)size));
	if (result == 0)
		result = heap_reserve(data, size);
	if (result < 0)
		return result;

	struct uio room = uio_local(data->bytes, size);
	long length = size > 0 ? tmp_data_read(inode, &room, 0) : 0;
	if (length < 0)
		return (int)length;
	data->place = DATA_HEAP;
	inode->inode.attr.size = length;
	set_usage(inode, in_pages(length), ACCOUNT_FILES);
	return 0;
}

int tmp_data_copy_up(struct tmp_inode *inode, int64_t limit)
{
	if (inode->data.place != DATA_LOWER)
		return 0;

	struct dentry *lower = inode->data.lower_file->dentry;
	int result = dentry_refresh(lower);
	if (result < 0)
		return result;

	int64_t size = MIN(limit, lower->inode->attr.size);
	result = size <= (int64_t)HEAP_FILE_MAX ? copy_up_to_heap(inode, size)
						: copy_up_to_store(inode, size);
	if (result == 0)
		mm_announce_copy(&inode->inode);
	return result;
}

/* Whether a file can stay on the heap with zeroes up to `start` and data up to `end`. */
static bool fits_heap(const struct tmp_inode *inode, int64_t start, int64_t end)
{
	return inode->data.place == DATA_HEAP && end <= (int64_t)HEAP_FILE_MAX &&
	       (uint64_t)start < in_pages(inode->inode.attr.size) + PAGE_SIZE;
}

static int heap_extend(struct tmp_inode *inode, int64_t zeroes_end, int64_t end)
{
	int64_t size = inode->inode.attr.size;

	int result = heap_reserve(&inode->data, end);
	if (result == 0 && zeroes_end > size)
		memset(inode->data.bytes + size, 0, zeroes_end - size);
	return result;
}

/* How many of `length` bytes at `pos` are sure to fit in the quota. */
static uint64_t writable_length(struct tmp_inode *inode, int64_t pos, uint64_t length)
{
	uint64_t room = align_down(
		tmp_room(tmp_superblock_of(inode), in_pages((int64_t)length) + 2 * PAGE_SIZE),
		PAGE_SIZE);
	uint64_t backed = align_down(pos, PAGE_SIZE); /* up to here, no page is needed */

	if (room >= length + 2 * PAGE_SIZE)
		return length;
	if (!inode->data.sparse) {
		backed = MAX(backed, in_pages(inode->inode.attr.size));
	} else if (lseek(tmp_data_fd(inode, true), pos, SEEK_DATA) == pos) {
		backed = in_pages(MAX(lseek(inode->data.fd, pos, SEEK_HOLE), pos));
	}
	return backed + room > (uint64_t)pos ? MIN(length, backed + room - pos) : 0;
}

static long write_in_place(struct tmp_inode *inode, struct uio *src, int64_t pos)
{
	int64_t end = pos + (int64_t)src->left;

	if (fits_heap(inode, pos, end)) {
		int result = heap_extend(inode, pos, end);
		return result < 0 ? result : uio_copy_in(src, inode->data.bytes + pos, src->left);
	}

	int fd = tmp_data_to_host(inode);
	if (fd == 0)
		fd = tmp_data_fd(inode, true);
	if (fd < 0)
		return fd;
	if ((uint64_t)pos >= in_pages(inode->inode.attr.size) + PAGE_SIZE)
		inode->data.sparse = true;
	return transfer_write(&(struct transfer){ .fd = fd, .pos = pos }, src);
}

long tmp_data_write(struct tmp_inode *inode, struct uio *src, int64_t pos)
{
	struct inode_attr *attr = &inode->inode.attr;

	tmp_data_recount(inode);
	src->left = writable_length(inode, pos, src->left);
	if (src->left == 0)
		return tmp_full(tmp_superblock_of(inode));

	long moved = write_in_place(inode, src, pos);
	if (moved <= 0)
		return moved;
	attr->size = MAX(attr->size, pos + moved);
	if (inode->data.sparse)
		recount(inode, ACCOUNT_FILES);
	else
		set_usage(inode, in_pages(attr->size), ACCOUNT_FILES);
	return moved;
}

static int heap_resize(struct tmp_inode *inode, int64_t size)
{
	struct tmp_data *data = &inode->data;

	int result = check_room(inode, in_pages(size));
	if (result == 0)
		result = heap_extend(inode, size, size);
	if (result < 0)
		return result;

	char *smaller =
		size > 0 && (size_t)size < data->capacity ? realloc(data->bytes, size) : NULL;
	if (smaller) {
		data->bytes = smaller;
		data->capacity = size;
	} else if (size == 0) {
		heap_free(data);
	}
	inode->inode.attr.size = size;
	set_usage(inode, in_pages(size), ACCOUNT_FILES);
	return 0;
}

/* Returns a descriptor through which the host may make holes or fill them. */
static int begin_host_change(struct tmp_inode *inode)
{
	int result = tmp_data_to_host(inode) ?: tmp_data_fd(inode, true);
	if (result < 0)
		return result;
	tmp_data_recount(inode);
	inode->data.sparse = inode->data.changing = true;
	return result;
}

static void end_host_change(struct tmp_inode *inode)
{
	inode->data.changing = false;
	tmp_mapped_reconsider();
	recount(inode, ACCOUNT_FILES);
}

int tmp_data_resize(struct tmp_inode *inode, int64_t size)
{
	int result = tmp_data_copy_up(inode, size);
	if (result < 0)
		return result;
	if (fits_heap(inode, size, size))
		return heap_resize(inode, size);

	bool is_dense = size == 0 || (!inode->data.sparse && size <= inode->inode.attr.size);
	int fd = begin_host_change(inode);
	if (fd < 0)
		return fd;
	result = bulk_truncate(fd, size);
	end_host_change(inode);
	inode->data.sparse = result < 0 || !is_dense;
	return result;
}

/* Counts the pages of a range ahead, so that nobody else takes their room while they are made. */
static int reserve(struct tmp_inode *inode, int64_t offset, int64_t length)
{
	const struct tmp_superblock *fs = tmp_superblock_of(inode);
	uint64_t whole = in_pages(MAX(inode->inode.attr.size, offset + length));
	uint64_t growth = MIN(in_pages(length), whole - MIN(inode->usage, whole));

	if (writable_length(inode, offset, length) < (uint64_t)length)
		return tmp_full(fs);
	set_usage(inode, inode->usage + tmp_room(fs, growth), ACCOUNT_FILES);
	return 0;
}

int tmp_data_allocate(struct tmp_inode *inode, int mode, int64_t offset, int64_t length)
{
	int fd = tmp_data_copy_up(inode, INT64_MAX) ?: begin_host_change(inode);
	if (fd < 0)
		return fd;

	int result = mode & FALLOC_FL_PUNCH_HOLE ? 0 : reserve(inode, offset, length);
	if (result == 0)
		result = bulk_allocate(fd, mode, offset, length);
	end_host_change(inode);
	return result;
}

/* A mapping keeps its file open, so a small file that is not open can go back to the heap. */
static uint32_t place_to_save(const struct tmp_inode *inode)
{
	const struct tmp_data *data = &inode->data;

	if (data->place != DATA_STORE)
		return data->place;
	return data->opens == 0 && inode->inode.attr.size <= (int64_t)HEAP_FILE_MAX &&
			       inode->usage == in_pages(inode->inode.attr.size)
		       ? DATA_HEAP
		       : DATA_MEMFD;
}

static void save_data(struct snapshot *snapshot, struct tmp_inode *inode, uint32_t place)
{
	static char bytes[HEAP_FILE_MAX];
	long result = 0;

	tmp_data_open(inode);
	if (place == DATA_HEAP) {
		struct uio room = uio_local(bytes, inode->inode.attr.size);

		result = tmp_data_read(inode, &room, 0);
		snapshot_bytes(snapshot, bytes, inode->inode.attr.size);
	} else if ((result = tmp_data_fd(inode, true)) >= 0) {
		snapshot_memfd(snapshot, &inode->data.fd);
	}
	tmp_data_close(inode);
	if (result < 0)
		snapshot_fail(snapshot, (int)result, "reading a file in memory: %s",
			      strerror(-result));
}

/* After the mappings, which a seal against future writes would refuse. */
static void seal_again(struct snapshot *snapshot, void *object)
{
	const struct tmp_data *data = object;

	snapshot_check(snapshot, memfd_seal_on_host(data->fd, data->seals) == 0, "a memfd's seals");
}

/* There it needs no descriptor until it is opened. */
static void load_into_store(struct snapshot *snapshot, struct tmp_inode *inode)
{
	int result = store_begin(inode);

	if (result < 0) {
		snapshot_fail(snapshot, result, "making a file in memory: %s", strerror(-result));
		return;
	}
	inode->data.lost = !snapshot_contents(snapshot, inode->data.fd);
	store_finish(inode);
	host_close(&inode->data.fd);
}

static void load_data(struct snapshot *snapshot, struct tmp_inode *inode, uint32_t place)
{
	struct tmp_data *data = &inode->data;
	int64_t size = inode->inode.attr.size;

	data->place = place;
	if (place == DATA_MEMFD && !memfd_is_one(inode)) {
		load_into_store(snapshot, inode);
	} else if (place == DATA_MEMFD) {
		snapshot_memfd(snapshot, &data->fd);
		host_adopt(data->fd);
		data->sparse = true;
		recount(inode, ACCOUNT_FILES);
		snapshot_later(snapshot, SNAPSHOT_RESUME, seal_again, data);
	} else if (snapshot_check(snapshot, size <= (int64_t)HEAP_FILE_MAX, "a file's size") &&
		   size > 0 &&
		   snapshot_check_memory(snapshot, heap_reserve(data, size) ? NULL : data)) {
		snapshot_bytes(snapshot, data->bytes, size);
		set_usage(inode, in_pages(size), ACCOUNT_FILES);
	}

	const struct tmpfs_quota *quota = tmp_superblock_of(inode)->quota;
	if (quota->used - quota->used_by_names > quota->limit)
		snapshot_fail(snapshot, -ENOSPC, "its files do not fit in --disk");
}

void tmp_data_snapshot(struct snapshot *snapshot, struct tmp_inode *inode)
{
	struct tmp_data *data = &inode->data;
	uint32_t place = place_to_save(inode);
	uint32_t seals = data->place == DATA_MEMFD ? data->seals : F_SEAL_SEAL;

	SNAPSHOT_FIELD(snapshot, "tmpfs_data.place", place);
	SNAPSHOT_FIELD(snapshot, "tmpfs_data.seals", seals);
	if (!snapshot_is_loading(snapshot)) {
		if (place != DATA_LOWER)
			save_data(snapshot, inode, place);
		return;
	}

	bool is_fresh = !is_on_host(data) && inode->usage == 0;
	bool is_known = place == DATA_HEAP || place == DATA_MEMFD || place == data->place;
	if (!is_known && place == DATA_LOWER && snapshot_is_for_files(snapshot)) {
		inode->inode.attr.size = 0;
		data->lost = true;
		return;
	}
	data->seals = seals;
	if (snapshot_check(snapshot, is_fresh && is_known, "a file's contents") &&
	    place != DATA_LOWER)
		load_data(snapshot, inode, place);
}
