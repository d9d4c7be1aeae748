/* Writing --changes for a sandbox whose warden did not live to. */
#include "base/auto.h"
#include "base/clock.h"
#include "base/hostfile.h"
#include "host/home.h"
#include "layer/client.h"
#include "layer/target.h"
#include "oci/path.h"
#include "sandbox/parts.h"

#include <sys/stat.h>

/* The next run of the same job will have had the same file, and its layer must not be lost either.
 */
static bool has_been_replaced(const struct oci_state *state)
{
	AUTO(free) char *setup = oci_path_join(state->home, HOME_SETUP);
	struct stat started, layer;

	return setup && stat(setup, &started) == 0 && stat(state->changes, &layer) == 0 &&
	       S_ISREG(layer.st_mode) && layer.st_size > 0 &&
	       ns_from_timespec(layer.st_mtim) > ns_from_timespec(started.st_mtim);
}

static int write_late(const struct oci_state *state, struct error *error)
{
	AUTO(target_fini) struct layer_target target = LAYER_TARGET_INIT;
	struct subprocess archiver = { 0 };

	if (has_been_replaced(state))
		return error_set(error, -EEXIST,
				 "--changes %s: someone else has written it since the start",
				 state->changes);

	int result = target_claim(&target, state->changes, error) ?: target_begin(&target, error)
		?: layer_archive_start(&archiver, state->work_folder, target.file, target.words, error);
	return result
		       ?: target_finish(&target, subprocess_wait(&archiver, NO_DEADLINE),
					state->home, error);
}

int sandbox_hand_in(const struct oci_state *state, const struct error *loss, struct error *error)
{
	if (!state->changes)
		return 0;

	AUTO(free) char *marker = oci_path_join(state->home ?: state->folder, TARGET_WRITTEN);
	AUTO(free) char *lack = NULL;

	if (marker && hostfile_read(marker, sizeof(error->text), &lack, NULL) == 0)
		return *lack ? error_set(error, -EIO, "%s", lack) : 0;
	if (*loss->text && !state->work_folder)
		return error_set(error, -EIO, "%s", loss->text);
	if (!state->work_folder)
		return error_set(error, -EIO,
				 "--changes %s was not written, and the overlay was in memory",
				 state->changes);
	return write_late(state, error);
}
