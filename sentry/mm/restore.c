/* Anonymous pages are mapped from the snapshot, so that their number costs nothing. Those of stacks
 * and of private file mappings are few, and are copied, so that their mappings keep their nature.
 * The shortest runs are copied too, where there are more than a process may have mappings. */
#include "mm/saved.h"

#include "mm/batch.h"
#include "mm/image.h"
#include "mm/stamp.h"
#include "mm/vdso.h"
#include "platform/platform.h"
#include "platform/stub.h"
#include "vfs/file.h"
#include "vfs/open.h"
#include "vfs/snapshot.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* Each may split a mapping in three, and by default the host allows a process 65,530. */
enum {
	MAPPED_RUNS_MAX = 8192
};

struct planned_region {
	struct saved_region saved;
	struct path path;
	struct file *file;
	int host_fd;
	size_t first_run, run_count;
};

struct mm_plan {
	struct buffer regions, runs;
	uint64_t shortest_mapped; /* run, in bytes */
};

struct shared_memory {
	uint64_t index, size;
	int fd;
};

static struct planned_region *region_at(const struct mm_plan *plan, size_t index)
{
	return index < plan->regions.size / sizeof(struct planned_region)
		       ? (struct planned_region *)plan->regions.data + index
		       : NULL;
}

static const struct snapshot_extent *run_at(const struct mm_plan *plan,
					    const struct planned_region *region, size_t index)
{
	return (const struct snapshot_extent *)plan->runs.data + region->first_run + index;
}

static int shared_memory_for(struct buffer *shared, const struct saved_region *saved)
{
	struct shared_memory *all = (struct shared_memory *)shared->data;
	size_t count = shared->size / sizeof(*all);
	uint64_t size = saved->offset + saved->end - saved->start;
	size_t i = 0;

	while (i < count && all[i].index != saved->index)
		i++;
	if (i == count)
		buffer_add(shared,
			   &(struct shared_memory){ saved->index, 0,
						    memfd_create("picket-shared", MFD_CLOEXEC) },
			   sizeof(*all));
	if (shared->failed)
		return -1;

	struct shared_memory *memory = (struct shared_memory *)shared->data + i;
	memory->size = MAX(memory->size, size);
	return ftruncate(memory->fd, (off_t)memory->size) < 0 ? -1 : memory->fd;
}

void mm_shared_close(struct buffer *shared)
{
	for (size_t i = 0; i < shared->size / sizeof(struct shared_memory); i++)
		fd_close(&((struct shared_memory *)shared->data)[i].fd);
	buffer_fini(shared);
}

static void load_backing(struct snapshot *snapshot, struct planned_region *region,
			 struct buffer *shared)
{
	const struct saved_region *saved = &region->saved;
	const struct snapshot_memfd *memfds = (const struct snapshot_memfd *)snapshot->memfds.data;

	if (saved->kind == SAVED_FILE) {
		snapshot_path(snapshot, &region->path);
		if (snapshot_check(snapshot, region->path.dentry, "a mapped file"))
			snapshot_stamp(snapshot, &region->path, saved_region_writes_file(saved));
	} else if (saved->kind == SAVED_MEMFD) {
		if (saved->index < snapshot->memfds.size / sizeof(*memfds))
			region->host_fd = memfds[saved->index].fd;
		snapshot_check(snapshot, region->host_fd >= 0, "shared memory");
	} else if (saved->kind == SAVED_SHARED) {
		region->host_fd = shared_memory_for(shared, saved);
		snapshot_check(snapshot, region->host_fd >= 0, "shared memory");
	}
}

/* A restore is a fork: random generators learn of it by finding their MADV_WIPEONFORK pages empty.
 */
static void load_runs(struct snapshot *snapshot, struct mm_plan *plan,
		      struct planned_region *region)
{
	const struct saved_region *saved = &region->saved;
	struct snapshot_extent run;

	region->first_run = plan->runs.size / sizeof(run);
	for (SNAPSHOT_FIELD(snapshot, "mm.run", run); run.size;
	     SNAPSHOT_FIELD(snapshot, "mm.run", run)) {
		if (!snapshot_check_extent(snapshot, &run) ||
		    !snapshot_check(snapshot,
				    run.position >= saved->start && run.position < saved->end &&
					    run.size <= saved->end - run.position,
				    "pages lie outside their region"))
			return;
		if (saved->kind == SAVED_SHARED) {
			run.position += saved->offset - saved->start;
			snapshot_copy_extent(snapshot, &run, region->host_fd);
		} else if (!(saved->details & REGION_WIPED_ON_FORK)) {
			buffer_add(&plan->runs, &run, sizeof(run));
			region->run_count++;
		}
	}
}

/* The restore runs on the stub's code and its script, and would wait for ever for other code. */
static bool covers_stub(const struct saved_region *saved)
{
	return saved->start < STUB_BASE + STUB_SCRIPT_OFFSET + PAGE_SIZE && saved->end > STUB_BASE;
}

struct mm_plan *mm_plan_load(struct snapshot *snapshot, struct buffer *shared)
{
	struct mm_plan *plan = calloc(1, sizeof(*plan));
	uint64_t reached = 0;

	while (snapshot_check_memory(snapshot, plan) && plan) {
		struct planned_region region = { .host_fd = -1 };
		const struct saved_region *saved = &region.saved;

		SNAPSHOT_FIELD(snapshot, "mm.region", region.saved);
		if (!saved->end ||
		    !snapshot_check(snapshot,
				    reached <= saved->start && saved->start < saved->end &&
					    saved->end <= UADDR_LIMIT && !covers_stub(saved) &&
					    saved->offset < INT64_MAX / 2 &&
					    saved->kind < SAVED_KINDS,
				    "a memory region"))
			break;
		reached = saved->end;
		load_backing(snapshot, &region, shared);
		load_runs(snapshot, plan, &region);
		buffer_add(&plan->regions, &region, sizeof(region));
		if (plan->regions.failed || plan->runs.failed)
			snapshot_check_memory(snapshot, NULL);
	}
	return plan;
}

/* What a fresh process holds, other than the stub. */
struct leftovers {
	struct vdso_layout vdso;
	struct mm_region stack;
};

static int note_leftover(const struct mm_region *region, void *context)
{
	struct leftovers *leftovers = context;

	if (region_is_vdso(region) && leftovers->vdso.count < VDSO_PARTS_MAX)
		leftovers->vdso.parts[leftovers->vdso.count++] = *region;
	else if (region->start < UADDR_LIMIT)
		leftovers->stack = *region;
	return 0;
}

static struct vdso_layout planned_vdso(const struct mm_plan *plan)
{
	struct vdso_layout layout = { 0 };
	const struct planned_region *region;

	for (size_t i = 0; (region = region_at(plan, i)) && layout.count < VDSO_PARTS_MAX; i++)
		if (region->saved.kind == SAVED_VDSO)
			layout.parts[layout.count++] =
				(struct mm_region){ .start = region->saved.start,
						    .end = region->saved.end,
						    .prot = (int)region->saved.prot };
	return layout;
}

/* The middle of the widest gap, where neither a heap nor a stack will grow soon. */
static uint64_t vacant_address(const struct mm_plan *plan)
{
	const struct planned_region *region;
	uint64_t reached = 0, widest = 0, middle = 0;

	for (size_t i = 0; (region = region_at(plan, i)); reached = region->saved.end, i++) {
		if (reached <= STUB_BASE && region->saved.start > STUB_BASE)
			reached = MIN(STUB_BASE + STUB_SIZE, region->saved.start);
		if (region->saved.start - reached > widest) {
			widest = region->saved.start - reached;
			middle = reached + widest / 2;
		}
	}
	return align_down(middle, PAGE_SIZE);
}

static void open_file(struct snapshot *snapshot, struct task *task, struct planned_region *region,
		      const struct planned_region *previous)
{
	bool writes = saved_region_writes_file(&region->saved);

	if (previous && previous->file && !writes && !previous->saved.shared &&
	    path_equal(&previous->path, &region->path)) {
		region->file = file_get(previous->file);
		return;
	}

	int result =
		path_open_plain(task, &region->path, writes ? O_RDWR : O_RDONLY, &region->file);
	if (result < 0)
		snapshot_fail_mapping(snapshot, &region->path, strerror(-result));
}

static size_t count_runs_from(const struct mm_plan *plan, uint64_t shortest)
{
	const struct snapshot_extent *runs = (const struct snapshot_extent *)plan->runs.data;
	size_t count = 0;

	for (size_t i = 0; i < plan->runs.size / sizeof(*runs); i++)
		count += runs[i].size >= shortest;
	return count;
}

static bool is_copied(const struct mm_plan *plan, const struct saved_region *saved,
		      const struct snapshot_extent *run)
{
	return saved->kind == SAVED_FILE || run->size < plan->shortest_mapped ||
	       (saved->details & REGION_GROWS_DOWN);
}

static void advise(struct map_batch *batch, const struct saved_region *saved, unsigned detail,
		   int advice)
{
	if (saved->details & detail)
		batch_call(batch,
			   (struct host_call){
				   .number = SYS_madvise,
				   .args = { saved->start, saved->end - saved->start, advice } });
}

static void map_region(struct snapshot *snapshot, struct map_batch *batch,
		       const struct mm_plan *plan, const struct planned_region *region)
{
	const struct saved_region *saved = &region->saved;
	size_t size = saved->end - saved->start;
	int prot = saved->prot & (PROT_READ | PROT_WRITE | PROT_EXEC);
	int flags = (saved->shared ? MAP_SHARED : MAP_PRIVATE) | MAP_NORESERVE;

	if (region->file)
		batch_map_file(batch, saved->start, size, prot, flags, region->file,
			       (int64_t)saved->offset);
	else
		batch_map_host(batch, saved->start, size, prot,
			       flags | (saved->details & REGION_GROWS_DOWN ? MAP_GROWSDOWN : 0),
			       region->host_fd, region->host_fd < 0 ? 0 : (int64_t)saved->offset);
	for (size_t i = 0; i < region->run_count; i++) {
		const struct snapshot_extent *run = run_at(plan, region, i);

		if (is_copied(plan, saved, run))
			continue;
		batch_map_host(batch, run->position, run->size, prot, MAP_PRIVATE | MAP_NORESERVE,
			       snapshot_place_fd(snapshot, run->place),
			       snapshot_place_offset(run->place));
		image_note(batch->task->mm, run->position, run->position + run->size);
	}
	advise(batch, saved, REGION_NOT_FORKED, MADV_DONTFORK);
	advise(batch, saved, REGION_WIPED_ON_FORK, MADV_WIPEONFORK);
}

/* `memory` is the process's /proc/PID/mem. Anonymous memory is zero already. */
static void copy_run(struct snapshot *snapshot, int memory, const struct snapshot_extent *run,
		     bool is_anonymous)
{
	static char chunk[SNAPSHOT_CHUNK_SIZE];

	for (uint64_t done = 0; done < run->size && !snapshot_has_failed(snapshot);
	     done += sizeof(chunk)) {
		ssize_t part = (ssize_t)MIN(run->size - done, sizeof(chunk));
		uint64_t address = run->position + done;

		if (pread(snapshot_place_fd(snapshot, run->place), chunk, part,
			  snapshot_place_offset(run->place + done)) != part ||
		    (is_anonymous ? snapshot_write_sparsely(memory, chunk, part, address) < 0
				  : pwrite(memory, chunk, part, (off_t)address) != part))
			snapshot_fail(snapshot, -EIO, "a process's memory at %#lx cannot be filled",
				      address);
	}
}

static void copy_runs(struct snapshot *snapshot, struct task *task, const struct mm_plan *plan)
{
	AUTO(close) int memory = platform_open_proc(thread_host_tid(task->thread), "mem", O_WRONLY);
	const struct planned_region *region;

	for (size_t i = 0; (region = region_at(plan, i)); i++)
		for (size_t run = 0; run < region->run_count; run++)
			if (is_copied(plan, &region->saved, run_at(plan, region, run)))
				copy_run(snapshot, memory, run_at(plan, region, run),
					 region->saved.kind == SAVED_ANONYMOUS);
}

static void clear_space(struct snapshot *snapshot, struct task *task, const struct mm_plan *plan)
{
	struct vdso_layout saved = planned_vdso(plan);
	struct leftovers leftovers = { 0 };

	if (mm_for_each_region(task, note_leftover, &leftovers) < 0 ||
	    mm_unmap(task, leftovers.stack.start, leftovers.stack.end - leftovers.stack.start) < 0)
		snapshot_fail(snapshot, -ESRCH, "process %d has died", task_pid(task));
	else
		vdso_restore(snapshot, task, &leftovers.vdso, &saved, vacant_address(plan));
}

void mm_restore(struct snapshot *snapshot, struct task *task, struct mm_plan *plan)
{
	struct map_batch batch = { .task = task };
	struct planned_region *region;

	while (count_runs_from(plan, plan->shortest_mapped) > MAPPED_RUNS_MAX)
		plan->shortest_mapped = 2 * MAX(plan->shortest_mapped, PAGE_SIZE);
	clear_space(snapshot, task, plan);
	for (size_t i = 0; (region = region_at(plan, i)) && !snapshot_has_failed(snapshot); i++) {
		if (region->saved.kind == SAVED_FILE)
			open_file(snapshot, task, region, i ? region - 1 : NULL);
		if (region->saved.kind != SAVED_VDSO && !snapshot_has_failed(snapshot))
			map_region(snapshot, &batch, plan, region);
	}

	int result = task->mm->imaged.failed ? -ENOMEM : batch_flush(&batch);
	if (result < 0)
		snapshot_fail(snapshot, result, "mapping the memory of process %d: %s",
			      task_pid(task), strerror(-result));
	copy_runs(snapshot, task, plan);
	for (size_t i = 0; (region = region_at(plan, i)); i++) {
		file_put(region->file);
		path_put(&region->path);
	}
	buffer_fini(&plan->regions);
	buffer_fini(&plan->runs);
	free(plan);
}
