#include "oci-run/mount.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

#include "base/auto.h"
#include "base/spelling.h"

#define MOUNT_EXAMPLE "as in ./src:/work:overlay"

static int refuse_mode(const char *mode, struct error *error)
{
	struct spelling guess = { .typed = mode };

	spelling_consider_all(&guess, "ro|rw|overlay|read-only|read-write", '|');
	if (strchr(guess.nearest, '-'))
		memcpy(guess.nearest, strstr(guess.nearest, "only") ? "ro" : "rw", sizeof("ro"));
	return error_set(error, -EINVAL, "\"%s\" is not ro, rw or overlay%s", mode,
			 spelling_hint(&guess));
}

/* Looks for a near name in the same folder. */
static int refuse_host(const char *host, int cause, struct error *error)
{
	const char *name = basename(host);
	AUTO(free) char *folder = strndup(host, name - host);
	struct spelling guess = { .typed = name, .prefix = folder };
	bool worth_a_look = cause == ENOENT && folder && strlen(folder) < SPELLING_PREFIX_MAX;
	DIR *entries = worth_a_look ? opendir(*folder ? folder : ".") : NULL;

	for (const struct dirent *entry; entries && (entry = readdir(entries));)
		if (strcmp(entry->d_name, name) != 0)
			spelling_consider(&guess, entry->d_name);
	if (entries)
		closedir(entries);
	return error_set(error, -cause, "%s: %s%s", host, strerror(cause), spelling_hint(&guess));
}

static bool is_below_root(const char *guest)
{
	int depth = 0;

	for (const char *step = guest; *(step += strspn(step, "/")); step = strchrnul(step, '/')) {
		size_t length = strcspn(step, "/");

		if (length > strlen("..") || strspn(step, ".") < length)
			depth++;
		else if (length == strlen("..") && depth > 0)
			depth--;
	}
	return depth > 0;
}

static int check_paths(const char *host, const char *guest, struct error *error)
{
	if (!guest && host[0] == '/' && is_below_root(host))
		return error_set(error, -EINVAL, "expected HOST:GUEST; did you mean %s:%s?", host,
				 host);
	if (!guest || !*host)
		return error_set(error, -EINVAL,
				 "expected HOST:GUEST[:ro|rw|overlay], " MOUNT_EXAMPLE);
	if (!is_below_root(guest))
		return error_set(error, -EINVAL,
				 "GUEST must be an absolute path below /, " MOUNT_EXAMPLE);
	if (guest[0] == '/')
		return 0;

	/* With HOST:rw, it is GUEST that was left out. */
	if (spelling_index("ro|rw|overlay", '|', guest, strlen(guest)) >= 0)
		return error_set(error, -EINVAL, "GUEST is missing; did you mean %s:/work:%s?",
				 host, guest);
	return error_set(error, -EINVAL, "GUEST must be an absolute path; did you mean /%s?",
			 guest);
}

static int add_mount(struct oci_config *config, char *mode, struct error *error)
{
	const char *host = strsep(&mode, ":");
	const char *guest = strsep(&mode, ":");
	bool writable = mode && strcmp(mode, "rw") == 0;
	bool overlay = mode && strcmp(mode, "overlay") == 0;
	int result = check_paths(host, guest, error);

	if (result < 0)
		return result;
	if (mode && !writable && !overlay && strcmp(mode, "ro") != 0)
		return refuse_mode(mode, error);

	AUTO(free) char *source = realpath(host, NULL);

	if (!source)
		return refuse_host(host, errno, error);

	result = oci_config_add_mount(config, guest, "bind", source,
				      writable || overlay ? "rbind" : "rbind,ro", error);
	if (result == 0)
		config->mounts[config->mount_count - 1].overlay = overlay;
	return result;
}

int mount_apply(const char *text, struct oci_config *config, struct error *error)
{
	AUTO(free) char *copy = strdup(text);
	int result = copy ? add_mount(config, copy, error) : -ENOMEM;

	return result < 0 ? error_wrap(error, result, "--mount %s", text) : 0;
}
