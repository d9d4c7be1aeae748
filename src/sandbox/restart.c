/* Starting a sandbox again in its home: on the files that it has, or on those of a snapshot. */
#include "base/auto.h"
#include "host/home.h"
#include "launch/setup.h"
#include "sandbox/images.h"
#include "sandbox/loans.h"
#include "sandbox/parts.h"
#include "snapshot/image.h"

#define ROLLBACK_TRIES 4

static int check_home(const struct oci_state *state, struct error *error)
{
	if (state->home && state->work_folder)
		return 0;
	if (state->home)
		return error_raise(error, ERROR_WRONG_STATUS,
				   "%s has no settings that can be read, in %s", state->id,
				   state->home);
	return error_raise(
		error, ERROR_WRONG_STATUS,
		"%s keeps no files on disk: that takes --overlay disk, the default with oci-run --detach",
		state->id);
}

int sandbox_recall(const struct sandbox_host *host, const char *id, struct setup *setup,
		   struct settings *settings, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	size_t new_secrets = settings->secret.count;
	bool has_new_log = settings->audit;
	int result = sandbox_state(host, id, &state, error) ?: check_home(&state, error);

	result = result ?: setup_load(setup, state.home, settings, error);
	/* The data root may have been moved. If the image is nowhere, the start says so. */
	if (result == 0)
		sandbox_image_rebind(host, &setup->config, &(struct error){ 0 });
	return result ?: loans_renew(settings, new_secrets, has_new_log, id, error);
}

/* A setup is recalled with no lock. To start from one that an update has replaced since would bring
 * back what that has revoked. */
static int check_stamp(const struct oci_state *state, uint64_t recalled, struct error *error)
{
	AUTO(setup_fini) struct setup present = { 0 };
	int result = setup_load(&present, state->home, NULL, error);

	if (result < 0 || present.extras.setup_stamp == recalled)
		return result;
	return error_set(error, -ERESTART, "the settings of %s have just been changed; try again",
			 state->id);
}

int sandbox_vacate(const struct sandbox_host *host, const struct create_request *request,
		   struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	int result = sandbox_lock(host, request->id, &state, error) ?: check_home(&state, error);

	if (result < 0)
		return result;
	if (state.status != OCI_STOPPED && !request->extras.snapshot)
		return error_raise(error, ERROR_WRONG_STATUS, "%s is %s, and not stopped", state.id,
				   oci_status_name(state.status));
	result = check_stamp(&state, request->extras.setup_stamp, error)
			 ?: sandbox_interrupt(host, &state, error);
	if (result < 0)
		return result;

	AUTO(close) int held = home_hold(state.home, true);
	if (held < 0)
		return error_wrap(error, held, "%s", state.home);
	return sandbox_forget(host, &state, error) ?: fd_take(&held);
}

/* A snapshot's files are changes to its own image, and make no sense over another. */
static int check_image(const char *id, const struct setup *setup, const struct image *snapshot,
		       struct error *error)
{
	char ours[DIGEST_SIZE] = "", theirs[DIGEST_SIZE] = "";
	struct oci_config recorded = { 0 };
	int result =
		origin_unpack(&snapshot->origin, &recorded, &(struct origin_traits){ 0 }, error);

	catalog_is_root(setup->config.root, ours);
	catalog_is_root(recorded.root, theirs);
	oci_config_fini(&recorded);
	if (result < 0 || strcmp(ours, theirs) == 0)
		return result;
	return error_raise(error, ERROR_INVALID,
			   "the snapshot is of %s%s, and %s is not; start it with oci-run --from",
			   *theirs ? "the image " : "a root that is no image", theirs, id);
}

static int check_rollback(const char *id, const struct setup *setup, const struct image *snapshot,
			  struct error *error)
{
	if (!setup->extras.detached)
		return error_raise(
			error, ERROR_WRONG_STATUS,
			"%s was not started by oci-run --detach, so it cannot be replaced", id);
	if (snapshot->files < 0)
		return error_raise(
			error, ERROR_INVALID,
			"the snapshot is of a sandbox with no disk overlay; start it with oci-run --from");
	return check_image(id, setup, snapshot, error);
}

static int open_snapshot(struct image *image, const char *folder, struct setup *setup,
			 struct settings *settings, struct error *error)
{
	int result = sandbox_open_snapshot(image, folder, settings, &setup->extras, error);

	setup->extras.mortal_init = false;
	setup->extras.work_folder = NULL;
	return result;
}

static int settings_renew(struct settings *settings, const struct settings *renewed,
			  struct error *error)
{
	int result = renewed->audit ? settings_set(settings, "audit", renewed->audit, error) : 0;

	return result ?: strv_extend(&settings->secret, &renewed->secret);
}

static int roll_back(const struct sandbox_host *host, const char *id, const char *snapshot,
		     const struct settings *renewed, struct sandbox_run *run, struct error *error)
{
	AUTO(setup_fini) struct setup setup = { 0 };
	AUTO(image_fini) struct image image = IMAGE_INIT;
	struct settings settings = { 0 };
	int result = settings_renew(&settings, renewed, error) ?: sandbox_recall(host, id, &setup, &settings, error)
		?: open_snapshot(&image, snapshot, &setup, &settings, error)
		?: check_rollback(id, &setup, &image, error);
	struct create_request request = { id, &setup.config, &settings, .extras = setup.extras };

	request.extras.restarts = true;
	if (result == 0) {
		result = sandbox_create(host, &request, run, error)
				 ?: sandbox_start(host, id, error);
		if (result < 0)
			error_wrap(
				error, result,
				"%s has kept its files, for oci-run --resume; the rollback failed",
				id);
	}
	settings_fini(&settings);
	return result;
}

int sandbox_rollback(const struct sandbox_host *host, const char *id, const char *snapshot,
		     const struct settings *renewed, struct sandbox_run *run, struct error *error)
{
	int result = -ERESTART;

	for (int i = 0; result == -ERESTART && i < ROLLBACK_TRIES; i++) {
		*error = (struct error){ 0 };
		result = roll_back(host, id, snapshot, renewed, run, error);
	}
	return result;
}
