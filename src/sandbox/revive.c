/* After a reboot a sandbox's state is gone, and its home is not. Whoever next asks for the sandbox
 * gives it a state again, that of a stopped container, and every operation then works as usual. */
#include "base/auto.h"
#include "base/clock.h"
#include "host/home.h"
#include "launch/setup.h"
#include "sandbox/parts.h"

#include <string.h>

#define RELEASE_PATIENCE (2 * NS_PER_SECOND)
#define RELEASE_INTERVAL (5 * NS_PER_MS)

static int replace_text(char **field, const char *text)
{
	free(*field);
	*field = text ? strdup(text) : NULL;
	return text && !*field ? -ENOMEM : 0;
}

/* Without a setup that can be read, it can still be deleted. */
static int describe(struct oci_state *state, const char *home)
{
	AUTO(setup_fini) struct setup setup = { 0 };
	int result = replace_text(&state->home, home);

	state->status = OCI_CREATED;
	if (result < 0 || setup_load(&setup, home, NULL, &(struct error){ 0 }) < 0)
		return result;
	return replace_text(&state->work_folder, setup.work_folder)
		       ?: replace_text(&state->changes, setup.changes_path)
			  ?: replace_text(&state->created, setup.created);
}

/* A power cut may leave a state that is damaged, if --root is on a disk. */
static bool clear_damaged(const struct sandbox_host *host, const char *id)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	struct error ignored = { 0 };

	return oci_state_open(&state, host->root, id, true, &ignored) == -EBADMSG &&
	       oci_state_remove(&state, &ignored) == 0;
}

/* The processes of a warden that has just been ended may hold the home a moment longer. */
static int await_home(const char *home)
{
	int64_t deadline = clock_now() + RELEASE_PATIENCE;
	int held;

	while ((held = home_hold(home, true)) == -EBUSY && clock_now() < deadline)
		nanosleep(&(struct timespec){ .tv_nsec = RELEASE_INTERVAL }, NULL);
	return held;
}

/* A creator names the home in the state last of all, when the sandbox is there already. */
static void finish(const struct sandbox_host *host, const char *id, const char *home)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	struct error ignored = { 0 };

	if (oci_state_open(&state, host->root, id, true, &ignored) < 0 || !state.is_unfinished ||
	    replace_text(&state.sandbox, id) < 0 || sandbox_interrupt(host, &state, &ignored) < 0)
		return;

	AUTO(close) int held = await_home(home);
	if (held >= 0 && describe(&state, home) == 0)
		oci_state_save(&state, &ignored);
}

void sandbox_revive(const struct sandbox_host *host, const char *id)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	AUTO(free) char *home = host->data_root ? home_path(host->data_root, id) : NULL;
	struct error error = { 0 };

	if (!home || access(home, F_OK) < 0)
		return;

	int found = oci_state_open(&state, host->root, id, false, &error);
	if (found == 0 && state.is_unfinished)
		finish(host, id, home);
	if (found == 0 || (error.kind != ERROR_NOT_FOUND && found != -EBADMSG))
		return;

	AUTO(close) int held = home_hold(home, true);
	if (held < 0 || (found == -EBADMSG && !clear_damaged(host, id)))
		return;
	oci_state_fini(&state);
	if (oci_state_create(&state, host->root, id, NULL,
			     &(struct oci_config){ .process.cwd = "/" }, &error) < 0)
		return;
	if (describe(&state, home) < 0 || oci_state_save(&state, &error) < 0)
		oci_state_remove(&state, &error);
	/* Whoever has the state's lock next may want to remove the home. */
	fd_close(&held);
}

void sandbox_revive_all(const struct sandbox_host *host)
{
	struct strv ids = { 0 };

	if (host->data_root)
		home_list(host->data_root, &ids, &(struct error){ 0 });
	for (size_t i = 0; i < ids.count; i++)
		sandbox_revive(host, ids.items[i]);
	strv_fini(&ids);
}
