#include "fs/hostfs/bulk.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/auto.h"
#include "base/suspend.h"
#include "base/waitq.h"
#include "fs/hostfs/descriptor.h"
#include "fs/hostfs/worker.h"
#include "vfs/inode.h"

struct extent {
	int fd, mode;
	int64_t offset, length;
};

struct closing {
	struct errand errand;
	struct list link;
	int fd;
};

static struct list errands = LIST_INIT(errands);
static struct waitq errand_ended = { LIST_INIT(errand_ended.waiters) };

/* Oldest first. While there are any, one fiber works through them. */
static struct list closings = LIST_INIT(closings);

void errand_begin(struct errand *errand)
{
	errand->caller = fiber_current();
	errand->run = NULL;
	list_append(&errands, &errand->link);
}

void errand_end(struct errand *errand)
{
	list_remove(&errand->link);
	waitq_wake(&errand_ended, WAIT_ANY);
}

void errand_defer(struct errand *errand, void (*run)(struct errand *errand))
{
	errand_begin(errand);
	errand->run = run;
}

static struct errand *find_own_errand(void)
{
	list_for_each(struct errand, errand, &errands, link)
		if (errand->caller == fiber_current())
			return errand;
	return NULL;
}

void errands_await(void)
{
	for (struct errand *errand; (errand = find_own_errand());) {
		if (errand->run) {
			list_remove(&errand->link);
			errand->run(errand);
		} else {
			waitq_wait(&errand_ended, WAIT_ANY, NO_DEADLINE);
		}
	}
}

/* Even the holes of a file may have pages in the host's cache. */
static bool is_large(int fd)
{
	struct stat status;

	return fstat(fd, &status) == 0 &&
	       MAX(status.st_size, status.st_blocks * VFS_SECTOR_SIZE) >= (int64_t)BULK_SIZE;
}

static long run_truncate(void *argument)
{
	const struct extent *extent = argument;

	return ftruncate(extent->fd, extent->length) < 0 ? -errno : 0;
}

int bulk_truncate(int fd, int64_t size)
{
	struct extent extent = { .fd = fd, .length = size };

	might_suspend();
	return (int)(is_large(fd) ? worker_run(run_truncate, &extent) : run_truncate(&extent));
}

static long run_allocate(void *argument)
{
	const struct extent *extent = argument;

	return fallocate(extent->fd, extent->mode, extent->offset, extent->length) < 0 ? -errno : 0;
}

int bulk_allocate(int fd, int mode, int64_t offset, int64_t length)
{
	struct extent extent = { fd, mode, offset, length };

	might_suspend();
	if (length >= (int64_t)BULK_SIZE || is_large(fd))
		return (int)worker_run(run_allocate, &extent);
	return (int)run_allocate(&extent);
}

static long run_close(void *fd)
{
	return close(*(int *)fd);
}

/* The quota has the space back already, so a close must not queue behind a slow disk. */
static void close_all(UNUSED void *argument)
{
	for (struct closing *next; (next = list_first(&closings, struct closing, link));) {
		if (worker_is_free())
			worker_run(run_close, &next->fd);
		else
			run_close(&next->fd);
		list_remove(&next->link);
		errand_end(&next->errand);
		free(next);
	}
}

void bulk_close(int *fd)
{
	bool defers = *fd >= 0 && fiber_current() && is_large(*fd);
	struct closing *closing = defers ? malloc(sizeof(*closing)) : NULL;

	if (!closing || (list_is_empty(&closings) && !fiber_start(close_all, NULL))) {
		free(closing);
		host_close(fd);
		return;
	}
	*closing = (struct closing){ .fd = host_disown(fd) };
	errand_begin(&closing->errand);
	list_append(&closings, &closing->link);
}
