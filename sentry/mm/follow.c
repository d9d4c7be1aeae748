#include "mm/follow.h"

#include "kernel/barrier.h"
#include "kernel/container.h"
#include "kernel/signal.h"
#include "vfs/file.h"
#include "vfs/mount.h"
#include "vfs/open.h"

#include <fcntl.h>
#include <sys/mman.h>

uint64_t mm_copies_made;

int mm_lend_lower(struct inode *inode, struct file *lower, struct file_mapping *mapping)
{
	mapping->of_lower = mapping->shared;
	inode->lower_is_mapped |= mapping->shared;
	return lower->ops->mmap ? lower->ops->mmap(lower, mapping) : -ENODEV;
}

static bool is_outdated(const struct mm_file *file)
{
	return file && file->of_lower && !file->inode->lower_is_mapped;
}

static bool has_outdated(const struct mm *mm)
{
	hash_for_each(struct mm_file, file, &mm->files, link)
		if (is_outdated(file))
			return true;
	return false;
}

/* Returns whether there were any. One that sleeps in the direct lane would wake unseen. */
static bool interrupt_mappers(struct process *process, const struct inode *inode)
{
	const struct task *any = process_any_task(process);
	bool found = false;

	if (!any || !any->mm || !mm_has_inode(any->mm, inode))
		return false;
	list_for_each(struct task, task, &process->tasks, sibling) {
		if (task->in_guest)
			thread_interrupt(task->thread);
		found |= task->in_guest;
	}
	return found;
}

void mm_announce_copy(struct inode *inode)
{
	bool any_running = false;

	if (!inode->lower_is_mapped)
		return;
	inode->lower_is_mapped = false;
	mm_copies_made++;
	list_for_each(struct container, container, &containers, link)
		list_for_each(struct process, process, &container->processes, container_link)
			any_running |= interrupt_mappers(process, inode);
	if (any_running && task_current())
		barrier_impose(task_current(), NULL);
}

/* The regions of one file. */
struct outdated {
	const struct mm_file *file; /* only compared, once the list is made */
	struct path path;
	struct buffer regions;
};

static void outdated_fini_auto(struct outdated *outdated)
{
	path_put(&outdated->path);
	buffer_fini(&outdated->regions);
}

static int collect(const struct mm_region *region, void *context)
{
	struct outdated *outdated = context;

	if (!region->shared || !is_outdated(region->file))
		return 0;
	if (!outdated->file) {
		outdated->file = region->file;
		outdated->path = (struct path){ mount_get(region->file->mount),
						dentry_get(region->file->dentry) };
	}
	if (region->file == outdated->file)
		buffer_add(&outdated->regions, region, sizeof(*region));
	return outdated->regions.failed ? -ENOMEM : 0;
}

/* Returns how many regions it has replaced. */
static long follow_one_file(struct task *task)
{
	AUTO(outdated_fini) struct outdated outdated = { 0 };
	AUTO(file_put) struct file *file = NULL;
	long result = mm_for_each_region(task, collect, &outdated);
	const struct mm_region *regions = (const struct mm_region *)outdated.regions.data;
	size_t count = outdated.regions.size / sizeof(*regions);

	if (result == 0 && count > 0)
		result = path_open_plain(NULL, &outdated.path, O_RDONLY, &file);
	for (size_t i = 0; result >= 0 && i < count; i++)
		result = mm_map(task, regions[i].start, regions[i].end - regions[i].start,
				regions[i].prot, MAP_SHARED | MAP_FIXED, file,
				(int64_t)regions[i].offset);
	return result < 0 ? result : (long)count;
}

void mm_follow_copies(struct task *task)
{
	MUTEX_GUARD(&task->mm->changing);
	struct mm *mm = task->mm;
	uint64_t copies = mm_copies_made;
	long result = mm_is_behind(mm) && has_outdated(mm);

	/* A host call's result passes through guest memory, so success may be a lie. */
	for (size_t files_left = mm->files.count; result > 0 && files_left > 0; files_left--)
		result = follow_one_file(task);
	if (task->killed)
		return;
	mm->copies_followed = copies;
	if (result < 0)
		signal_force(task, &(siginfo_t){ .si_signo = SIGBUS, .si_code = BUS_ADRERR });
}
