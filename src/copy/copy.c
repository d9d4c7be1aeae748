#include "copy/parts.h"

#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/auto.h"
#include "base/visible.h"

long place_call(const struct copy_place *place, int number,
		const struct file_argument args[static SERVANT_ARGS])
{
	uint64_t words[SERVANT_ARGS];

	if (place->files)
		return sandbox_files_call(place->files, number, args);
	for (int i = 0; i < SERVANT_ARGS; i++)
		words[i] = args[i].number | (uintptr_t)args[i].input | (uintptr_t)args[i].output;

	long result = TEMP_FAILURE_RETRY(
		syscall(number, words[0], words[1], words[2], words[3], words[4], words[5]));
	return result < 0 ? -errno : result;
}

long place_open(const struct copy_place *place, int folder, const char *name, int flags,
		mode_t mode)
{
	return CALL(place, openat, NUMBER(folder), TEXT(name),
		    NUMBER(flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY), NUMBER(mode));
}

void place_close(const struct copy_place *place, long fd)
{
	if (fd >= 0)
		CALL(place, close, NUMBER(fd));
}

void copy_omit(struct copy *copy, const char *path, const char *reason)
{
	AUTO(buffer_fini) struct buffer line = { 0 };

	copy->omissions++;
	visible_add_text(&line, *path ? path : ".");
	buffer_add_text(&line, ": ");
	visible_add_text(&line, reason);
	if (copy->note && !line.failed)
		copy->note(copy->context, line.data);
}

int copy_fail(struct copy *copy, const char *path, long result, struct error *error)
{
	AUTO(buffer_fini) struct buffer name = { 0 };

	if (result == -ENOTCONN)
		return error_raise(
			error, ERROR_NOT_RUNNING,
			"the copy was cut off: its process in the container has ended, or does not answer");
	if (result != -ENOSPC && result != -EDQUOT && result != -ENOMEM && result != -EPIPE) {
		copy_omit(copy, path, strerror((int)-result));
		return 0;
	}
	visible_add_text(&name, path);
	return error_wrap(error, (int)result, "%s", name.data ?: "");
}

static int stat_place(const struct copy_place *place, int flags, struct stat *status)
{
	return (int)CALL(place, newfstatat, NUMBER(AT_FDCWD), TEXT(place->path), RECORD(status),
			 NUMBER(flags));
}

/* Stores the source's last name, or "" if it stands for a folder's contents. */
static int name_source(struct copy *copy, char **name, bool *is_folder, struct error *error)
{
	AUTO(free) char *path = strdup(copy->source.path ?: ".");
	struct stat status = { .st_mode = S_IFDIR };
	int result =
		copy->source.path ? stat_place(&copy->source, AT_SYMLINK_NOFOLLOW, &status) : 0;

	if (result < 0)
		return error_wrap(error, result, "%s", copy->source.path);

	const char *last = path ? basename(path) : NULL;
	*is_folder = S_ISDIR(status.st_mode);
	*name = last ? strdup(strcmp(last, ".") == 0 || strcmp(last, "..") == 0 || *last == '/'
				      ? ""
				      : last)
		     : NULL;
	return *name ? 0 : -ENOMEM;
}

/* Returns the folder to copy into, and changes `name` if the copy is to take the target's. An
 * earlier copy may have left a guest's link at the target, so on the host it is not followed. */
static int open_target(const struct copy_place *target, char **name, bool is_folder,
		       struct error *error)
{
	AUTO(free) char *above = strdup(target->path);
	AUTO(free) char *last = strdup(target->path);
	struct stat status;
	int result = stat_place(target, target->files ? 0 : AT_SYMLINK_NOFOLLOW, &status);
	bool goes_into = result == 0 && S_ISDIR(status.st_mode);

	if (!above || !last)
		return -ENOMEM;
	if (result < 0 && (result != -ENOENT || (!is_folder && above[strlen(above) - 1] == '/')))
		return error_wrap(error, result, "%s", target->path);
	if (result == 0 && S_ISLNK(status.st_mode))
		return error_raise(error, ERROR_INVALID,
				   "%s is a link, and is not followed; name what it leads to",
				   target->path);
	if (result == 0 && is_folder && !goes_into)
		return error_wrap(error, -ENOTDIR, "%s", target->path);
	if (!goes_into) {
		free(*name);
		*name = strdup(basename(last));
	}

	const char *folder = goes_into ? target->path : dirname(above);
	long fd = *name ? place_open(target, AT_FDCWD, folder, O_PATH | O_DIRECTORY, 0) : -ENOMEM;
	return fd < 0 ? error_wrap(error, (int)fd, "%s", folder) : (int)fd;
}

static int open_sink(struct copy *copy, char **name, bool is_folder, struct sink **sink,
		     struct error *error)
{
	const struct copy_place *target = &copy->target;

	if (!target->path)
		return archive_sink_open(copy, sink, error);
	/* A tar stream has no folder of its own to take the target's name. */
	if (!copy->source.path)
		CALL(target, mkdirat, NUMBER(AT_FDCWD), TEXT(target->path), NUMBER(ACCESSPERMS));

	int folder = open_target(target, name, is_folder, error);
	if (folder >= 0 && !copy->source.path && **name) {
		place_close(target, folder);
		return error_raise(error, ERROR_INVALID, "%s is no folder, and cannot be made one",
				   target->path);
	}
	return folder < 0 ? folder : tree_sink_open(copy, folder, sink, error);
}

int copy_run(struct copy *copy, struct error *error)
{
	AUTO(free) char *name = NULL;
	struct sink *sink = NULL;
	bool is_folder = false;
	int result = name_source(copy, &name, &is_folder, error)
			     ?: open_sink(copy, &name, is_folder, &sink, error);

	if (result < 0 || !sink)
		return result;
	result = copy->source.path ? tree_read(copy, name, sink, error)
				   : archive_read(copy, sink, error);
	return sink->close(sink, result, error);
}
