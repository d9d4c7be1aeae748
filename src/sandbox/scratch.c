#include "sandbox/scratch.h"

#include "base/auto.h"
#include "base/hostfile.h"
#include "host/home.h"
#include "launch/grant.h"
#include "launch/origin.h"
#include "launch/tree.h"
#include "policy/settings.h"
#include "snapshot/image.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* A restore may be given any --disk, so the lack of one is not the snapshot's fault. */
#define DISK_UNLIMITED (UINT64_C(1) << 50)

/* Returns its path, to be freed, or NULL. */
static char *make_subfolder(const struct scratch *scratch, const char *name)
{
	char *path;

	if (asprintf(&path, "%s/%s", scratch->folder, name) < 0)
		return NULL;
	mkdir(path, S_IRWXU);
	return path;
}

static int create(struct scratch *scratch, const struct sandbox_host *host,
		  struct create_request request, const struct origin_traits *traits,
		  struct error *error)
{
	struct settings settings = { .disk = DISK_UNLIMITED };

	scratch->data_root = home_default_root(scratch->folder);
	if (!scratch->data_root)
		return -ENOMEM;
	scratch->host = *host;
	scratch->host.root = scratch->folder;
	scratch->host.data_root = scratch->data_root;
	request.id = SCRATCH_ID;
	request.settings = &settings;
	request.io.foreground = true;
	request.extras.host_root = !request.config->root;
	request.extras.is_scratch = true;
	return origin_repeat(traits, &settings, &request.extras, error)
		       ?: sandbox_create(&scratch->host, &request, &scratch->run, error);
}

int scratch_try_restore(const struct sandbox_host *host, const struct image *image,
			const char *folder, struct error *error)
{
	AUTO(scratch_fini) struct scratch scratch = { 0 };
	struct oci_config config = { 0 };
	struct create_request request = { .config = &config, .extras.snapshot = image };
	struct origin_traits traits;

	/* The caller has the container's lock, so one that is there is from a killed checkpoint. */
	snprintf(scratch.folder, sizeof(scratch.folder), "%s/trial", folder);
	hostfile_remove_tree(scratch.folder);
	if (mkdir(scratch.folder, S_IRWXU) < 0)
		return error_errno(error, "%s", scratch.folder);

	int result = origin_unpack(&image->origin, &config, &traits, error);

	for (size_t i = 0; result == 0 && i < config.mount_count; i++)
		result = tree_allow_second_mount(&config.mounts[i], &scratch.other_folders);
	result = result ?: create(&scratch, host, request, &traits, error);
	oci_config_fini(&config);
	return result;
}

static int replace_source(const struct scratch *scratch, char **source, bool is_believed)
{
	if (is_believed && *source && access(*source, F_OK) == 0)
		return 0;
	free(*source);
	*source = make_subfolder(scratch, "empty");
	return *source ? 0 : -ENOMEM;
}

/* A mount of the host's overlayfs names its folders in its options, and holds none of the changes.
 */
static int replace_mount(const struct scratch *scratch, struct oci_mount *mount, bool is_believed)
{
	if (strcmp(mount->type, "bind") != 0) {
		free(TAKE(mount->data));
		free(mount->type);
		mount->type = strdup("bind");
		is_believed = false;
	}
	return mount->type ? replace_source(scratch, &mount->source, is_believed) : -ENOMEM;
}

static int replace_sources(const struct scratch *scratch, struct oci_config *config,
			   bool are_believed)
{
	int result = config->root ? replace_source(scratch, &config->root, are_believed) : 0;

	config->wide_host_root &= are_believed;
	for (size_t i = 0; result == 0 && i < config->mount_count; i++)
		if (strcmp(grant_mount_type(&config->mounts[i]), "bind") == 0)
			result = replace_mount(scratch, &config->mounts[i], are_believed);
	return result;
}

int scratch_load_files(struct scratch *scratch, const struct sandbox_host *host,
		       const struct image *image, struct error *error)
{
	struct oci_config config = { 0 };
	struct create_request request = {
		.config = &config,
		.extras = { .snapshot = image, .files_only = true, .no_program = true },
	};
	struct origin_traits traits;
	char folder[] = P_tmpdir "/picket-XXXXXX";

	if (!mkdtemp(folder))
		return error_errno(error, "cannot make a folder in " P_tmpdir);
	memcpy(scratch->folder, folder, sizeof(folder));

	int result = origin_unpack(&image->origin, &config, &traits, error)
			     ?: replace_sources(scratch, &config, image_is_own(image));

	config.process.terminal = false;
	result = result ?: create(scratch, host, request, &traits, error);
	oci_config_fini(&config);
	return result;
}

void scratch_fini(struct scratch *scratch)
{
	if (scratch->run.stand_in.pid)
		sandbox_delete(&scratch->host, SCRATCH_ID, DELETE_FORCE, &(struct error){ 0 });
	subprocess_end(&scratch->run.stand_in);
	subprocess_end(&scratch->run.warden);
	free(scratch->data_root);
	for (size_t i = 0; i < scratch->other_folders.count; i++)
		hostfile_remove_tree(scratch->other_folders.items[i]);
	strv_fini(&scratch->other_folders);
	if (scratch->folder[0])
		hostfile_remove_tree(scratch->folder);
}
