/* Blobs, and the order in which things reach the host's disk.
 *
 * After a power cut the journal may be shorter than it was, or newer than the blobs. Two rules keep
 * either from losing what was safe. Data that a record takes over from elsewhere is synced before
 * that record is written. And a blob is deleted only after the record that frees it is synced. */
#include <fcntl.h>

#include "base/fiber.h"
#include "base/timer.h"
#include "fs/disk/node.h"
#include "fs/hostfs/bulk.h"
#include "fs/hostfs/descriptor.h"
#include "fs/hostfs/worker.h"
#include "kernel/charge.h"
#include "mm/orphan.h"
#include "store/copy.h"

#define REAP_DELAY NS_PER_SECOND
#define REAP_AT_ONCE 4096

static struct buffer discarded; /* their numbers */
static uint64_t discarded_bytes;
static struct mutex reaping;

/* How much of the journal, and of the folder of blobs, is known to be safe. */
static uint64_t journal_synced;
static uint64_t blobs_made = 1, blobs_synced;

int blob_create(uint64_t *blob)
{
	char name[DATA_NAME_SIZE];
	int64_t id = disk_take_id();
	int fd = id < 0 ? (int)id
			: host_open(disk.blobs, data_name(id, name), O_RDWR | O_CREAT | O_EXCL,
				    S_IRUSR | S_IWUSR);

	if (fd < 0)
		return disk_host_failed(fd);
	blobs_made++;
	*blob = id;
	return fd;
}

int blob_open(uint64_t blob, int flags)
{
	char name[DATA_NAME_SIZE];
	int fd = host_open(disk.blobs, data_name(blob, name), flags | O_NOFOLLOW, 0);

	return fd == -ENOENT ? -EIO : fd;
}

int blob_stat(uint64_t blob, struct stat *status)
{
	char name[DATA_NAME_SIZE];

	return fstatat(disk.blobs, data_name(blob, name), status, AT_SYMLINK_NOFOLLOW) < 0 ? -errno
											   : 0;
}

struct flush {
	int file, journal, blobs, top; /* or -1 */
	bool data_only;
};

static long run_flush(void *argument)
{
	const struct flush *flush = argument;

	if (flush->file >= 0 && (flush->data_only ? fdatasync : fsync)(flush->file) < 0)
		return -errno;
	if (flush->blobs >= 0 && (fsync(flush->blobs) < 0 || fsync(flush->top) < 0))
		return -errno;
	return flush->journal >= 0 && fdatasync(flush->journal) < 0 ? -errno : 0;
}

int disk_sync(int fd, bool data_only)
{
	uint64_t end = disk.store.end, made = blobs_made;
	struct flush flush = { .file = fd,
			       .journal = journal_synced < end ? disk.store.journal : -1,
			       .blobs = blobs_synced < made ? disk.blobs : -1,
			       .top = disk.store.top,
			       .data_only = data_only };

	if (flush.file < 0 && flush.journal < 0)
		return 0;

	int result = (int)worker_run(run_flush, &flush);
	if (result == 0) {
		journal_synced = MAX(journal_synced, end);
		blobs_synced = MAX(blobs_synced, made);
	}
	return disk_host_failed(result);
}

static long run_flush_all(void *fd)
{
	return syncfs(*(int *)fd) < 0 ? -errno : 0;
}

int disk_sync_all(void)
{
	return (int)worker_run(run_flush_all, &(int){ disk.blobs });
}

struct reaping {
	int folder;
	struct reader numbers;
};

static long run_reap(void *argument)
{
	struct reaping *work = argument;
	char name[DATA_NAME_SIZE];

	while (work->numbers.left > 0)
		unlinkat(work->folder, data_name(reader_u64(&work->numbers), name), 0);
	return 0;
}

/* What it cannot delete is found again when the store is next opened. */
static void reap(UNUSED void *argument)
{
	MUTEX_GUARD(&reaping);
	AUTO(buffer_fini) struct buffer numbers = discarded;
	uint64_t bytes = discarded_bytes;

	discarded = (struct buffer){ 0 };
	if (numbers.size > 0 && disk_sync(-1, true) == 0)
		worker_run(run_reap,
			   &(struct reaping){ disk.blobs, reader_of(numbers.data, numbers.size) });
	discarded_bytes -= bytes;
}

static void start_reaping(struct timer *timer)
{
	if (reaping.locked || !fiber_start(reap, NULL))
		timer_arm(timer, clock_now() + REAP_DELAY, start_reaping);
}

void blob_discard(uint64_t blob, uint64_t usage)
{
	static struct timer timer;

	if (!blob)
		return;
	buffer_pack_u64(&discarded, blob);
	discarded_bytes += usage;
	if (usage >= BULK_SIZE || discarded.size / sizeof(blob) % REAP_AT_ONCE == 0)
		timer_arm(&timer, clock_now(), start_reaping);
	else if (!timer.armed)
		timer_arm(&timer, clock_now() + REAP_DELAY, start_reaping);
}

bool blobs_make_way(uint64_t wanted)
{
	if (wanted > disk_room())
		orphans_release();
	if (discarded_bytes == 0 ||
	    (wanted < disk_room() && discarded_bytes <= disk_room() - wanted))
		return false;
	reap(NULL);
	return true;
}

struct filling {
	int from, to;
	int64_t offset, size;
	struct timespec mtime;
	bool sync;
	char *buffer;
};

static long run_fill(void *argument)
{
	const struct filling *fill = argument;
	const struct timespec times[] = { { .tv_nsec = UTIME_OMIT }, fill->mtime };
	int result = copy_data(fill->from, fill->offset, fill->size, fill->to, fill->buffer);

	if (result < 0)
		return result;
	if (utimensat(fill->to, "", times, AT_EMPTY_PATH) < 0 ||
	    (fill->sync && fsync(fill->to) < 0))
		return -errno;
	return 0;
}

int blob_fill(int blob_fd, int from, int64_t offset, int64_t size, struct timespec mtime, bool sync)
{
	AUTO(charged_free) char *buffer = charged_alloc(COPY_BUFFER_SIZE);
	struct filling fill = { from, blob_fd, offset, size, mtime, sync, buffer };

	return buffer ? disk_host_failed((int)worker_run(run_fill, &fill)) : -ENOMEM;
}
