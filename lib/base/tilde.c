#include "base/tilde.h"

#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>

#include "base/auto.h"

int tilde_expand(const char *path, char **expanded, struct error *error)
{
	size_t length = path[0] == '~' ? strcspn(path, "/") : 0;
	AUTO(free) char *user = strndup(path, length);
	glob_t home = { 0 };
	char *whole;

	if (!user)
		return -ENOMEM;
	if (length && glob(user, GLOB_TILDE_CHECK | GLOB_NOESCAPE, NULL, &home) != 0)
		return error_set(error, -ENOENT, "%s: no such home folder", user);

	int size = asprintf(&whole, "%s%s", length ? home.gl_pathv[0] : "", path + length);

	globfree(&home);
	if (size < 0)
		return -ENOMEM;
	*expanded = whole;
	return 0;
}
