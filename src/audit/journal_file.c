/* Choosing and opening a log's file. No log is ever overwritten or shared. */
#include "audit/journal.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static bool names_folder(const char *path)
{
	struct stat status;

	if (*path && path[strlen(path) - 1] == '/') {
		/* If this fails, so will opening the log, with the cause. */
		(void)mkdir(path, S_IRWXU);
		return true;
	}
	return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* `status` describes what was opened. A pipe or a device is taken as it is. */
static int open_locked(const char *name, struct stat *status, struct error *error)
{
	AUTO(close)
	int fd =
		open(name, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, S_IRUSR | S_IWUSR);
	if (fd < 0 || fstat(fd, status) < 0)
		return error_errno(error, "%s", name);

	/* The lock also tells `audit show --follow` that more may come. */
	struct flock lock = { .l_type = F_WRLCK };
	if (S_ISREG(status->st_mode) && fcntl(fd, F_OFD_SETLK, &lock) < 0 && errno == EAGAIN)
		return error_set(
			error, -EBUSY,
			"%s: another sandbox is writing to it; name a folder to give each a log",
			name);
	return fd_take(&fd);
}

static int set_aside(const char *name, struct error *error)
{
	AUTO(free) char *real = realpath(name, NULL);
	AUTO(buffer_fini) struct buffer kept = { 0 };
	struct stat status;
	unsigned number = 0;

	if (!real)
		return error_errno(error, "%s", name);
	do {
		buffer_clear(&kept);
		buffer_printf(&kept, "%s.%u", real, ++number);
		if (kept.failed)
			return error_wrap(error, -ENOMEM, "%s", name);
	} while (lstat(kept.data, &status) == 0);

	if (rename(real, kept.data) < 0)
		return error_errno(error, "%s: keeping the earlier log as %s", name, kept.data);
	return 0;
}

int journal_create_file(const char *path, const char *container, struct error *error)
{
	AUTO(buffer_fini) struct buffer name = { 0 };
	struct stat status = { 0 };

	buffer_add_text(&name, path);
	if (names_folder(path))
		buffer_printf(&name, "%s%s.jsonl", path[name.size - 1] == '/' ? "" : "/",
			      container);
	if (name.failed)
		return error_wrap(error, -ENOMEM, "%s", path);

	AUTO(close) int fd = open_locked(name.data, &status, error);
	if (fd < 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
		return fd_take(&fd);

	int result = set_aside(name.data, error);
	return result < 0 ? result : open_locked(name.data, &status, error);
}
