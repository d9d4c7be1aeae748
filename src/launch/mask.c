#include "launch/mask.h"

#include "audit/parts.h"
#include "base/auto.h"
#include "launch/grant.h"
#include "launch/hostroot.h"
#include "launch/tree.h"
#include "oci/config.h"
#include "policy/network.h"
#include "policy/settings.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define BLANK_FILE "blank"
#define BLANK_FOLDER "blank.d"

/* A file that is not there needs no mask. */
static int add_resolved(struct strv *paths, const char *path)
{
	AUTO(free) char *resolved = realpath(path, NULL);

	return resolved ? strv_add(paths, resolved) : 0;
}

static int add_with_parts(struct strv *paths, const char *log)
{
	AUTO(free) char *resolved = realpath(log, NULL);
	char parts[PATH_MAX];

	if (!resolved)
		return 0;
	snprintf(parts, sizeof(parts), "%s" PARTS_SUFFIX, resolved);
	return strv_add(paths, resolved) ?: add_resolved(paths, parts);
}

/* A pod's log bears the id of its first container, so one that joins has the whole folder hidden.
 */
static int add_audit_log(struct strv *paths, const struct sandbox_request *request)
{
	const char *path = request->settings->audit;
	char inside[PATH_MAX];
	struct stat status;

	if (request->ref.joins || stat(path, &status) < 0 || !S_ISDIR(status.st_mode))
		return add_with_parts(paths, path);
	snprintf(inside, sizeof(inside), "%s/%s.jsonl", path, request->ref.id);
	return add_with_parts(paths, inside);
}

/* They hold other sandboxes' work, and say what each is granted when it is resumed. */
static int add_homes(struct strv *paths, const char *home)
{
	AUTO(free) char *homes = strndup(home, strrchr(home, '/') - home);

	return homes ? add_resolved(paths, homes) : -ENOMEM;
}

static int add_credentials(struct strv *paths, const struct sandbox_request *request)
{
	const struct settings *settings = request->settings;
	int result = 0;

	if (settings->audit_key)
		result = add_resolved(paths, settings->audit_key);
	for (size_t i = 0; result == 0 && i < settings->secret.count; i++) {
		struct rule_problem problem;
		struct secret secret;

		result = secret_parse(settings->secret.items[i], &secret, &problem);
		if (result == 0 &&
		    !(i < LENT_MAX - LENT_SECRETS && request->extras.lent[LENT_SECRETS + i]))
			result = add_resolved(paths, secret.path);
	}
	return result;
}

int masks_list(struct strv *paths, const struct sandbox_request *request)
{
	const struct settings *settings = request->settings;
	int result = add_credentials(paths, request);

	if (request->extras.home)
		result = result ?: add_homes(paths, request->extras.home);
	if (settings->audit && !request->extras.lent[LENT_LOG])
		result = result ?: add_audit_log(paths, request);
	for (size_t i = 0; request->extras.host_root && hostroot_private[i]; i++)
		result = result ?: strv_add(paths, hostroot_private[i]);
	return result;
}

const char *mask_path_below(const char *path, const char *folder)
{
	size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);

	if (strncmp(path, folder, length) != 0 || (path[length] != '/' && path[length] != '\0'))
		return NULL;
	return path + length;
}

static int add_as_seen(struct strv *seen, const struct strv *hidden, const char *source,
		       const char *destination)
{
	AUTO(free) char *folder = hidden->count ? realpath(source, NULL) : NULL;
	char path[2 * PATH_MAX];
	struct stat status;
	int result = 0;

	for (size_t i = 0; folder && result == 0 && i < hidden->count; i++) {
		const char *below = mask_path_below(hidden->items[i], folder);

		if (!below || stat(hidden->items[i], &status) < 0 || !S_ISREG(status.st_mode))
			continue;
		snprintf(path, sizeof(path), "%s%s", destination, below);
		result = strv_add(seen, path);
	}
	return result;
}

int masks_list_in_guest(struct strv *paths, const struct sandbox_request *request)
{
	const struct oci_config *config = request->config;
	struct strv hidden = { 0 };
	int result = add_credentials(&hidden, request)
			     ?: strv_extend(&hidden, &request->settings->masks);

	if (!request->extras.host_root)
		result = result ?: add_as_seen(paths, &hidden, config->root, "");
	for (size_t i = 0; result == 0 && i < config->mount_count; i++)
		if (strcmp(config->mounts[i].type, "bind") == 0)
			result = add_as_seen(paths, &hidden, config->mounts[i].source,
					     config->mounts[i].destination);
	strv_fini(&hidden);
	return result;
}

static int open_blank(bool folder)
{
	const char *name = folder ? BLANK_FOLDER : BLANK_FILE;
	int made = folder ? mkdir(name, 0) : mknod(name, S_IFREG, 0);

	if (made < 0 && errno != EEXIST)
		return -errno;
	return tree_clone(name, MS_RDONLY);
}

static int mask_apply(const char *target, const char *below)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS };
	char path[PATH_MAX];
	struct stat status;

	if (snprintf(path, sizeof(path), "%s%s", target, below) >= (int)sizeof(path))
		return -ENAMETOOLONG;

	AUTO(close) int covered = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof(how));

	/* What cannot be reached from here cannot be reached by the sentry. */
	if (covered < 0 || fstat(covered, &status) < 0)
		return errno == ENOENT || errno == EACCES || errno == ELOOP ? 0 : -errno;

	AUTO(close) int blank = open_blank(S_ISDIR(status.st_mode));

	if (blank < 0)
		return blank;
	if (move_mount(blank, "", covered, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) <
	    0)
		return -errno;
	return 0;
}

static int mask_apply_within(const struct grant *grant, const char *path)
{
	int result = 0;

	for (size_t i = 0; result == 0 && i < grant->sources.count; i++) {
		const char *below = mask_path_below(path, grant->sources.items[i]);

		result = below ? mask_apply(grant->target, below) : 0;
	}
	return result;
}

static int mask_homes(const struct grant *grant, const struct strv *homes, struct error *error)
{
	for (size_t i = 0; grant->hides_homes && i < homes->count; i++) {
		const char *home = homes->items[i];
		/* A home that is mounted by its own name is wanted. */
		int result =
			strv_contains(&grant->sources, home) ? 0 : mask_apply_within(grant, home);

		if (result < 0)
			return error_wrap(error, result, "cannot hide %s", home);
	}
	return 0;
}

int masks_apply(const struct grants *grants, struct error *error)
{
	for (const struct grant *grant = grants->items; grant < grants->items + grants->count;
	     grant++) {
		int result = mask_homes(grant, &grants->homes, error);

		if (result < 0)
			return result;
		for (size_t i = 0; i < grants->masked.count; i++) {
			const char *path = grants->masked.items[i];

			result = mask_apply_within(grant, path);
			if (result < 0)
				return error_wrap(error, result, "cannot hide %s", path);
		}
	}
	return 0;
}
