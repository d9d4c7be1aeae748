#include "sandbox/scratch.h"

#include "base/auto.h"
#include "launch/grant.h"
#include "launch/origin.h"
#include "policy/settings.h"
#include "snapshot/image.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* A restore may be given any --disk, so the lack of one is not the snapshot's fault. */
#define DISK_UNLIMITED (UINT64_C(1) << 50)
#define WALK_DESCRIPTORS 8

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
			UNUSED struct FTW *walk)
{
	return remove(path);
}

static void remove_folder(const char *path)
{
	nftw(path, remove_entry, WALK_DESCRIPTORS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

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
	AUTO(free) char *work_folder = make_subfolder(scratch, "work");
	struct settings settings = { .disk = DISK_UNLIMITED };

	if (!work_folder)
		return -ENOMEM;
	scratch->host = *host;
	scratch->host.root = scratch->folder;
	origin_repeat(traits, &settings, &request.extras);
	request.id = SCRATCH_ID;
	request.settings = &settings;
	request.io.foreground = true;
	request.extras.host_root = !request.config->root;
	request.extras.work_folder = settings.overlay == OVERLAY_DISK ? work_folder : NULL;
	return sandbox_create(&scratch->host, &request, &scratch->run, error);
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
	remove_folder(scratch.folder);
	if (mkdir(scratch.folder, S_IRWXU) < 0)
		return error_errno(error, "%s", scratch.folder);

	int result = origin_unpack(&image->origin, &config, &traits, error)
			     ?: create(&scratch, host, request, &traits, error);

	oci_config_fini(&config);
	return result;
}

static int replace_source(const struct scratch *scratch, char **source, bool is_believed)
{
	if (!*source || (is_believed && access(*source, F_OK) == 0))
		return 0;
	free(*source);
	*source = make_subfolder(scratch, "empty");
	return *source ? 0 : -ENOMEM;
}

static int replace_sources(const struct scratch *scratch, struct oci_config *config,
			   bool are_believed)
{
	int result = replace_source(scratch, &config->root, are_believed);

	for (size_t i = 0; result == 0 && i < config->mount_count; i++) {
		struct oci_mount *mount = &config->mounts[i];

		if (strcmp(grant_mount_type(mount), "bind") == 0)
			result = replace_source(scratch, &mount->source, are_believed);
	}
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
		sandbox_delete(&scratch->host, SCRATCH_ID, true, &(struct error){ 0 });
	subprocess_end(&scratch->run.stand_in);
	subprocess_end(&scratch->run.warden);
	if (scratch->folder[0])
		remove_folder(scratch->folder);
}
