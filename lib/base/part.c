#include "base/part.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static bool try_place(char path[PATH_MAX], const char *base, const char *folder, const char *name)
{
	return snprintf(path, PATH_MAX, "%s%s/%s", base, folder, name) < PATH_MAX &&
	       access(path, X_OK) == 0;
}

int part_path(const char *name, char path[PATH_MAX], struct error *error)
{
	static const char *const beside_self[] = { "", "/../libexec/picket", "/../../bin" };
	char self[PATH_MAX] = "";

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) > 0 && strrchr(self, '/')) {
		*strrchr(self, '/') = '\0';
		for (size_t i = 0; i < ARRAY_SIZE(beside_self); i++)
			if (try_place(path, self, beside_self[i], name))
				return 0;
	}
	if (try_place(path, PKGLIBEXECDIR, "", name) || try_place(path, BINDIR, "", name))
		return 0;
	return error_set(error, -ENOENT, "%s is neither beside this program nor in %s: reinstall",
			 name, PKGLIBEXECDIR);
}
