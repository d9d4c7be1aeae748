/* The calls that open files, and the ones that move a task's root and working directory. */
#include "syscall/handlers.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/mman.h>

#include "fs/tmpfs/memfd.h"
#include "fs/tmpfs/tmpfs.h"
#include "kernel/uaccess.h"
#include "syscall/path_argument.h"
#include "vfs/context.h"
#include "vfs/fdtable.h"
#include "vfs/file.h"
#include "vfs/open.h"

#define O_KNOWN                                                                               \
	(O_ACCMODE | O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC | O_APPEND | O_NONBLOCK | O_SYNC | \
	 O_ASYNC | O_DIRECT | FILE_O_LARGEFILE | O_DIRECTORY | O_NOFOLLOW | O_NOATIME |       \
	 O_CLOEXEC | O_PATH | O_TMPFILE)

#define RESOLVE_KNOWN                                                                      \
	(RESOLVE_NO_XDEV | RESOLVE_NO_MAGICLINKS | RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH | \
	 RESOLVE_IN_ROOT | RESOLVE_CACHED)

static long open_and_install(struct task *task, int dirfd, uaddr_t path,
			     const struct open_request *request)
{
	AUTO(file_put) struct file *file = NULL;
	char name[PATH_MAX];

	int result = name_from_guest(task, path, name);
	if (result == 0)
		result = fd_check_room(task);
	if (result == 0)
		result = path_open_at(task, dirfd, name, request, &file);
	return result < 0 ? result : fd_install(task, file, request->flags & O_CLOEXEC);
}

long sys_openat(struct task *task, int dirfd, uaddr_t path, unsigned flags, mode_t mode)
{
	/* O_ASYNC does nothing until F_SETFL sets it. */
	struct open_request request = { flags & O_KNOWN & ~O_ASYNC, mode, 0 };

	return open_and_install(task, dirfd, path, &request);
}

long sys_open(struct task *task, uaddr_t path, unsigned flags, mode_t mode)
{
	return sys_openat(task, AT_FDCWD, path, flags, mode);
}

long sys_creat(struct task *task, uaddr_t path, mode_t mode)
{
	return sys_openat(task, AT_FDCWD, path, O_CREAT | O_WRONLY | O_TRUNC, mode);
}

static int how_from_guest(struct task *task, struct open_how *how, uaddr_t address, size_t size)
{
	char bytes[PAGE_SIZE];

	if (size < sizeof(*how) || size > sizeof(bytes))
		return size < sizeof(*how) ? -EINVAL : -E2BIG;

	int result = copy_from_guest(task, bytes, address, size);
	if (result < 0)
		return result;
	for (size_t i = sizeof(*how); i < size; i++) {
		if (bytes[i])
			return -E2BIG;
	}
	memcpy(how, bytes, sizeof(*how));
	return 0;
}

static int check_how(const struct open_how *how)
{
	bool creates = (how->flags & O_CREAT) || (how->flags & O_TMPFILE) == O_TMPFILE;

	if ((how->flags & ~(uint64_t)O_KNOWN) || (how->resolve & ~(uint64_t)RESOLVE_KNOWN) ||
	    (how->mode & ~(uint64_t)(creates ? ALLPERMS : 0)) ||
	    ((how->flags & O_PATH) && (how->flags & ~(uint64_t)O_PATH_FLAGS)) ||
	    ((how->resolve & RESOLVE_BENEATH) && (how->resolve & RESOLVE_IN_ROOT)))
		return -EINVAL;
	return (how->resolve & RESOLVE_CACHED) && (creates || (how->flags & O_TRUNC)) ? -EAGAIN : 0;
}

static unsigned lookup_of_resolve(uint64_t resolve)
{
	return (resolve & RESOLVE_NO_XDEV ? LOOKUP_NO_XDEV : 0) |
	       (resolve & RESOLVE_NO_MAGICLINKS ? LOOKUP_NO_JUMPS : 0) |
	       (resolve & RESOLVE_NO_SYMLINKS ? LOOKUP_NO_SYMLINKS : 0) |
	       (resolve & RESOLVE_BENEATH ? LOOKUP_BENEATH : 0) |
	       (resolve & RESOLVE_IN_ROOT ? LOOKUP_IN_ROOT : 0);
}

long sys_openat2(struct task *task, int dirfd, uaddr_t path, uaddr_t how, size_t size)
{
	struct open_how given;

	int result = how_from_guest(task, &given, how, size);
	if (result == 0)
		result = check_how(&given);
	if (result < 0)
		return result;

	struct open_request request = { given.flags & ~O_ASYNC, given.mode,
					lookup_of_resolve(given.resolve) };
	return open_and_install(task, dirfd, path, &request);
}

long sys_memfd_create(struct task *task, uaddr_t name, unsigned flags)
{
	AUTO(file_put) struct file *file = NULL;
	char text[MEMFD_NAME_SIZE];

	long result = copy_string_from_guest(task, text, name, sizeof(text));
	if (result < 0)
		return result == -ENAMETOOLONG ? -EINVAL : result;
	result = memfd_new(task, text, flags, &file);
	return result < 0 ? result : fd_install(task, file, flags & MFD_CLOEXEC);
}

long sys_getcwd(struct task *task, uaddr_t buf, size_t size)
{
	static const char unreachable[] = "(unreachable)";
	const struct fs_context *fs = task->fs;
	char text[PATH_MAX];

	if (dentry_is_removed(fs->cwd.dentry))
		return -ENOENT;

	char *name = stpcpy(text, path_is_under(&fs->cwd, &fs->root) ? "" : unreachable);
	int result = path_format_name(&fs->cwd, &fs->root, name, sizeof(text) - (name - text));
	if (result < 0)
		return result;

	size_t total = name - text + result + 1;
	result = total > size ? -ERANGE : copy_to_guest(task, buf, text, total);
	return result < 0 ? result : (long)total;
}

long sys_chdir(struct task *task, uaddr_t path)
{
	AUTO(path_put) struct path found = { 0 };

	int result = path_from_guest(task, AT_FDCWD, path, LOOKUP_FOLLOW, &found);
	return result < 0 ? result : fs_change_directory(task, &found);
}

long sys_fchdir(struct task *task, int fd)
{
	AUTO(path_put) struct path found = { 0 };

	int result = fd < 0 ? -EBADF : path_lookup(task, fd, "", LOOKUP_EMPTY, &found);
	return result < 0 ? result : fs_change_directory(task, &found);
}

long sys_chroot(struct task *task, uaddr_t path)
{
	AUTO(path_put) struct path found = { 0 };

	int result = path_from_guest(task, AT_FDCWD, path, LOOKUP_FOLLOW, &found);
	return result < 0 ? result : fs_change_root(task, &found);
}

long sys_umask(struct task *task, mode_t mask)
{
	mode_t old = task->fs->umask;

	task->fs->umask = mask & ACCESSPERMS;
	return old;
}
