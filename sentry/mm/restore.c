/* Anonymous pages are mapped from the snapshot, so that their number costs nothing. Those of stacks
 * and of private file mappings are few, and are copied, so that their mappings keep their nature.
 */
#include "mm/saved.h"

#include "kernel/uaccess.h"
#include "mm/batch.h"
#include "mm/image.h"
#include "platform/stub.h"
#include "vfs/attr.h"
#include "vfs/context.h"
#include "vfs/file.h"
#include "vfs/inode.h"
#include "vfs/open.h"
#include "vfs/snapshot.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define CHUNK_SIZE (64 * KIB)

/* Free in a fresh process: the vDSO waits here, in case its new place overlaps its old one. */
#define VDSO_WAYSIDE 0x10000000

enum {
	VDSO_PARTS_MAX = 4
};

struct planned_region {
	struct saved_region saved;
	struct path path;
	struct saved_stamp stamp;
	struct file *file;
	int host_fd;
	size_t first_run, run_count;
};

struct mm_plan {
	struct buffer regions, runs;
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

static const struct saved_pages *run_at(const struct mm_plan *plan,
					const struct planned_region *region, size_t index)
{
	return (const struct saved_pages *)plan->runs.data + region->first_run + index;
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
		SNAPSHOT_FIELD(snapshot, "mm.stamp", region->stamp);
		snapshot_check(snapshot, region->path.dentry, "a mapped file");
	} else if (saved->kind == SAVED_MEMFD) {
		if (snapshot_check(snapshot, saved->index < snapshot->memfds.size / sizeof(*memfds),
				   "shared memory"))
			region->host_fd = memfds[saved->index].fd;
	} else if (saved->kind == SAVED_SHARED) {
		region->host_fd = shared_memory_for(shared, saved);
		snapshot_check(snapshot, region->host_fd >= 0, "shared memory");
	}
}

static void load_runs(struct snapshot *snapshot, struct mm_plan *plan,
		      struct planned_region *region)
{
	const struct saved_region *saved = &region->saved;
	struct saved_pages run;

	region->first_run = plan->runs.size / sizeof(run);
	for (SNAPSHOT_FIELD(snapshot, "mm.run", run); run.size;
	     SNAPSHOT_FIELD(snapshot, "mm.run", run)) {
		if (!snapshot_check_extent(snapshot, run.offset, run.size) ||
		    !snapshot_check(snapshot,
				    run.address >= saved->start && run.address < saved->end &&
					    run.size <= saved->end - run.address,
				    "pages lie outside their region"))
			return;
		if (saved->kind == SAVED_SHARED) {
			snapshot_copy_extent(snapshot, run.offset, run.size, region->host_fd,
					     saved->offset + run.address - saved->start);
		} else {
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
	struct mm_region vdso[VDSO_PARTS_MAX], stack;
	size_t vdso_count;
};

static int note_leftover(const struct mm_region *region, void *context)
{
	struct leftovers *leftovers = context;

	if (region_is_vdso(region) && leftovers->vdso_count < VDSO_PARTS_MAX)
		leftovers->vdso[leftovers->vdso_count++] = *region;
	else if (region->start < UADDR_LIMIT)
		leftovers->stack = *region;
	return 0;
}

static bool move_part(struct task *task, struct mm_region *part, uint64_t to)
{
	uint64_t size = part->end - part->start;
	long result = mm_host_call(
		task, (struct host_call){ .number = SYS_mremap,
					  .args = { part->start, size, size,
						    MREMAP_MAYMOVE | MREMAP_FIXED, to } });

	part->start = to;
	part->end = to + size;
	return result >= 0;
}

/* The C library has noted where the vDSO's functions are. */
static bool place_vdso(struct task *task, const struct mm_plan *plan, struct leftovers *leftovers)
{
	const struct planned_region *region;
	size_t placed = 0;

	for (size_t i = 0; (region = region_at(plan, i)); i++) {
		if (region->saved.kind != SAVED_VDSO)
			continue;
		if (placed == leftovers->vdso_count)
			return false;

		bool is_near =
			!placed && region->saved.start - leftovers->vdso[0].start + MIB < 2 * MIB;
		for (size_t part = 0; is_near && part < leftovers->vdso_count; part++)
			move_part(task, &leftovers->vdso[part], VDSO_WAYSIDE + part * MIB);

		struct mm_region *part = &leftovers->vdso[placed++];
		if (part->end - part->start != region->saved.end - region->saved.start ||
		    !move_part(task, part, region->saved.start))
			return false;
	}
	return true;
}

static void open_file(struct snapshot *snapshot, struct task *task, struct planned_region *region,
		      const struct planned_region *previous)
{
	bool writes = region->saved.shared && (region->saved.details & REGION_MAY_WRITE);
	struct inode_attr attr = { 0 };

	if (previous && previous->file && !writes && !previous->saved.shared &&
	    path_equal(&previous->path, &region->path)) {
		region->file = file_get(previous->file);
		return;
	}

	int result = path_stat(&region->path, &attr);
	if (result == 0 && S_ISREG(attr.mode))
		result = path_open_plain(task, &region->path, writes ? O_RDWR : O_RDONLY,
					 &region->file);
	/* A file that is written through its mapping is expected to change. */
	if (region->file && (writes || (attr.size == region->stamp.size &&
					ns_from_timespec(attr.mtime) == region->stamp.modified)))
		return;

	char name[PATH_MAX] = "";
	path_format(&region->path, &task->fs->root, name, sizeof(name));
	snapshot_fail(snapshot, -ESTALE, "the mapped file %s: %s", name,
		      result < 0 ? strerror(-result) : "it has changed since the snapshot");
}

static bool is_copied(const struct saved_region *saved)
{
	return saved->kind == SAVED_FILE ||
	       (saved->details & (REGION_GROWS_DOWN | REGION_WIPED_ON_FORK));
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
	for (size_t i = 0; !is_copied(saved) && i < region->run_count; i++) {
		const struct saved_pages *run = run_at(plan, region, i);

		batch_map_host(batch, run->address, run->size, prot, MAP_PRIVATE | MAP_NORESERVE,
			       snapshot->memory_fd, (int64_t)run->offset);
		image_note(batch->task->mm, run->address, run->address + run->size);
	}
	advise(batch, saved, REGION_NOT_FORKED, MADV_DONTFORK);
	advise(batch, saved, REGION_WIPED_ON_FORK, MADV_WIPEONFORK);
}

static void copy_run(struct snapshot *snapshot, struct task *task, const struct saved_pages *run)
{
	char chunk[CHUNK_SIZE];

	for (uint64_t done = 0; done < run->size && !snapshot_has_failed(snapshot);
	     done += CHUNK_SIZE) {
		ssize_t part = (ssize_t)MIN(run->size - done, CHUNK_SIZE);

		if (pread(snapshot->memory_fd, chunk, part, (off_t)(run->offset + done)) != part ||
		    guest_force(task, true, chunk, uaddr(run->address + done), part) != part)
			snapshot_fail(snapshot, -EIO, "the memory of process %d cannot be filled",
				      task_pid(task));
	}
}

static void clear_space(struct snapshot *snapshot, struct task *task, const struct mm_plan *plan)
{
	struct leftovers leftovers = { 0 };

	if (mm_for_each_region(task, note_leftover, &leftovers) < 0 ||
	    mm_unmap(task, leftovers.stack.start, leftovers.stack.end - leftovers.stack.start) <
		    0 ||
	    !place_vdso(task, plan, &leftovers))
		snapshot_fail(snapshot, -ENOEXEC,
			      "this host's vDSO cannot take the place of the saved one");
}

void mm_restore(struct snapshot *snapshot, struct task *task, struct mm_plan *plan)
{
	struct map_batch batch = { .task = task };
	struct planned_region *region;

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
	for (size_t i = 0; (region = region_at(plan, i)); i++) {
		for (size_t run = 0; is_copied(&region->saved) && run < region->run_count; run++)
			copy_run(snapshot, task, run_at(plan, region, run));
		file_put(region->file);
		path_put(&region->path);
	}
	buffer_fini(&plan->regions);
	buffer_fini(&plan->runs);
	free(plan);
}
