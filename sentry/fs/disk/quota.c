/* --disk. Data counts by the blocks that it has, and names by record_cost(). */
#include <sys/statfs.h>

#include "fs/disk/node.h"
#include "kernel/audit.h"
#include "kernel/task.h"

/* For statfs(), which asks how many more files there may be. */
#define BYTES_PER_FILE 512

uint64_t disk_room(void)
{
	return disk.limit - MIN(disk.used, disk.limit);
}

int disk_full(void)
{
	audit_task_limit(task_current(), "disk", disk.limit);
	return -ENOSPC;
}

int disk_host_failed(int result)
{
	if (result == -ENOSPC || result == -EDQUOT)
		audit_task_limit(task_current(), "data-root", disk.used);
	return result;
}

void disk_set_usage(struct disk_inode *inode, uint64_t usage)
{
	disk.used -= MIN(disk.used, inode->usage);
	disk.used += usage;
	inode->usage = usage;
	inode->inode.attr.sectors = usage / VFS_SECTOR_SIZE;
}

int disk_statfs(UNUSED struct dentry *dentry, struct statfs *result)
{
	struct statfs host;

	if (fstatfs(disk.blobs, &host) < 0)
		return -errno;

	uint64_t room = MIN(disk_room(), host.f_bavail * host.f_bsize);
	result->f_blocks = disk.limit / VFS_BLOCK_SIZE;
	result->f_bfree = result->f_bavail = room / VFS_BLOCK_SIZE;
	result->f_files = disk.limit / BYTES_PER_FILE;
	result->f_ffree = room / BYTES_PER_FILE;
	return 0;
}
