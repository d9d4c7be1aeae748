#include "base/hostfile.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/auto.h"
#include "base/io.h"

#define WALK_DESCRIPTORS 8

int hostfile_read_fd(int fd, size_t limit, char **text, size_t *size)
{
	AUTO(buffer_fini) struct buffer contents = { .limit = limit };
	int status = io_read_all(fd, &contents);

	if (status < 0)
		return status;
	if (size)
		*size = contents.size;
	*text = contents.size ? TAKE(contents.data) : strdup("");
	return *text ? 0 : -ENOMEM;
}

int hostfile_read(const char *path, size_t limit, char **text, size_t *size)
{
	AUTO(close) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);

	return fd < 0 ? -errno : hostfile_read_fd(fd, limit, text, size);
}

/* ext4 takes a rename over a file as a plea to write it out, which costs a millisecond. */
static int draft_publish(const char *draft, const char *path)
{
	struct stat old;

	if (lstat(path, &old) == 0 && S_ISREG(old.st_mode) &&
	    renameat2(AT_FDCWD, draft, AT_FDCWD, path, RENAME_EXCHANGE) == 0)
		return unlink(draft) < 0 ? -errno : 0;
	return rename(draft, path) < 0 ? -errno : 0;
}

static int replace(const char *path, const char *text, mode_t mode, bool for_good)
{
	AUTO(free) char *draft = NULL;

	if (asprintf(&draft, "%s.XXXXXX", path) < 0)
		return -ENOMEM;

	AUTO(close) int fd = mkostemp(draft, O_CLOEXEC);

	if (fd < 0)
		return -errno;

	int status = io_write_all(fd, text, strlen(text));

	if (status == 0 && (fchmod(fd, mode) < 0 || (for_good && fsync(fd) < 0)))
		status = -errno;
	status = status ?: draft_publish(draft, path);
	if (status < 0)
		unlink(draft);
	return status;
}

int hostfile_replace(const char *path, const char *text, mode_t mode)
{
	return replace(path, text, mode, false);
}

int hostfile_sync_parent(const char *path)
{
	AUTO(free) char *copy = strdup(path);
	AUTO(close) int fd = copy ? open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;

	return fd < 0 || fsync(fd) < 0 ? -errno : 0;
}

int hostfile_replace_for_good(const char *path, const char *text, mode_t mode)
{
	return replace(path, text, mode, true) ?: hostfile_sync_parent(path);
}

static int entry_remove(const char *path, const struct stat *status UNUSED, int type UNUSED,
			struct FTW *place UNUSED)
{
	return remove(path) < 0 && errno != ENOENT ? -1 : 0;
}

int hostfile_remove_tree(const char *path)
{
	int result = nftw(path, entry_remove, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);

	return result < 0 && errno != ENOENT ? -errno : 0;
}

bool hostfile_is_host_root(void)
{
	struct stat run;

	return geteuid() == 0 && stat("/run", &run) == 0 && run.st_uid == 0;
}

int hostfile_make_folders(const char *path, mode_t mode)
{
	if (mkdir(path, mode) == 0 || errno == EEXIST)
		return 0;
	if (errno != ENOENT || !*path)
		return -errno;

	AUTO(free) char *partial = strdup(path);

	if (!partial)
		return -ENOMEM;
	for (char *slash = strchr(partial + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		if (mkdir(partial, mode) < 0 && errno != EEXIST)
			return -errno;
		*slash = '/';
	}
	return mkdir(path, mode) == 0 || errno == EEXIST ? 0 : -errno;
}
