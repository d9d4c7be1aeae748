#include "review/git.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/auto.h"

enum {
	SIGN_HEAD = 1 << 0,
	SIGN_OBJECTS = 1 << 1,
	SIGN_REFS = 1 << 2,
	SIGN_COMMONDIR = 1 << 3,
};

static const char *const own_names[] = { ".git", "git~1", NULL };
static const char *const sign_names[] = { "HEAD", "objects", "refs", "commondir", NULL };
static const char *const nesting_names[] = { "modules", "worktrees", NULL };

/* `commondir` moves the first two elsewhere, and the list of a rebase may hold commands. */
static const char *const guarded_names[] = { "hooks",	  "config",	  "config.worktree",
					     "commondir", "rebase-merge", NULL };

DEFINE_AUTO(DIR *, closedir)

/* Some file systems also pass over invisible characters, final dots and spaces, or a ":stream".
 * Returns the index of the match, or -1. */
static int find_name(const char *const *names, const char *name, size_t length)
{
	char plain[NAME_MAX + 1];
	size_t size = 0;

	for (size_t i = 0; i < length && size < NAME_MAX && !strchr(":\\", name[i]); i++)
		if (isascii(name[i]))
			plain[size++] = name[i];
	while (size > 0 && strchr(". ", plain[size - 1]))
		size--;
	plain[size] = '\0';
	for (int i = 0; names[i]; i++)
		if (strcasecmp(names[i], plain) == 0)
			return i;
	return -1;
}

static bool is_among(const char *const *names, const char *name)
{
	return find_name(names, name, strlen(name)) >= 0;
}

/* git makes no such name of its own, and it may be another spelling of any. */
static bool is_unusual(const char *name)
{
	for (; *name; name++)
		if (!isascii(*name) || *name == '~')
			return true;
	return false;
}

enum git_zone git_zone_of(enum git_zone zone, const char *name, mode_t mode)
{
	if (zone == GIT_GUARDED || (zone != GIT_OUTSIDE && S_ISLNK(mode)))
		return GIT_GUARDED;
	if (is_among(own_names, name))
		return S_ISDIR(mode) ? GIT_FOLDER : GIT_GUARDED;
	if (zone == GIT_OUTSIDE || zone == GIT_DATA)
		return zone;
	if (is_among(guarded_names, name) || is_unusual(name) ||
	    (zone == GIT_NEW_FOLDER && git_sign_of(name)))
		return GIT_GUARDED;
	if (zone == GIT_NESTED || is_among(nesting_names, name))
		return GIT_NESTED;
	return zone == GIT_NEW_FOLDER ? GIT_OUTSIDE : GIT_DATA;
}

size_t git_folder_length(const char *path)
{
	for (size_t start = 0, length; path[start];
	     start += length + (path[start + length] == '/')) {
		length = strcspn(path + start, "/");
		if (find_name(own_names, path + start, length) >= 0)
			return start + length;
	}
	return 0;
}

unsigned git_sign_of(const char *name)
{
	int index = find_name(sign_names, name, strlen(name));

	return index < 0 ? 0 : 1U << index;
}

unsigned git_signs_in(int folder)
{
	unsigned signs = 0;

	for (int i = 0; sign_names[i]; i++)
		if (fstatat(folder, sign_names[i], &(struct stat){ 0 }, AT_SYMLINK_NOFOLLOW) == 0)
			signs |= 1U << i;
	return signs;
}

bool git_signs_suffice(unsigned signs)
{
	return (signs & SIGN_HEAD) &&
	       ((signs & SIGN_COMMONDIR) || ((signs & SIGN_OBJECTS) && (signs & SIGN_REFS)));
}

static int mark_target(int folder, const char *path, struct hash *marks)
{
	struct stat status;

	return fstatat(folder, path, &status, 0) < 0 ? 0 : marks_add(marks, mark_of(&status));
}

int git_mark_linked(int folder, struct hash *marks)
{
	AUTO(close) int fd = openat(folder, ".git/hooks", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO(closedir) DIR *hooks = fd < 0 ? NULL : fdopendir(fd);
	int result = mark_target(folder, ".git/config", marks);

	if (!hooks)
		return result;
	fd_take(&fd);
	result = result ?: mark_target(dirfd(hooks), ".", marks);
	for (const struct dirent *hook; result == 0 && (hook = readdir(hooks));)
		if (hook->d_name[0] != '.')
			result = mark_target(dirfd(hooks), hook->d_name, marks);
	return result;
}
