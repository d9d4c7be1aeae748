#include "mm/orphan.h"

#include "base/timer.h"
#include "kernel/container.h"
#include "mm/source.h"
#include "vfs/inode.h"

#define FIRST_INTERVAL NS_PER_MS
#define LAST_INTERVAL NS_PER_SECOND
/* Looking takes at most one part in so many of the sentry's time. */
#define REST_FACTOR 100

static size_t orphan_count;
static int64_t interval;
static struct timer next_look;

/* `only` is NULL for any. */
static bool has_orphan(const struct mm *mm, const struct inode *only)
{
	hash_for_each(struct mm_file, file, &mm->files, link)
		if (file->inode && file->inode->orphaned && (!only || file->inode == only))
			return true;
	return false;
}

/* A frozen container may be in the middle of a checkpoint, which borrows the files. */
static void release(const struct inode *only)
{
	list_for_each(struct container, container, &containers, link) {
		list_for_each(struct process, process, &container->processes, container_link) {
			struct task *task = process_any_task(process);

			if (!container->freeze_count && task && task->mm &&
			    has_orphan(task->mm, only))
				mm_prune_orphans(task);
		}
	}
}

bool orphans_exist(void)
{
	return orphan_count > 0;
}

void orphans_release(void)
{
	if (orphan_count)
		release(NULL);
}

static void look_again(struct timer *timer)
{
	int64_t began = clock_now();

	orphans_release();
	interval = MIN(2 * interval, LAST_INTERVAL);
	if (orphan_count)
		timer_arm(timer, began + MAX(interval, (clock_now() - began) * REST_FACTOR),
			  look_again);
}

/* A process that closes the file first is often just about to unmap it. */
void orphan_note(struct inode *inode)
{
	if (!inode->mappers)
		return;
	orphan_count += !inode->orphaned;
	inode->orphaned = true;
	release(inode);
	if (!inode->orphaned)
		return;
	interval = FIRST_INTERVAL;
	timer_arm(&next_look, clock_now() + interval, look_again);
}

void orphan_forget(struct inode *inode)
{
	orphan_count -= inode->orphaned;
	inode->orphaned = false;
}
