#include "relay/source.h"

#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/auto.h"

/* Some file systems keep whole seconds, so a further write so soon might not show in the times. */
#define SETTLING_SECONDS 2

void source_init(struct source *source, const char *path)
{
	AUTO(free) char *copy = path ? strdup(path) : NULL;
	struct stat status;

	*source = (struct source){ 0 };
	if (!copy || stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return;
	source->target = realpath(path, NULL);
	if (lstat(path, &status) == 0 && S_ISLNK(status.st_mode))
		source->folder = realpath(dirname(copy), NULL);
}

void source_fini(struct source *source)
{
	free(source->target);
	free(source->folder);
	*source = (struct source){ 0 };
}

static bool is_unchanged(const struct stat *now, const struct stat *seen)
{
	return now->st_dev == seen->st_dev && now->st_ino == seen->st_ino &&
	       now->st_size == seen->st_size && now->st_ctim.tv_sec == seen->st_ctim.tv_sec &&
	       now->st_ctim.tv_nsec == seen->st_ctim.tv_nsec;
}

static bool may_lead_to(const struct source *source, const char *place)
{
	size_t length = source->folder ? strlen(source->folder) : 0;

	return strcmp(place, source->target) == 0 ||
	       (length && strncmp(place, source->folder, length) == 0 && place[length] == '/');
}

/* The file is held by O_PATH while it is checked, so that what is opened is what was checked. */
int source_open_changed(struct source *source, const char *path, int *file, struct error *error)
{
	AUTO(close) int handle = source->target ? open(path, O_PATH | O_CLOEXEC) : -1;
	char link[sizeof("/proc/self/fd/2147483647")], place[PATH_MAX] = "";
	struct stat now;

	if (handle < 0)
		return source->target && errno != ENOENT ? -errno : 0;
	snprintf(link, sizeof(link), "/proc/self/fd/%d", handle);
	if (readlink(link, place, sizeof(place) - 1) < 0 || fstat(handle, &now) < 0)
		return -errno;
	if (is_unchanged(&now, &source->seen) || !now.st_size || !now.st_nlink)
		return 0;
	if (!S_ISREG(now.st_mode) || !may_lead_to(source, place))
		return error_set(error, -EPERM, "it no longer leads to a file in the same place");
	*file = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (*file < 0)
		return -errno;
	if (labs(time(NULL) - now.st_ctim.tv_sec) > SETTLING_SECONDS)
		source->seen = now;
	return 0;
}
