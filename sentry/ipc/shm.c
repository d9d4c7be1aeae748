/* System V shared memory. A segment is a file in memory, and attaching it is mapping that file.
 *
 * munmap() takes the direct lane, so the sentry cannot count attachments as they come and go. It
 * counts them in the host's maps when somebody asks, and that is also when it learns that a
 * removed segment can be freed. Its mappings keep the memory alive whatever the table does. */
#include "ipc/object.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include "kernel/charge.h"
#include "kernel/machine.h"
#include "kernel/uaccess.h"
#include "mm/mm.h"
#include "vfs/attr.h"
#include "vfs/file_snapshot.h"
#include "vfs/open.h"

enum {
	CREATOR,
	LAST_USER,
};

struct segment {
	struct ipc_object object; /* `units` is its size in pages */
	struct file *file;
	size_t size;
	time_t attach_time, detach_time;
};

static struct segment *segment_of(struct ipc_object *object)
{
	return container_of(object, struct segment, object);
}

static struct ipc_table *segments_of(const struct task *task)
{
	return ipc_table_of(task, IPC_KIND_MEMORY);
}

static bool maps_segment(const struct mm_file *file, const struct segment *segment)
{
	return file && file->inode == segment->file->inode;
}

struct census {
	const struct segment *segment;
	unsigned long attachments;
};

static int count_region(const struct mm_region *region, void *context)
{
	struct census *census = context;

	census->attachments += maps_segment(region->file, census->segment);
	return 0;
}

static void count_in_process(const struct process *process, struct census *census)
{
	struct task *task = process_any_task(process);

	if (!task || task->vfork_parent)
		return;
	hash_for_each(struct mm_file, file, &task->mm->files, link) {
		if (maps_segment(file, census->segment)) {
			mm_for_each_region(task, count_region, census);
			return;
		}
	}
}

static unsigned long count_attachments(const struct segment *segment)
{
	struct census census = { .segment = segment };

	list_for_each(struct container, container, &containers, link)
		list_for_each(struct process, process, &container->processes, container_link)
			count_in_process(process, &census);
	return census.attachments;
}

/* Under kernel.shm_rmid_forced, one is kept for its first attachment only while its maker lives. */
static bool goes_when_detached(const struct ipc_space *space, const struct segment *segment)
{
	const struct pid *creator = segment->object.last_user[CREATOR];

	if (segment->object.perm.mode & SHM_DEST)
		return true;
	return space->removes_unused &&
	       (segment->attach_time || !creator || !creator->process || creator->process->zombie);
}

void shm_collect(const struct container *container)
{
	struct ipc_space *space = container->ipc;

	if (!space || (space->doomed_segments == 0 && !space->removes_unused))
		return;

	const struct ipc_table *table = &space->tables[IPC_KIND_MEMORY];
	for (struct ipc_object *next, *object = ipc_next(table, NULL); object; object = next) {
		next = ipc_next(table, object);
		if (!goes_when_detached(space, segment_of(object)) ||
		    count_attachments(segment_of(object)) > 0)
			continue;
		if (object->perm.mode & SHM_DEST)
			space->doomed_segments--;
		ipc_destroy(object);
	}
}

static void segment_release(struct ipc_object *object)
{
	file_put(segment_of(object)->file);
}

static struct segment *segment_new(size_t size)
{
	struct segment *segment = charged_alloc(sizeof(*segment));
	if (!segment)
		return NULL;

	segment->size = size;
	segment->object.units = align_up(size, PAGE_SIZE) / PAGE_SIZE;
	segment->object.release = segment_release;
	return segment;
}

static int check_size(struct task *task, size_t size, int flags)
{
	const uint64_t *limits = ipc_space_of(task)->limits;

	if (size == 0 || size > limits[IPC_SHMMAX] || size > INT64_MAX - PAGE_SIZE)
		return -EINVAL;
	if (segments_of(task)->units + align_up(size, PAGE_SIZE) / PAGE_SIZE > limits[IPC_SHMALL])
		return -ENOSPC;
	if (flags & SHM_HUGETLB)
		return -ENOMEM;

	/* Linux's heuristic for overcommitment. */
	const struct container_limits unlimited = { 0 };
	return !(flags & SHM_NORESERVE) && size > machine_memory(&unlimited) ? -ENOMEM : 0;
}

static int segment_create(struct task *task, key_t key, size_t size, int flags,
			  shm_memory_fn *memory_new)
{
	AUTO(file_put) struct file *file = NULL;
	char name[sizeof("SYSV00000000")];

	snprintf(name, sizeof(name), "SYSV%08x", key);
	int result = check_size(task, size, flags);
	if (result == 0)
		result = memory_new(task, name, (int64_t)align_up(size, PAGE_SIZE), &file);
	if (result < 0)
		return result;

	struct segment *segment = segment_new(size);
	if (!segment)
		return -ENOMEM;

	segment->file = TAKE(file);
	ipc_note_user(&segment->object.last_user[CREATOR], task);
	return ipc_add(task, segments_of(task), &segment->object, key, flags,
		       ipc_space_of(task)->limits[IPC_SHMMNI]);
}

long shm_get(struct task *task, key_t key, size_t size, int flags, shm_memory_fn *memory_new)
{
	struct ipc_object *found;

	shm_collect(task_container(task));

	int result = ipc_lookup_key(segments_of(task), key, flags, &found);
	if (result < 0 || !found)
		return result ?: segment_create(task, key, size, flags, memory_new);
	return size > segment_of(found)->size ? -EINVAL : ipc_open(task, found, flags);
}

/* Returns the flags with which to map at *address, or -EINVAL. */
static int placement(uint64_t *address, int flags)
{
	if (*address == 0)
		return flags & SHM_REMAP ? -EINVAL : MAP_SHARED;
	if (*address % PAGE_SIZE != 0 && !(flags & SHM_RND))
		return -EINVAL;

	*address = align_down(*address, PAGE_SIZE);
	if (!(flags & SHM_REMAP))
		return MAP_SHARED | MAP_FIXED_NOREPLACE;
	return *address == 0 ? -EINVAL : MAP_SHARED | MAP_FIXED;
}

/* A read-only attachment maps a read-only file, so that mprotect() cannot widen it. */
static int segment_open(struct task *task, const struct segment *segment, bool read_only,
			struct file **file)
{
	const struct path path = { segment->file->mount, segment->file->dentry };

	if (read_only)
		return path_open_plain(task, &path, O_RDONLY, file);
	*file = file_get(segment->file);
	return 0;
}

long shm_attach(struct task *task, int id, uint64_t address, int flags)
{
	bool read_only = flags & SHM_RDONLY, executable = flags & SHM_EXEC;
	int access =
		IPC_MAY_READ | (read_only ? 0 : IPC_MAY_WRITE) | (executable ? IPC_MAY_EXECUTE : 0);
	int prot = PROT_READ | (read_only ? 0 : PROT_WRITE) | (executable ? PROT_EXEC : 0);
	AUTO(file_put) struct file *file = NULL;
	struct ipc_object *object;

	int map_flags = placement(&address, flags);
	if (map_flags < 0)
		return map_flags;

	shm_collect(task_container(task));
	int result = ipc_find(task, segments_of(task), id, access, &object);
	if (result == 0)
		result = segment_open(task, segment_of(object), read_only, &file);
	if (result < 0)
		return result;

	long mapped = mm_map(task, address, object->units * PAGE_SIZE, prot, map_flags, file, 0);
	if (mapped >= 0 && ipc_find(task, segments_of(task), id, 0, &object) == 0) {
		segment_of(object)->attach_time = ipc_now();
		ipc_note_user(&object->last_user[LAST_USER], task);
	}
	return mapped == -EEXIST ? -EINVAL : mapped;
}

/* Looks for a piece of a segment that was attached at `base`. mprotect() may have split it. */
struct piece_search {
	const struct ipc_table *table;
	uint64_t base;
	uint64_t start, end;
	struct segment *segment;
};

static int match_piece(const struct mm_region *region, void *context)
{
	struct piece_search *search = context;

	if (!region->shared || region->start - region->offset != search->base)
		return 0;
	for (struct ipc_object *object = NULL; (object = ipc_next(search->table, object));) {
		if (maps_segment(region->file, segment_of(object))) {
			search->segment = segment_of(object);
			search->start = region->start;
			search->end = region->end;
			return 1;
		}
	}
	return 0;
}

long shm_detach(struct task *task, uint64_t address)
{
	struct piece_search search = { .table = segments_of(task), .base = address };
	long result = -EINVAL;

	while (mm_for_each_region(task, match_piece, &search) > 0) {
		bool whole = search.end - search.start == search.segment->object.units * PAGE_SIZE;

		search.segment->detach_time = ipc_now();
		ipc_note_user(&search.segment->object.last_user[LAST_USER], task);
		result = mm_unmap(task, search.start, search.end - search.start);
		if (result < 0 || whole || task->killed)
			break;
	}
	shm_collect(task_container(task));
	return result;
}

static struct shmid_ds segment_status(const struct task *viewer, struct ipc_object *object)
{
	const struct segment *segment = segment_of(object);

	return (struct shmid_ds){
		.shm_perm = object->perm,
		.shm_segsz = segment->size,
		.shm_atime = segment->attach_time,
		.shm_dtime = segment->detach_time,
		.shm_ctime = object->change_time,
		.shm_cpid = pid_number(object->last_user[CREATOR], viewer),
		.shm_lpid = pid_number(object->last_user[LAST_USER], viewer),
		.shm_nattch = count_attachments(segment),
	};
}

static uint64_t resident_bytes(struct ipc_object *object)
{
	struct inode_attr attr;

	return file_stat(segment_of(object)->file, &attr) < 0 ? 0 : attr.sectors * VFS_SECTOR_SIZE;
}

static long put_status(struct task *task, int id, int command, uaddr_t to)
{
	struct ipc_object *object;
	int result =
		ipc_find_for_status(task, segments_of(task), id, command, SHM_STAT_ANY, &object);

	if (result < 0)
		return result;

	struct shmid_ds status = segment_status(task, object);
	return copy_to_guest(task, to, &status, sizeof(status)) ?: result;
}

static long put_limits(struct task *task, uaddr_t to)
{
	const uint64_t *limits = ipc_space_of(task)->limits;
	const struct shminfo info = {
		.shmmax = limits[IPC_SHMMAX],
		.shmmin = 1,
		.shmmni = limits[IPC_SHMMNI],
		.shmseg = limits[IPC_SHMMNI],
		.shmall = limits[IPC_SHMALL],
	};

	return copy_to_guest(task, to, &info, sizeof(info)) ?: ipc_highest_slot(segments_of(task));
}

static long put_totals(struct task *task, uaddr_t to)
{
	const struct ipc_table *table = segments_of(task);
	struct shm_info info;

	memset(&info, 0, sizeof(info));
	info.used_ids = (int)table->count;
	info.shm_tot = table->units;
	for (struct ipc_object *object = NULL; (object = ipc_next(table, object));)
		info.shm_rss += resident_bytes(object) / PAGE_SIZE;
	return copy_to_guest(task, to, &info, sizeof(info)) ?: ipc_highest_slot(table);
}

static long change(struct task *task, int id, uaddr_t from)
{
	struct ipc_object *object;
	struct shmid_ds wanted;

	if (copy_from_guest(task, &wanted, from, sizeof(wanted)) < 0)
		return -EFAULT;
	return ipc_find_owned(task, segments_of(task), id, &object)
		       ?: ipc_change_owner(object, &wanted.shm_perm);
}

static long doom(struct task *task, int id)
{
	struct ipc_object *object;
	int result = ipc_find_owned(task, segments_of(task), id, &object);

	if (result < 0 || (object->perm.mode & SHM_DEST))
		return result;
	object->perm.mode |= SHM_DEST;
	ipc_make_private(object);
	ipc_space_of(task)->doomed_segments++;
	shm_collect(task_container(task));
	return 0;
}

static long set_locked(struct task *task, int id, bool locked)
{
	struct ipc_object *object;
	int result = ipc_find(task, segments_of(task), id, 0, &object);

	if (result < 0)
		return result;
	if (!cred_capable(task->cred, CAP_IPC_LOCK)) {
		uint64_t allowed = task_rlimit(task, RLIMIT_MEMLOCK);

		if (!ipc_is_owner(task, object) || (locked && allowed == 0))
			return -EPERM;
		if (locked && segment_of(object)->size > allowed)
			return -ENOMEM;
	}
	object->perm.mode = (object->perm.mode & ~SHM_LOCKED) | (locked ? SHM_LOCKED : 0);
	return 0;
}

long shm_control(struct task *task, int id, int command, uaddr_t argument)
{
	if (id < 0)
		return -EINVAL;
	shm_collect(task_container(task));

	switch (command) {
	case IPC_INFO:
		return put_limits(task, argument);
	case SHM_INFO:
		return put_totals(task, argument);
	case IPC_STAT:
	case SHM_STAT:
	case SHM_STAT_ANY:
		return put_status(task, id, command, argument);
	case IPC_SET:
		return change(task, id, argument);
	case IPC_RMID:
		return doom(task, id);
	case SHM_LOCK:
	case SHM_UNLOCK:
		return set_locked(task, id, command == SHM_LOCK);
	default:
		return -EINVAL;
	}
}

void shm_show(const struct task *viewer, struct buffer *out)
{
	shm_collect(task_container(viewer));
	buffer_add_text(out, "       key      shmid perms                  size  cpid  lpid nattch"
			     "   uid   gid  cuid  cgid      atime      dtime      ctime"
			     "                   rss                  swap\n");
	for (struct ipc_object *object = NULL; (object = ipc_next(segments_of(viewer), object));) {
		struct shmid_ds status = segment_status(viewer, object);

		buffer_printf(out, "%10d %10d  %4o %21zu %5d %5d  %5lu", object->perm.__key,
			      object->id, object->perm.mode, status.shm_segsz, status.shm_cpid,
			      status.shm_lpid, status.shm_nattch);
		ipc_show_owner(object, out);
		buffer_printf(out, " %10ld %10ld %10ld %21lu %21d\n", status.shm_atime,
			      status.shm_dtime, status.shm_ctime, resident_bytes(object), 0);
	}
}

static void segment_connect(struct snapshot *snapshot, void *object)
{
	const struct segment *segment = object;
	const struct file *file = segment->file;

	snapshot_check(snapshot, file && file->inode && file->mount && file->dentry, "segment");
	if (segment->object.perm.mode & SHM_DEST)
		snapshot_container(snapshot)->ipc->doomed_segments++;
}

struct ipc_object *shm_visit(struct snapshot *snapshot, struct ipc_object *object)
{
	size_t size = object ? segment_of(object)->size : 0;

	SNAPSHOT_FIELD(snapshot, "shm.size", size);

	struct segment *segment = object ? segment_of(object) : segment_new(size);
	if (!segment)
		return NULL;

	SNAPSHOT_FIELD(snapshot, "shm.attach_time", segment->attach_time);
	SNAPSHOT_FIELD(snapshot, "shm.detach_time", segment->detach_time);
	snapshot_file(snapshot, &segment->file);
	snapshot_later(snapshot, SNAPSHOT_CONNECT, segment_connect, segment);
	return &segment->object;
}
