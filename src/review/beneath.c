#include "review/beneath.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/syscall.h>

#include "base/auto.h"
#include "review/parts.h"

DEFINE_AUTO(DIR *, closedir)

int beneath_open(int root, const char *path, int flags)
{
	struct open_how how = {
		.flags = flags | O_CLOEXEC | O_NOFOLLOW |
			 (flags & O_PATH ? 0 : O_NONBLOCK | O_NOCTTY),
		.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
	};
	int fd = (int)syscall(SYS_openat2, root, *path ? path : ".", &how, sizeof(how));

	return fd < 0 ? -errno : fd;
}

int beneath_open_parent(int root, const char *path)
{
	AUTO(free) char *parent = strndup(path, path_last_name(path) - path);

	return parent ? beneath_open(root, parent, O_PATH | O_DIRECTORY) : -ENOMEM;
}

int beneath_stat(int root, const char *path, struct stat *status)
{
	AUTO(close) int fd = beneath_open(root, path, O_PATH);

	*status = (struct stat){ 0 };
	if (fd < 0)
		return fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP ? 0 : fd;
	return fstat(fd, status) < 0 ? -errno : 0;
}

int beneath_read_link(int root, const char *path, char target[PATH_MAX])
{
	AUTO(close) int fd = beneath_open(root, path, O_PATH);
	ssize_t length = fd < 0 ? -1 : readlinkat(fd, "", target, PATH_MAX - 1);

	if (length < 0)
		return fd < 0 ? fd : -errno;
	target[length] = '\0';
	return 0;
}

static int list_one(int root, const char *path, struct strv *paths)
{
	AUTO(buffer_fini) struct buffer child = { 0 };
	AUTO(close) int fd = beneath_open(root, path, O_RDONLY | O_DIRECTORY);

	if (fd < 0)
		return fd == -ENOTDIR || fd == -ELOOP ? 0 : fd;

	AUTO(closedir) DIR *folder = fdopendir(fd);
	if (!folder)
		return -errno;
	fd_take(&fd);
	for (;;) {
		errno = 0;

		const struct dirent *found = readdir(folder);
		if (!found)
			return -errno;
		if (strcmp(found->d_name, ".") == 0 || strcmp(found->d_name, "..") == 0)
			continue;
		buffer_clear(&child);
		buffer_printf(&child, "%s%s%s", path, *path ? "/" : "", found->d_name);
		if (child.failed || strv_add(paths, child.data) < 0)
			return -ENOMEM;
	}
}

int beneath_list(int root, const char *path, struct strv *paths)
{
	size_t next = paths->count;
	int result = list_one(root, path, paths);

	for (; result == 0 && next < paths->count; next++)
		result = list_one(root, paths->items[next], paths);
	return result;
}
