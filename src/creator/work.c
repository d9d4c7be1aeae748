#include "creator/work.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/auto.h"
#include "host/home.h"
#include "images/catalog.h"
#include "images/pin.h"
#include "launch/bases.h"
#include "launch/setup.h"
#include "layer/client.h"
#include "layer/target.h"
#include "oci/path.h"
#include "policy/network.h"
#include "sandbox/parts.h"
#include "snapshot/files.h"

/* Replaces *text by one in which what begins at `path` is absolute. */
static int anchor(char **text, const char *path)
{
	AUTO(free) char *here = path[0] == '/' ? NULL : getcwd(NULL, 0);

	if (path[0] == '/')
		return 0;
	if (!here)
		return -errno;
	return asprintf(text, "%.*s%s/%s", (int)(path - *text), *text, here, path) < 0 ? -ENOMEM
										       : 0;
}

static int anchor_paths(struct creation *creation)
{
	char **changes = (char **)&creation->create.extras.changes_path;
	struct strv *secrets = &creation->settings.secret;
	int result = *changes ? anchor(changes, *changes) : 0;

	if (result == 0 && creation->settings.audit)
		result = anchor(&creation->settings.audit, creation->settings.audit);
	for (size_t i = 0; result == 0 && i < secrets->count; i++) {
		const char *file = strchr(secrets->items[i], '=') + 1;

		result = secret_variable(file) ? 0 : anchor(&secrets->items[i], file);
	}
	return result;
}

/* The sentry must be able to write its store, and one sentry has one store. */
static const char *obstacle_to_disk(const struct creation *creation, bool joins)
{
	const struct oci_config *config = &creation->config;

	if (joins)
		return "a container that joins a pod";
	if (config->uid_map.count || config->namespaces[OCI_NS_USER].path)
		return "a container with a user namespace";
	return creation->host.data_root ? NULL : "a caller with no data root";
}

int work_settle(struct creation *creation, bool joins, struct error *error)
{
	const struct create_request *request = &creation->create;
	enum overlay_kind *overlay = &creation->settings.overlay;
	const char *obstacle = obstacle_to_disk(creation, joins);
	bool keeps_work = !request->io.foreground || request->extras.changes_path;

	if (*overlay == OVERLAY_AUTO)
		*overlay = keeps_work && !obstacle && !request->extras.snapshot ? OVERLAY_DISK
										: OVERLAY_MEMORY;
	if (*overlay == OVERLAY_DISK && obstacle)
		return error_raise(error, ERROR_INVALID, "--overlay disk is not for %s; use memory",
				   obstacle);
	/* All sandboxes share an image. */
	if (*overlay == OVERLAY_NONE && catalog_is_root(creation->config.root, NULL))
		creation->config.root_readonly = true;

	int result = anchor_paths(creation);
	return result < 0 ? error_wrap(error, result, "the current folder") : 0;
}

/* Gives the store what it starts with, and picket-layer what it needs beside the store. */
static int store_prepare(const struct creation *creation, struct error *error)
{
	const struct sandbox_extras *extras = &creation->create.extras;
	const struct image *snapshot = extras->snapshot;
	AUTO(close) int work = open(extras->work_folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (work < 0)
		return error_errno(error, "%s", extras->work_folder);

	int status = bases_save(&creation->config, work, LAYER_BASES, error);
	if (status < 0 || !snapshot || snapshot->files < 0)
		return status;
	return files_restore(snapshot->files, snapshot->file_count, work, !extras->is_transient,
			     error);
}

static int image_pin(const struct creation *creation, const char *holder, struct error *error)
{
	const char *root = creation->config.root;

	if (creation->create.extras.is_scratch || !catalog_is_root(root, NULL))
		return 0;
	return pin_place(root, PIN_SANDBOX, holder, error);
}

int work_prepare(const struct oci_state *state, struct creation *creation, int *held,
		 struct error *error)
{
	struct sandbox_extras *extras = &creation->create.extras;

	if (creation->settings.overlay != OVERLAY_DISK)
		return image_pin(creation, state->folder, error);

	char *home = home_path(creation->host.data_root, state->id);
	int result = !home ? -ENOMEM : extras->restarts ? 0 : home_make(home, error);
	if (result < 0)
		return result;
	extras->home = home;

	*held = home_hold(home, false);
	if (*held < 0)
		return error_wrap(error, *held, "%s", home);
	if (!extras->work_folder)
		result = home_add_work_folder(home, (char **)&extras->work_folder, error);
	return result ?: image_pin(creation, home, error) ?: store_prepare(creation, error);
}

static int copy_text(char **field, const char *text)
{
	*field = text ? strdup(text) : NULL;
	return text && !*field ? -ENOMEM : 0;
}

int work_commit(struct oci_state *state, const struct sandbox_request *request, struct error *error)
{
	const struct sandbox_extras *extras = &request->extras;

	if (extras->home && !extras->is_scratch) {
		AUTO(free) char *marker = oci_path_join(extras->home, TARGET_WRITTEN);

		if (!marker || (unlink(marker) < 0 && errno != ENOENT))
			return error_errno(error, "%s", extras->home);

		int result = setup_save(extras->home, request, state->created, error);
		if (result < 0)
			return result;
		home_keep_only(extras->home, extras->work_folder);
	}
	return copy_text(&state->home, extras->home) ?: copy_text(&state->work_folder, extras->work_folder)
		?: copy_text(&state->changes, extras->changes_path);
}

void work_abandon(struct oci_state *state, const struct creation *creation)
{
	const struct sandbox_extras *extras = &creation->create.extras;

	free(TAKE(state->changes));
	free(TAKE(state->home));
	if (!extras->restarts)
		copy_text(&state->home, extras->home);
}
