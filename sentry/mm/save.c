#include "mm/saved.h"

#include "kernel/container.h"
#include "kernel/container_usage.h"
#include "kernel/machine.h"
#include "mm/stamp.h"
#include "mm/vdso.h"
#include "platform/pagemap.h"
#include "platform/patch.h"
#include "platform/platform.h"
#include "vfs/file_snapshot.h"
#include "vfs/open.h"
#include "vfs/snapshot.h"

#include <fcntl.h>
#include <string.h>
#include <sys/uio.h>

/* Each run of pages is a mapping after a restore, so small gaps are saved as zeroes. */
#define GAP_MAX (64 * KIB)

struct saver {
	struct page_source source;
	struct snapshot *snapshot;
	struct buffer *shared; /* of the saved_regions whose shared pages are saved already */
	struct thread *thread;
	pid_t host;
	int pagemap;
	const struct mm_region *region;
	bool is_stranded; /* the region is */
	uint64_t run_start, run_end; /* what has been found in it, and is not saved yet */
};

static void *create_mm(UNUSED struct snapshot *snapshot)
{
	return mm_new();
}

static void visit_mm(struct snapshot *snapshot, void *object)
{
	struct mm *mm = object;

	SNAPSHOT_FIELD(snapshot, "mm.layout", mm->layout);
	snapshot_bool(snapshot, &mm->watched);
	snapshot_file(snapshot, &mm->exe);
}

static void get_mm(void *mm)
{
	mm_get(mm);
}

static void put_mm(void *mm)
{
	mm_put(mm);
}

void snapshot_mm(struct snapshot *snapshot, struct mm **mm)
{
	static const struct snapshot_kind kind = {
		.name = "an address space",
		.create = create_mm,
		.visit = visit_mm,
		.get = get_mm,
		.put = put_mm,
	};

	snapshot_ref(snapshot, &kind, mm);
}

/* process_vm_readv() is the quicker way. But it needs readable pages, and it would give the process
 * a copy of each page that it still shares with another. */
static void read_pages(const struct saver *saver, char *chunk, size_t size, uint64_t address)
{
	if (!(saver->region->details & REGION_SHARES_PAGES) &&
	    process_vm_readv(saver->host, &(struct iovec){ chunk, size }, 1,
			     &(struct iovec){ (void *)address, size }, 1, 0) == (ssize_t)size)
		return;

	ssize_t result = pread(saver->source.fd, chunk, size, (off_t)address);
	size_t got = MAX(result, 0);

	/* A mapping may reach past the end of its file. */
	if (saver->is_stranded)
		memset(chunk + got, 0, size - got);
	else if (got != size)
		snapshot_fail(saver->snapshot, -EIO, "a process's memory at %#lx cannot be read",
			      address);
}

static void read_guest(UNUSED struct snapshot *snapshot, const struct page_source *source,
		       char *chunk, size_t size, uint64_t address)
{
	const struct saver *saver = container_of(source, struct saver, source);

	read_pages(saver, chunk, size, address);
	if (saver->region->file && saver->region->file->patched)
		patch_undo(saver->thread, (unsigned char *)chunk, size, address);
}

static void save_run(struct saver *saver, uint64_t start, uint64_t end)
{
	snapshot_save_pages(saver->snapshot, &saver->source, start, end);
}

static void extend_run(void *context, uint64_t start, uint64_t end)
{
	struct saver *saver = context;

	if (!saver->run_end || start - saver->run_end > (saver->region->file ? 0 : GAP_MAX)) {
		save_run(saver, saver->run_start, saver->run_end);
		saver->run_start = start;
	}
	saver->run_end = end;
}

static void save_own_pages(struct saver *saver, const struct mm_region *region)
{
	saver->run_start = saver->run_end = 0;
	if (pagemap_for_each_own(saver->pagemap, region->start, region->end, extend_run, saver) < 0)
		snapshot_fail(saver->snapshot, -EIO, "a process's page map cannot be read");
	save_run(saver, saver->run_start, saver->run_end);
}

/* The host cannot say which pages of shared anonymous memory are holes, and reading one fills it.
 * If all of them cannot fit, the reading would have the sandbox killed. */
static void check_shared_fits(struct snapshot *snapshot, uint64_t size)
{
	struct container *container = snapshot->container;
	uint64_t limit = machine_memory(&container->limits);

	if (size > limit - container_memory(container).anonymous)
		snapshot_fail(
			snapshot, -ENOMEM,
			"its %llu MiB of shared anonymous memory, once read, would pass its memory limit",
			(unsigned long long)(size / MIB));
}

static void save_shared_pages(struct saver *saver, const struct saved_region *region)
{
	const struct saved_region *done = (const struct saved_region *)saver->shared->data;

	for (size_t i = 0; i < saver->shared->size / sizeof(*done); i++)
		if (done[i].index == region->index && done[i].offset == region->offset &&
		    done[i].end - done[i].start == region->end - region->start)
			return;
	check_shared_fits(saver->snapshot, region->end - region->start);
	buffer_add(saver->shared, region, sizeof(*region));
	save_run(saver, region->start, region->end);
}

static void save_file(struct snapshot *snapshot, const struct mm_file *file, bool written)
{
	struct path path = { file->mount, file->dentry };

	if (!snapshot_check(snapshot, file->dentry, "a mapped file has no name"))
		return;
	snapshot_path(snapshot, &path);
	snapshot_stamp(snapshot, &path, written);
}

/* The host has replaced or deleted the file, as an upgrade does, and only the mapping still has its
 * contents. They are saved as the process's own memory. */
static bool is_stranded(const struct mm_region *region, const struct saved_region *saved)
{
	const struct mm_file *file = region->file;
	AUTO(file_put) struct file *opened = NULL;

	if (!file || !file->dentry || saved_region_writes_file(saved))
		return false;
	snapshot_revalidate(file->dentry);

	int result = path_open_plain(NULL, &(struct path){ file->mount, file->dentry }, O_RDONLY,
				     &opened);
	return result == -ENOENT || result == -ESTALE;
}

static void classify(const struct snapshot *snapshot, const struct mm_region *region,
		     struct saved_region *saved)
{
	const struct snapshot_memfd *memfds = (const struct snapshot_memfd *)snapshot->memfds.data;

	saved->kind = region_is_vdso(region) ? SAVED_VDSO : SAVED_ANONYMOUS;
	if (region->file)
		saved->kind = SAVED_FILE;
	if (region->file || !region->shared)
		return;
	saved->kind = SAVED_SHARED;
	saved->index = region->host_inode;
	for (size_t i = 0; i < snapshot->memfds.size / sizeof(*memfds); i++) {
		if (memfds[i].device == region->host_device &&
		    memfds[i].inode == region->host_inode) {
			saved->kind = SAVED_MEMFD;
			saved->index = i;
		}
	}
}

static int save_region(const struct mm_region *region, void *context)
{
	struct saver *saver = context;
	struct snapshot *snapshot = saver->snapshot;
	struct snapshot_extent end = { 0 };
	struct saved_region saved = {
		.start = region->start,
		.end = region->end,
		.offset = region->offset,
		.prot = region->prot,
		.details = region->details,
		.shared = region->shared,
	};

	if (region->start >= UADDR_LIMIT)
		return 0;
	saver->region = region;
	saver->is_stranded = is_stranded(region, &saved);
	if (saver->is_stranded)
		saved.shared = false;
	else
		classify(snapshot, region, &saved);
	snapshot_check(snapshot,
		       saved.kind != SAVED_ANONYMOUS || !region->host_inode || saver->is_stranded,
		       "a mapped file is not known");
	SNAPSHOT_FIELD(snapshot, "mm.region", saved);
	if (saved.kind == SAVED_FILE)
		save_file(snapshot, region->file, saved_region_writes_file(&saved));

	if (saved.kind == SAVED_SHARED)
		save_shared_pages(saver, &saved);
	else if (region->imaged || saver->is_stranded)
		save_run(saver, region->start, region->end);
	else if (saved.kind != SAVED_VDSO && !region->shared &&
		 (region->details & REGION_HAS_OWN_PAGES))
		save_own_pages(saver, region);
	SNAPSHOT_FIELD(snapshot, "mm.run", end);
	return snapshot->result;
}

void mm_save(struct snapshot *snapshot, struct task *task, struct buffer *shared)
{
	pid_t host = thread_host_tid(task->thread);
	AUTO(close) int memory = platform_open_proc(host, "mem", O_RDONLY);
	AUTO(close) int pagemap = platform_open_proc(host, "pagemap", O_RDONLY);
	struct saver saver = { .source = { "mm.run", read_guest, memory },
			       .snapshot = snapshot,
			       .shared = shared,
			       .thread = task->thread,
			       .host = host,
			       .pagemap = pagemap };
	struct saved_region end = { 0 };

	if (mm_for_each_region_in_detail(task, save_region, &saver) < 0)
		snapshot_fail(snapshot, -EIO, "the maps of process %d cannot be read",
			      task_pid(task));
	SNAPSHOT_FIELD(snapshot, "mm.region", end);
}
