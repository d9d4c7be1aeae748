/* For glibc before 2.36, which lacks the newer mount calls. configure adds this folder only then.
 */
#pragma once

#include_next <sys/mount.h>

#include <fcntl.h>
#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline int fsopen(const char *type, unsigned flags)
{
	return (int)syscall(SYS_fsopen, type, flags);
}

static inline int fspick(int at, const char *path, unsigned flags)
{
	return (int)syscall(SYS_fspick, at, path, flags);
}

static inline int fsconfig(int context, unsigned command, const char *key, const void *value,
			   int more)
{
	return (int)syscall(SYS_fsconfig, context, command, key, value, more);
}

static inline int fsmount(int context, unsigned flags, unsigned attributes)
{
	return (int)syscall(SYS_fsmount, context, flags, attributes);
}

static inline int open_tree(int at, const char *path, unsigned flags)
{
	return (int)syscall(SYS_open_tree, at, path, flags);
}

static inline int move_mount(int from_at, const char *from, int to_at, const char *to,
			     unsigned flags)
{
	return (int)syscall(SYS_move_mount, from_at, from, to_at, to, flags);
}

static inline int mount_setattr(int at, const char *path, unsigned flags,
				struct mount_attr *attributes, size_t size)
{
	return (int)syscall(SYS_mount_setattr, at, path, flags, attributes, size);
}
