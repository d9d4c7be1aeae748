/* Mappings of the disk overlay's files.
 *
 * A write through a mapping fills a hole without any call, and the host has no quota to stop it. So
 * the files that are mapped for writing and have holes are watched, often if they could pass
 * --disk. Whoever maps one that does gets SIGBUS, as on a full file system. */
#include <fcntl.h>
#include <sys/mman.h>

#include "base/timer.h"
#include "fs/disk/node.h"
#include "kernel/container.h"
#include "kernel/signal.h"
#include "mm/follow.h"
#include "mm/mm.h"
#include "vfs/file.h"

#define CLOSE_WATCH (20 * NS_PER_MS)
#define LOOSE_WATCH NS_PER_SECOND

static struct list sparse = LIST_INIT(sparse);
static struct timer watch;

static uint64_t holes_of(const struct disk_inode *inode)
{
	uint64_t size = inode->inode.attr.size;

	return size - MIN(size, inode->usage);
}

static int find_writable(const struct mm_region *region, void *inode)
{
	return region->file && region->file->inode == inode && region->shared &&
	       (region->prot & PROT_WRITE);
}

static void stop_writers(struct disk_inode *inode)
{
	disk_full();
	list_for_each(struct container, container, &containers, link)
		list_for_each(struct process, process, &container->processes, container_link) {
			struct task *task = process_any_task(process);

			if (task && task->mm && mm_has_inode(task->mm, &inode->inode) &&
			    mm_for_each_region(task, find_writable, &inode->inode) > 0)
				signal_force(task, &(siginfo_t){ .si_signo = SIGBUS,
								 .si_code = BUS_ADRERR });
		}
}

static void look(struct timer *timer)
{
	uint64_t holes = 0;

	list_for_each_safe(struct disk_inode, inode, &sparse, sparse_link) {
		uint64_t before = inode->usage;

		disk_data_settle(inode);
		if (inode->usage > before && disk.used > disk.limit)
			stop_writers(inode);
		if (holes_of(inode) == 0)
			list_remove(&inode->sparse_link);
		holes += MIN(holes_of(inode), disk.limit + 1);
	}
	if (holes > 0)
		timer_arm(timer, clock_now() + (holes > disk_room() ? CLOSE_WATCH : LOOSE_WATCH),
			  look);
}

void disk_mapping_changed(struct disk_inode *inode)
{
	if (list_is_linked(&inode->sparse_link))
		list_remove(&inode->sparse_link);
	if (!inode->mapped_to_write || holes_of(inode) == 0)
		return;
	list_append(&sparse, &inode->sparse_link);
	if (!watch.armed || watch.deadline > clock_now() + CLOSE_WATCH)
		timer_arm(&watch, clock_now() + CLOSE_WATCH, look);
}

void disk_unmapped(struct inode *generic)
{
	struct disk_inode *inode = disk_inode_of(generic);

	if (!inode->mapped_to_write || inode->opens > 0 || generic->mappers > 0)
		return;
	disk_data_settle(inode);
	inode->mapped_to_write = false;
	disk_mapping_changed(inode);
}

static int map_to_write(struct file *file)
{
	struct disk_inode *inode = disk_inode_of(file->inode);
	int fd = disk_data_to_write(file->dentry, INT64_MAX);

	if (fd >= 0) {
		inode->mapped_to_write = true;
		disk_mapping_changed(inode);
	}
	return fd;
}

/* A shared mapping must see later writes, so it is of the blob that would take them. And a pack
 * that holds other files too is never lent to a guest. */
static int map_to_read(struct disk_inode *inode, bool shared)
{
	int64_t start;

	if (!shared && !inode->spare && (inode->state.flags & STORED_WHOLE) &&
	    inode->state.data.pack)
		return disk_data_fd(inode, &start);

	int fd = disk_data_unpack(inode, INT64_MAX);
	if (fd < 0 || inode->read_only_fd >= 0)
		return fd < 0 ? fd : inode->read_only_fd;
	fd = blob_open(inode->state.data.blob ?: inode->spare, O_RDONLY);
	return fd < 0 ? fd : (inode->read_only_fd = fd);
}

int disk_file_mmap(struct file *file, struct file_mapping *mapping)
{
	struct disk_inode *inode = disk_inode_of(file->inode);
	bool expects_writes = mapping->shared && file->inode->writers > 0;

	if (!inode->id && !expects_writes)
		return mm_lend_lower(file->inode, inode->lower_file, mapping);

	MUTEX_GUARD(&file->inode->data_lock);
	int result = inode->id ? 0 : disk_copy_up(file->dentry, INT64_MAX);
	if (result < 0)
		return result;
	mapping->host_fd =
		mapping->may_write ? map_to_write(file) : map_to_read(inode, mapping->shared);
	return MIN(mapping->host_fd, 0);
}
