#include "shim/rootfs.h"

#include <fcntl.h>
#include <libmount/libmount.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define LOWER_OPTION "lowerdir="

/* The length of the folder, with its slash, that all the layers in A:B:C lie under. */
static size_t common_folder(const char *layers)
{
	size_t length = strcspn(layers, ":");

	for (const char *layer = layers; layer; layer = strchr(layer, ':'), layer += !!layer)
		while (length && (layers[length - 1] != '/' || strncmp(layer, layers, length) != 0))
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

static unsigned long parse_options(const Wire__Mount *request, struct buffer *data,
				   struct buffer *folder)
{
	const struct libmnt_optmap *map = mnt_get_builtin_optmap(MNT_LINUX_MAP);
	unsigned long flags = 0;
	size_t total = 0;

	for (size_t i = 0; i < request->n_options; i++)
		total += strlen(request->options[i]) + 1;

	for (size_t i = 0; i < request->n_options; i++) {
		const char *option = request->options[i];
		AUTO(free) char *rest = NULL;

		mnt_optstr_get_flags(option, &flags, map);
		if (mnt_split_optstr(option, NULL, NULL, &rest, 0, 0) < 0 || !rest)
			continue;
		buffer_add_text(data, data->size ? "," : "");
		if (total >= PAGE_SIZE && strncmp(option, LOWER_OPTION, strlen(LOWER_OPTION)) == 0)
			add_layers(data, option + strlen(LOWER_OPTION), folder);
		else
			buffer_add_text(data, option);
	}
	return flags;
}

static int mount_one(const char *bundle, const Wire__Mount *request, struct error *error)
{
	AUTO(buffer_fini) struct buffer target = { 0 };
	AUTO(buffer_fini) struct buffer data = { .limit = PAGE_SIZE - 1 };
	AUTO(buffer_fini) struct buffer folder = { 0 };
	unsigned long flags = parse_options(request, &data, &folder);

	buffer_printf(&target, "%s/rootfs/%s", bundle, request->target);
	if (target.failed || data.failed || folder.failed)
		return error_set(error, -EIO, "the root file system's mount options are too long");
	(void)mkdir(target.data, S_IRWXU | S_IXGRP | S_IXOTH);

	bool mounted = chdir(folder.size ? folder.data : "/") == 0 &&
		       mount(request->source, target.data, request->type, flags, data.data) == 0;
	/* A bind mount takes its own flags only on a second call. */
	if (mounted && flags & MS_BIND && flags & ~(MS_BIND | MS_REC))
		mounted = mount(NULL, target.data, NULL, flags | MS_REMOUNT, NULL) == 0;
	if (mounted && chdir("/") == 0)
		return 0;
	error_errno(error, "mounting %s on %s", request->type, target.data);
	return -EIO;
}

int rootfs_mount(const char *bundle, Wire__Mount *const *mounts, size_t count, struct error *error)
{
	for (size_t i = 0; i < count; i++) {
		int result = mount_one(bundle, mounts[i], error);
		if (result < 0) {
			rootfs_unmount(bundle);
			return result;
		}
	}
	return 0;
}

void rootfs_unmount(const char *bundle)
{
	AUTO(buffer_fini) struct buffer target = { 0 };

	buffer_printf(&target, "%s/rootfs", bundle);
	while (!target.failed && umount2(target.data, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
		continue;
}
