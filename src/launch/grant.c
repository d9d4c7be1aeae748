#include "launch/grant.h"

#include "base/auto.h"
#include "host/child.h"
#include "launch/hostroot.h"
#include "launch/idmap.h"
#include "launch/mask.h"
#include "launch/store.h"
#include "launch/tree.h"
#include "oci/config.h"
#include "policy/settings.h"
#include "protocol/spec.h"
#include "store/store.h"

#include <dirent.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define SLOT_FORMAT SENTRY_GRANTS "/%u"

const char *grant_mount_type(const struct oci_mount *mount)
{
	static const struct {
		const char *source, *type;
	} replacements[] = {
		{ "/proc", "proc" },
		{ "/sys", "sysfs" },
		{ "/sys/fs/cgroup", "cgroup" },
		{ "/dev/pts", "devpts" },
		{ "/dev/mqueue", "mqueue" },
		{ "/dev", "tmpfs" },
	};

	if (strcmp(mount->type, "bind") != 0)
		return oci_mount_is_hosts(mount) ? "bind" : mount->type;
	for (size_t i = 0; i < ARRAY_SIZE(replacements); i++)
		if (strcmp(mount->source, replacements[i].source) == 0)
			return replacements[i].type;
	return mount->type;
}

static bool needs_grant(const struct oci_mount *mount)
{
	return strcmp(grant_mount_type(mount), "bind") == 0;
}

int grants_prepare(struct grants *grants, const struct sandbox_request *request, unsigned slot,
		   struct error *error)
{
	const struct oci_config *config = request->config;

	*grants = (struct grants){ .slot = slot, .request = request };
	grants->prepared = calloc(config->mount_count + 1, sizeof(*grants->prepared));
	if (!grants->prepared)
		return -ENOMEM;
	for (size_t i = 0; i < config->mount_count; i++)
		grants->prepared[i] = -1;
	for (size_t i = 0; i < config->mount_count; i++) {
		const struct oci_mount *mount = &config->mounts[i];

		if (!needs_grant(mount) || !tree_needs_privilege(mount) || !idmap_is_privileged())
			continue;

		AUTO(close) int tree = tree_open(config, mount, error);

		if (tree < 0)
			return tree;
		/* Out of the way of the sentry's channel. */
		grants->prepared[i] = fcntl(tree, F_DUPFD_CLOEXEC, SENTRY_CHANNEL_FD + 1);
		if (grants->prepared[i] < 0)
			return -errno;
	}
	if (request->extras.host_root && !config->wide_host_root)
		return hostroot_list_homes(&grants->homes);
	return 0;
}

void grants_close_prepared(struct grants *grants)
{
	for (size_t i = 0; grants->prepared && i < grants->request->config->mount_count; i++)
		fd_close(&grants->prepared[i]);
	free(TAKE(grants->prepared));
	strv_fini(&grants->homes);
}

void grants_close_others(struct grants *grants, int kept)
{
	size_t count = grants->request->config->mount_count;

	grants->prepared[count] = kept;
	child_close_others(grants->prepared, count + 1);
}

/* The tree, which shows `mount`, goes to `target` in the sentry's root. */
static int grant_add_at(struct grants *grants, int tree, const struct oci_mount *mount,
			const char *target)
{
	if (tree < 0)
		return tree;

	struct grant *items = reallocarray(grants->items, grants->count + 1, sizeof(*items));

	if (!items)
		return -ENOMEM;
	grants->items = items;

	struct grant *grant = &items[grants->count++];

	/* Whoever asks for the applications does not mean a home that lies among them. */
	*grant = (struct grant){ .tree = tree,
				 .target = strdup(target),
				 .hides_homes =
					 mount->destination &&
					 strcmp(mount->destination, HOSTROOT_APPLICATIONS) == 0 };
	return grant->target ? tree_list_sources(mount, &grant->sources) : -ENOMEM;
}

/* The same, at `below` within grant `index`. */
static int grant_add(struct grants *grants, int tree, const struct oci_mount *mount, size_t index,
		     const char *below)
{
	char target[PATH_MAX];

	snprintf(target, sizeof(target), SLOT_FORMAT "/%zu%s", grants->slot, index, below);
	return grant_add_at(grants, tree, mount, target);
}

static int open_store_folder(struct grants *grants, const char *name, unsigned long flags,
			     struct error *error)
{
	AUTO(buffer_fini) struct buffer source = { 0 };
	char target[NAME_MAX];

	buffer_printf(&source, "%s/%s", grants->request->extras.work_folder, name);
	snprintf(target, sizeof(target), SENTRY_GRANTS "/%s", name);
	if (source.failed || (mkdir(source.data, S_IRWXU) < 0 && errno != EEXIST))
		return error_errno(error, "cannot make %s", source.data ?: name);

	int result =
		grant_add_at(grants, tree_clone(source.data, flags),
			     &(struct oci_mount){ .type = "bind", .source = source.data }, target);
	return result < 0 ? error_wrap(error, result, "cannot mount %s", source.data) : 0;
}

/* What is sealed is shared with snapshots and other sandboxes, so the sentry cannot write to it. */
static int open_store(struct grants *grants, struct error *error)
{
	const struct sandbox_request *request = grants->request;

	if (request->settings->overlay != OVERLAY_DISK)
		return 0;
	return open_store_folder(grants, STORE_TOP, 0, error)
		       ?: open_store_folder(grants, STORE_SEALED, MS_RDONLY, error);
}

static int grant_add_to_root(struct grants *grants, int tree, const char *source, const char *below)
{
	struct oci_mount mount = { .type = "bind", .source = (char *)source };

	return grant_add(grants, tree, &mount, SENTRY_ROOT_GRANT, below);
}

static int open_host_folder(struct grants *grants, const char *folder, struct error *error)
{
	struct stat status;

	if (lstat(folder, &status) < 0 || !S_ISDIR(status.st_mode))
		return 0;

	int result =
		grant_add_to_root(grants, tree_clone(folder, MS_REC | MS_RDONLY), folder, folder);
	if (result < 0)
		return error_wrap(error, result, "cannot mount the host's %s", folder);
	grants->items[grants->count - 1].hides_homes = true;
	return 0;
}

static int open_host_folders(struct grants *grants, struct error *error)
{
	int result = 0;

	for (const char *const *folder = hostroot_folders; result == 0 && *folder; folder++)
		result = open_host_folder(grants, *folder, error);
	if (result == 0 && grants->request->config->wide_host_root)
		result = open_host_folder(grants, HOSTROOT_APPLICATIONS, error);
	return result;
}

static int open_root(struct grants *grants, struct error *error)
{
	const struct sandbox_request *request = grants->request;
	const struct oci_config *config = request->config;
	bool overlaid = request->settings->overlay != OVERLAY_NONE;

	if (request->extras.host_root)
		return open_host_folders(grants, error);

	int tree = tree_open_root(config, config->root_readonly, overlaid, error);

	return grant_add_to_root(grants, tree, config->root, "");
}

int grants_open(struct grants *grants, struct error *error)
{
	const struct sandbox_request *request = grants->request;
	const struct oci_config *config = request->config;

	/* Mounts made on the host still arrive, and none of ours go back. */
	if (mount(NULL, "/", NULL, MS_SLAVE | MS_REC, NULL) < 0)
		return error_errno(error, "cannot detach from the host's mounts");

	int result = masks_list(&grants->masked, request) ?: strv_extend(&grants->masked, &request->settings->masks) ?: open_root(grants, error) ?: open_store(grants, error);

	for (size_t i = 0; result == 0 && i < config->mount_count; i++) {
		const struct oci_mount *mount = &config->mounts[i];
		int tree = grants->prepared[i];

		if (needs_grant(mount))
			result = grant_add(grants,
					   tree >= 0 ? tree : tree_open(config, mount, error),
					   mount, SENTRY_MOUNT_GRANT(i), "");
	}
	return result ?: masks_add_kin(grants, error);
}

static int grant_attach(const struct grant *grant)
{
	struct stat status;

	if (fstat(grant->tree, &status) < 0)
		return -errno;

	int made = S_ISDIR(status.st_mode) ? mkdir(grant->target, S_IRWXU)
					   : mknod(grant->target, S_IFREG, 0);
	if ((made < 0 && errno != EEXIST) ||
	    move_mount(grant->tree, "", AT_FDCWD, grant->target, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		return -errno;
	return 0;
}

int grants_attach(const struct grants *grants, struct error *error)
{
	char path[NAME_MAX];

	snprintf(path, sizeof(path), SLOT_FORMAT, grants->slot);
	if (mkdir(path, S_IRWXU) < 0)
		return error_errno(error, "cannot make the sentry's %s", path);
	if (grants->request->extras.host_root) {
		snprintf(path, sizeof(path), SLOT_FORMAT "/%d", grants->slot, SENTRY_ROOT_GRANT);

		int result = hostroot_make(path);
		if (result < 0)
			return error_wrap(error, result, "cannot make the default root");
	}
	for (size_t i = 0; i < grants->count; i++) {
		int result = grant_attach(&grants->items[i]);

		if (result < 0)
			return error_wrap(error, result, "cannot mount %s",
					  grants->items[i].sources.items[0]);
	}
	return stores_attach(grants->request, grants->slot, error) ?: masks_apply(grants, error);
}

struct visit {
	int sentry;
	unsigned slot;
	const struct sandbox_request *request;
};

/* EINVAL means that the sentry has no user namespace of its own. */
static int enter_user_namespace(int sentry, struct error *error)
{
	if (setns(sentry, CLONE_NEWUSER) < 0 && errno != EINVAL)
		return error_errno(error, "cannot enter the sandbox's user namespace");
	return 0;
}

static int enter_root(int sentry, struct error *error)
{
	if (setns(sentry, CLONE_NEWNS) < 0 || setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0)
		return error_errno(error, "cannot enter the sandbox's mount namespace");
	return 0;
}

static int add_in_child(void *argument, struct error *error)
{
	const struct visit *visit = argument;
	struct grants grants;
	int result = grants_prepare(&grants, visit->request, visit->slot, error)
			     ?: enter_user_namespace(visit->sentry, error);

	if (result == 0 && unshare(CLONE_NEWNS) < 0)
		result = error_errno(error, "cannot make a mount namespace");
	result = result ?: grants_open(&grants, error);
	result = result ?: enter_root(visit->sentry, error);
	return result ?: grants_attach(&grants, error);
}

int grants_add(int sentry, const struct sandbox_request *request, unsigned slot,
	       struct error *error)
{
	return child_run(add_in_child, &(struct visit){ sentry, slot, request }, error);
}

static int remove_in_child(void *argument, struct error *error)
{
	const struct visit *visit = argument;
	char path[NAME_MAX];
	int result = enter_user_namespace(visit->sentry, error) ?: enter_root(visit->sentry, error);

	if (result < 0)
		return result;
	snprintf(path, sizeof(path), "/" SLOT_FORMAT, visit->slot);

	DIR *folder = chdir(path) == 0 ? opendir(".") : NULL;
	if (!folder)
		return errno == ENOENT ? 0 : error_errno(error, "%s", path);
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (entry->d_name[0] != '.' &&
		    umount2(entry->d_name, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
			remove(entry->d_name);
	closedir(folder);
	rmdir(path);
	return 0;
}

int grants_remove(int sentry, unsigned slot, struct error *error)
{
	return child_run(remove_in_child, &(struct visit){ sentry, slot, NULL }, error);
}
