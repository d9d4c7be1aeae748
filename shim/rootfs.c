#include "shim/rootfs.h"

#include <fcntl.h>
#include <libmount/libmount.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "oci/userns.h"
#include "shim/blocking.h"

#define LOWER_OPTION "lowerdir="
#define UID_MAP_OPTION "uidmap="
#define GID_MAP_OPTION "gidmap="
#define FOLDER_MODE (S_IRWXU | S_IXGRP | S_IXOTH)

/* One mount's options, sorted out. */
struct plan {
	unsigned long flags;
	struct buffer data;
	struct buffer layers_folder; /* what the data's layers are relative to; may be empty */
	struct buffer uid_map, gid_map; /* as /proc takes them */
};

static void plan_fini_auto(struct plan *plan)
{
	buffer_fini(&plan->data);
	buffer_fini(&plan->layers_folder);
	buffer_fini(&plan->uid_map);
	buffer_fini(&plan->gid_map);
}

/* The length of the folder, with its slash, that all the layers in A:B:C lie under. */
static size_t common_folder(const char *layers)
{
	size_t length = strcspn(layers, ":");

	for (const char *colon = strchr(layers, ':'); colon; colon = strchr(colon + 1, ':'))
		while (length && strncmp(colon + 1, layers, length) != 0)
			length--;
	while (length && layers[length - 1] != '/')
		length--;
	return length;
}

/* A mount's data must fit in a page, which an image of many layers overflows. So its layers are
 * named relative to the folder that they share, from which the mount is then made. */
static void add_layers(struct buffer *data, const char *layers, struct buffer *folder)
{
	size_t shared = common_folder(layers);

	buffer_add(folder, layers, shared);
	buffer_add_text(data, LOWER_OPTION);
	for (const char *layer = layers; *layer; layer += *layer == ':') {
		size_t length = strcspn(layer, ":");

		buffer_add(data, layer + shared, length - shared + (layer[length] == ':'));
		layer += length;
	}
}

static const char *value_of(const char *option, const char *name)
{
	return strncmp(option, name, strlen(name)) == 0 ? option + strlen(name) : NULL;
}

/* containerd writes ranges as CONTAINER:HOST:SIZE, with commas between. */
static void add_id_map(struct buffer *map, const char *ranges)
{
	for (; *ranges; ranges++)
		buffer_add(map, *ranges == ':' ? " " : *ranges == ',' ? "\n" : ranges, 1);
}

static void plan_option(struct plan *plan, const char *option, bool relative)
{
	const char *layers = value_of(option, LOWER_OPTION);
	AUTO(free) char *rest = NULL;

	if (value_of(option, UID_MAP_OPTION) || value_of(option, GID_MAP_OPTION))
		return;
	mnt_optstr_get_flags(option, &plan->flags, mnt_get_builtin_optmap(MNT_LINUX_MAP));
	if (mnt_split_optstr(option, NULL, NULL, &rest, 0, 0) < 0 || !rest)
		return;
	buffer_add_text(&plan->data, plan->data.size ? "," : "");
	if (layers && relative)
		add_layers(&plan->data, layers, &plan->layers_folder);
	else
		buffer_add_text(&plan->data, option);
}

static int plan_make(struct plan *plan, const Wire__Mount *request, struct error *error)
{
	size_t total = 0;

	for (size_t i = 0; i < request->n_options; i++) {
		total += strlen(request->options[i]) + 1;
		add_id_map(&plan->uid_map, value_of(request->options[i], UID_MAP_OPTION) ?: "");
		add_id_map(&plan->gid_map, value_of(request->options[i], GID_MAP_OPTION) ?: "");
	}
	for (size_t i = 0; i < request->n_options; i++)
		plan_option(plan, request->options[i], total >= PAGE_SIZE || plan->uid_map.size);
	if (plan->data.failed || plan->layers_folder.failed || plan->uid_map.failed ||
	    plan->gid_map.failed)
		return error_set(error, -EIO, "the options are too long");
	if (!plan->uid_map.size != !plan->gid_map.size)
		return error_set(error, -EIO, "uidmap and gidmap must be given together");
	return 0;
}

/* Mounts an id-mapped view of `source` at `target`. */
static int mount_mapped(const struct plan *plan, const char *source, const char *target,
			struct error *error)
{
	AUTO(close) int userns = userns_open(plan->uid_map.data, plan->gid_map.data, error);
	if (userns < 0)
		return userns;

	AUTO(close) int tree = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
	int result = tree < 0 ? -errno : userns_map_tree(userns, tree, false, error);

	if (result == 0 && move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) < 0)
		result = -errno;
	return result < 0 ? error_wrap(error, result, "%s", source) : 0;
}

static int mount_from(const char *folder, const struct plan *plan, const Wire__Mount *request,
		      const char *target)
{
	unsigned long flags = plan->flags;
	bool mounted = chdir(folder) == 0 &&
		       mount(request->source, target, request->type, flags, plan->data.data) == 0;

	/* A bind mount takes its own flags only on a second call. */
	if (mounted && flags & MS_BIND && flags & ~(MS_BIND | MS_REC))
		mounted = mount(NULL, target, NULL, flags | MS_REMOUNT, NULL) == 0;
	return mounted ? 0 : -errno;
}

/* An overlay cannot be id-mapped, so its layers are. It keeps them once it is mounted. */
static int mount_over_mapped_layers(const char *bundle, const struct plan *plan,
				    const Wire__Mount *request, const char *target,
				    struct error *error)
{
	char layers[PATH_MAX];

	snprintf(layers, sizeof(layers), "%s/layers", bundle);
	if (mkdir(layers, S_IRWXU) < 0)
		return error_errno(error, "%s", layers);

	int result = mount_mapped(plan, plan->layers_folder.data, layers, error)
			     ?: mount_from(layers, plan, request, target);

	umount2(layers, MNT_DETACH | UMOUNT_NOFOLLOW);
	rmdir(layers);
	return result;
}

static int mount_planned(const char *bundle, const struct plan *plan, const Wire__Mount *request,
			 const char *target, struct error *error)
{
	if (plan->uid_map.size && plan->layers_folder.size)
		return mount_over_mapped_layers(bundle, plan, request, target, error);

	int result = mount_from(plan->layers_folder.size ? plan->layers_folder.data : "/", plan,
				request, target);

	return result == 0 && plan->uid_map.size ? mount_mapped(plan, target, target, error)
						 : result;
}

static int mount_one(const char *bundle, const Wire__Mount *request, struct error *error)
{
	AUTO(plan_fini) struct plan plan = { .data.limit = PAGE_SIZE - 1 };
	AUTO(buffer_fini) struct buffer target = { 0 };

	buffer_printf(&target, "%s/rootfs/%s", bundle, request->target);
	if (target.failed)
		return -ENOMEM;
	(void)mkdir(target.data, FOLDER_MODE);

	int result = plan_make(&plan, request, error)
			     ?: mount_planned(bundle, &plan, request, target.data, error);
	if (result == 0)
		return 0;
	error_wrap(error, result, "mounting %s on %s", request->type, target.data);
	return -EIO;
}

struct mounts {
	const char *bundle;
	Wire__Mount *const *items;
	size_t count;
};

static int mount_all(void *argument, struct error *error)
{
	const struct mounts *mounts = argument;

	/* Mounting changes the working folder, which the other threads must not see. */
	int result = unshare(CLONE_FS) < 0 ? error_errno(error, "mounting the root") : 0;

	for (size_t i = 0; i < mounts->count && result == 0; i++)
		result = mount_one(mounts->bundle, mounts->items[i], error);
	if (result < 0)
		rootfs_unmount(mounts->bundle);
	return result;
}

int rootfs_mount(const char *bundle, Wire__Mount *const *mounts, size_t count, struct error *error)
{
	return blocking_run(mount_all, &(struct mounts){ bundle, mounts, count }, error);
}

void rootfs_unmount(const char *bundle)
{
	static const char *const points[] = { "rootfs", "layers" };
	char path[PATH_MAX];

	for (size_t i = 0; i < ARRAY_SIZE(points); i++) {
		snprintf(path, sizeof(path), "%s/%s", bundle, points[i]);
		while (umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
			continue;
	}
}
