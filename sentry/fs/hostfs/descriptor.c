#include "fs/hostfs/descriptor.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>

#include "kernel/audit.h"
#include "kernel/task.h"
#include "vfs/dentry.h"

#define SPARE_MAX 1024

int host_store_fd = -1;

static size_t held;
static size_t comfortable = 512; /* beyond this, unused names give theirs up */
static size_t most = 768;

void host_descriptors_init(unsigned long limit)
{
	comfortable = limit / 2;
	most = limit - limit / 4;
}

size_t host_descriptors_spare(void)
{
	return MIN(comfortable / 4, SPARE_MAX);
}

static int make_room(void)
{
	while (held >= comfortable && dentry_evict_one())
		continue;
	if (held < most)
		return 0;
	audit_task_limit(task_current(), "descriptors", most);
	return -ENFILE;
}

int host_adopt(int fd)
{
	if (fd < 0)
		return errno == EMFILE ? -ENFILE : -errno;
	held++;
	return fd;
}

int host_open(int directory, const char *name, int flags, mode_t mode)
{
	int result = make_room();
	return result < 0 ? result : host_adopt(openat(directory, name, flags | O_CLOEXEC, mode));
}

int host_reopen(int fd, int flags)
{
	char name[HOST_FD_NAME_SIZE];

	return host_open(AT_FDCWD, host_fd_name(fd, name), flags, 0);
}

int host_memfd(const char *name, unsigned flags)
{
	int result = make_room();
	return result < 0 ? result : host_adopt(memfd_create(name, flags | MFD_CLOEXEC));
}

int host_disown(int *fd)
{
	held--;
	return fd_take(fd);
}

void host_close(int *fd)
{
	if (*fd >= 0)
		held--;
	fd_close(fd);
}

const char *host_fd_name(int fd, char name[HOST_FD_NAME_SIZE])
{
	snprintf(name, HOST_FD_NAME_SIZE, "/proc/self/fd/%d", fd);
	return name;
}
