#include "syscall/path_argument.h"

#include <fcntl.h>

#include "kernel/uaccess.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"

int name_from_guest(struct task *task, uaddr_t address, char name[PATH_MAX])
{
	long length = copy_string_from_guest(task, name, address, PATH_MAX);

	return (int)MIN(length, 0);
}

unsigned lookup_flags_of(unsigned at_flags)
{
	return (at_flags & AT_SYMLINK_NOFOLLOW ? 0 : LOOKUP_FOLLOW) |
	       (at_flags & AT_EMPTY_PATH ? LOOKUP_EMPTY : 0);
}

int path_from_guest(struct task *task, int dirfd, uaddr_t address, unsigned flags,
		    struct path *found)
{
	char name[PATH_MAX];

	int result = name_from_guest(task, address, name);
	return result < 0 ? result : path_lookup(task, dirfd, name, flags, found);
}

int path_from_fd(struct task *task, int fd, struct path *found)
{
	AUTO(file_put) struct file *file = fdtable_get(task->fds, fd);

	return file ? path_of_file(file, found) : -EBADF;
}
