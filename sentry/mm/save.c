#include "mm/saved.h"

#include "kernel/container.h"
#include "kernel/container_usage.h"
#include "kernel/machine.h"
#include "platform/platform.h"
#include "vfs/attr.h"
#include "vfs/file_snapshot.h"
#include "vfs/inode.h"
#include "vfs/snapshot.h"

#include <fcntl.h>
#include <string.h>

#define CHUNK_SIZE (64 * KIB)

/* Each run of pages is a mapping after a restore, so small gaps are saved as zeroes. */
#define SMALLEST_GAP (64 * KIB)

#define PAGE_SWAPPED (UINT64_C(1) << 62)
#define PAGE_OF_FILE (UINT64_C(1) << 61)

enum {
	RUNS_PER_REGION = 1024,
	ENTRIES_PER_READ = 4096
};

struct saver {
	struct snapshot *snapshot;
	struct buffer *shared; /* of the saved_regions whose shared pages are saved already */
	int memory, pagemap;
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

bool region_is_vdso(const struct mm_region *region)
{
	return strncmp(region->label, "[v", strlen("[v")) == 0 && region->start < UADDR_LIMIT;
}

static void save_run(struct saver *saver, uint64_t start, uint64_t end)
{
	struct snapshot *snapshot = saver->snapshot;
	struct saved_pages run = { start, end - start, snapshot->memory_size };
	char chunk[CHUNK_SIZE];

	if (!run.size)
		return;
	for (uint64_t at = start; at < end && !snapshot_has_failed(snapshot); at += CHUNK_SIZE) {
		size_t part = MIN(end - at, CHUNK_SIZE);

		if (pread(saver->memory, chunk, part, (off_t)at) != (ssize_t)part)
			snapshot_fail(snapshot, -EIO, "a process's memory at %#lx cannot be read",
				      at);
		snapshot_add_pages(snapshot, chunk, part);
	}
	SNAPSHOT_FIELD(snapshot, "mm.run", run);
}

static void save_own_pages(struct saver *saver, const struct mm_region *region)
{
	uint64_t gap = region->file
			       ? 0
			       : MAX(SMALLEST_GAP, (region->end - region->start) / RUNS_PER_REGION);
	uint64_t entries[ENTRIES_PER_READ];
	uint64_t start = 0;
	uint64_t end = 0;

	for (uint64_t page = region->start, i = 0; page < region->end; page += PAGE_SIZE, i++) {
		if (i % ENTRIES_PER_READ == 0) {
			size_t size = MIN((region->end - page) / PAGE_SIZE, ENTRIES_PER_READ) *
				      sizeof(*entries);

			if (pread(saver->pagemap, entries, size,
				  (off_t)(page / PAGE_SIZE * sizeof(*entries))) != (ssize_t)size) {
				snapshot_fail(saver->snapshot, -EIO,
					      "a process's page map cannot be read");
				return;
			}
		}

		uint64_t entry = entries[i % ENTRIES_PER_READ];
		if (!(entry & (PAGE_PRESENT | PAGE_SWAPPED)) || (entry & PAGE_OF_FILE))
			continue;
		if (!end || page - end > gap) {
			save_run(saver, start, end);
			start = page;
		}
		end = page + PAGE_SIZE;
	}
	save_run(saver, start, end);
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

static void save_file(struct snapshot *snapshot, const struct mm_file *file)
{
	struct path path = { file->mount, file->dentry };
	struct inode_attr attr = { 0 };

	if (!snapshot_check(snapshot, file->dentry && path_stat(&path, &attr) == 0,
			    "a mapped file has no name"))
		return;

	struct saved_stamp stamp = { attr.size, ns_from_timespec(attr.mtime) };
	snapshot_path(snapshot, &path);
	SNAPSHOT_FIELD(snapshot, "mm.stamp", stamp);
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
	struct saved_pages end = { 0 };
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
	classify(snapshot, region, &saved);
	snapshot_check(snapshot, saved.kind != SAVED_ANONYMOUS || !region->host_inode,
		       "a mapped file is not known");
	SNAPSHOT_FIELD(snapshot, "mm.region", saved);
	if (saved.kind == SAVED_FILE)
		save_file(snapshot, region->file);

	if (saved.kind == SAVED_SHARED)
		save_shared_pages(saver, &saved);
	else if (region->imaged)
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
	struct saver saver = { snapshot, shared, memory, pagemap };
	struct saved_region end = { 0 };

	if (mm_for_each_region_in_detail(task, save_region, &saver) < 0)
		snapshot_fail(snapshot, -EIO, "the maps of process %d cannot be read",
			      task_pid(task));
	SNAPSHOT_FIELD(snapshot, "mm.region", end);
}
