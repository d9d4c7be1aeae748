/* No answer can be kept, since the direct lane changes mappings unseen. What is kept is the open
 * file through which to ask. */
#include "mm/shared_word.h"

#include "mm/mm.h"
#include "platform/maps_query.h"
#include "platform/platform.h"

#include <fcntl.h>
#include <sys/sysmacros.h>

enum {
	OPEN_MAX = 16
};

static int maps_of(struct task *task)
{
	static struct {
		uint64_t serial; /* of an address space, or 0 */
		int fd;
	} open[OPEN_MAX];
	static size_t next;

	for (size_t i = 0; i < OPEN_MAX; i++)
		if (open[i].serial == task->mm->serial)
			return open[i].fd;

	int fd = platform_open_proc(thread_host_tid(task->thread), "maps", O_RDONLY);
	if (fd < 0)
		return fd;
	next = (next + 1) % OPEN_MAX;
	if (open[next].serial)
		close(open[next].fd);
	open[next].serial = task->mm->serial;
	return open[next].fd = fd;
}

/* Reading the whole file is many times slower, and is for a host that has no query. */
bool shared_word_at(struct task *task, uint64_t address, struct shared_word *word)
{
	struct maps_query query = { .size = sizeof(query), .address = address };
	struct mm_region region;

	if (task->thread && ioctl(maps_of(task), MAPS_QUERY_REQUEST, &query) == 0) {
		*word = (struct shared_word){ makedev(query.device_major, query.device_minor),
					      query.inode, query.offset + (address - query.start) };
		return query.flags & MAPS_QUERY_SHARED;
	}
	if (mm_find_region(task, address, &region) < 0)
		return false;
	*word = (struct shared_word){ region.host_device, region.host_inode,
				      region.offset + (address - region.start) };
	return region.shared;
}
