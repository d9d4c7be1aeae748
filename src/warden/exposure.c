#include "warden/exposure.h"

#include "base/auto.h"
#include "policy/network.h"
#include "protocol/spec.h"
#include "warden/sentry.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

/* Guests may have made links there. */
static bool leads_to(int root, const char *grant, const char *below, const struct stat *file)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };
	char path[2 * PATH_MAX];
	struct stat found;

	snprintf(path, sizeof(path), "%s%s", grant, below);

	AUTO(close) int fd = (int)syscall(SYS_openat2, root, path, &how, sizeof(how));
	return fd >= 0 && fstat(fd, &found) == 0 && found.st_dev == file->st_dev &&
	       found.st_ino == file->st_ino;
}

/* The grant may be of any folder above the file, or of the file itself. */
static bool grant_holds(int root, const char *grant, const char *path, const struct stat *file)
{
	for (const char *below = path; *below; below = strchrnul(below + 1, '/'))
		if (leads_to(root, grant, below, file))
			return true;
	return leads_to(root, grant, "", file);
}

/* Looks in the sentry's own root, where the masks are. Returns 1, 0 or a negative errno. */
static int is_granted(const char *path, const struct stat *file)
{
	AUTO(close) int root = sentry_open_root();
	char pattern[NAME_MAX];
	glob_t grants = { 0 };

	if (root < 0)
		return root;

	int prefix = snprintf(pattern, sizeof(pattern), "/proc/self/fd/%d/", root);
	snprintf(pattern + prefix, sizeof(pattern) - prefix, SENTRY_GRANTS "/*/*");

	int result = glob(pattern, GLOB_NOSORT, NULL, &grants) == 0 ? 0 : -EACCES;
	for (size_t i = 0; result == 0 && i < grants.gl_pathc; i++)
		result = grant_holds(root, grants.gl_pathv[i] + prefix, path, file);
	globfree(&grants);
	return result;
}

int exposure_check(const char *text, struct error *error)
{
	struct rule_problem problem;
	struct secret secret;
	struct stat file;

	if (secret_parse(text, &secret, &problem) < 0)
		return error_raise(error, ERROR_INVALID, "secret: %s", problem.text);

	AUTO(free) char *path = realpath(secret.path, NULL);

	/* Another user, such as root, may have read it for a sandbox that cannot. */
	if (!path || stat(path, &file) < 0)
		return 0;

	int result = is_granted(path, &file);
	if (result < 0)
		return error_wrap(error, result,
				  "secret %s: cannot tell whether guests can read %s", secret.name,
				  path);
	if (result)
		return error_raise(
			error, ERROR_INVALID,
			"secret %s: %s lies in one of the sandbox's mounts, where guests can read it; keep it elsewhere",
			secret.name, path);
	return 0;
}
