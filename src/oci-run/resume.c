#include "oci-run/resume.h"

#include "base/auto.h"
#include "images/catalog.h"
#include "launch/grant.h"
#include "picket/report.h"

#include <string.h>

static int open_for_files(struct image *image, const char *path, struct error *error)
{
	struct error damage = { 0 };
	int result = image_salvage(image, path, &damage, error);

	if (result == 0 && damage.text[0])
		report(REPORT_WARNING, "snapshot %s: %s; %s", path, damage.text,
		       image->part_count ? "going on without its memory"
					 : "going on without its tmpfs mounts");
	return result;
}

int resume_load(const struct arguments *arguments, struct image *image, struct oci_config *config,
		struct origin_traits *traits, struct error *error)
{
	if (arguments->command[0] && !arguments->files_only)
		return error_set(
			error, -EINVAL,
			"--from resumes what was running, and takes no command: "
			"add --name N --detach, then use `picket exec N`; or add --files-only");

	int result = arguments->files_only ? open_for_files(image, arguments->snapshot, error)
					   : image_open(image, arguments->snapshot, error);

	return result ?: origin_unpack(&image->origin, config, traits, error);
}

/* Swaps in the given mount for `mount`, if there is one, and drops the recorded one. */
static bool replace_mount(struct oci_config *config, struct oci_mount *mount, size_t recorded)
{
	for (size_t i = recorded; i < config->mount_count; i++) {
		struct oci_mount *given = &config->mounts[i];

		if (strcmp(given->destination, mount->destination) != 0)
			continue;
		free(mount->destination);
		free(mount->type);
		free(mount->source);
		free(mount->data);
		*mount = *given;
		memmove(given, given + 1, (--config->mount_count - i) * sizeof(*given));
		return true;
	}
	return false;
}

int resume_settle(const struct arguments *arguments, const struct image *image,
		  struct oci_config *config, size_t recorded, struct error *error)
{
	const struct oci_mount *unnamed = NULL;
	bool root_unnamed =
		config->root && !arguments->rootfs && !catalog_is_root(config->root, NULL);

	for (size_t i = 0; i < recorded; i++) {
		struct oci_mount *mount = &config->mounts[i];

		if (!replace_mount(config, mount, recorded) &&
		    strcmp(grant_mount_type(mount), "bind") == 0)
			unnamed = unnamed ?: mount;
	}
	config->wide_host_root = config->wide_host_root && image_is_own(image);
	if ((!root_unnamed && !unnamed) || image_is_own(image))
		return 0;
	if (root_unnamed)
		return error_set(
			error, -EPERM,
			"the snapshot was made elsewhere, with the root %s: give one with --rootfs",
			config->root);
	return error_set(
		error, -EPERM,
		"the snapshot was made elsewhere, with a mount of %s: give --mount HOST:%s",
		unnamed->source, unnamed->destination);
}
