/* From a call's arguments to the file that they name. */
#pragma once

#include <limits.h>

#include "kernel/task.h"
#include "vfs/path.h"

/* Returns 0, -EFAULT or -ENAMETOOLONG. */
int name_from_guest(struct task *task, uaddr_t address, char name[PATH_MAX]);

/* Honours AT_SYMLINK_NOFOLLOW and AT_EMPTY_PATH, and passes over other flags. */
unsigned lookup_flags_of(unsigned at_flags);

/* `flags` are LOOKUP_*. */
int path_from_guest(struct task *task, int dirfd, uaddr_t address, unsigned flags,
		    struct path *found);

/* The path of an open file. An O_PATH one gives -EBADF. */
int path_from_fd(struct task *task, int fd, struct path *found);
