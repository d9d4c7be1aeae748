#include "base/auto.h"
#include "sandbox/control.h"
#include "sandbox/hooks.h"
#include "sandbox/parts.h"

static int check_created(const struct oci_state *state, struct error *error)
{
	if (state->status == OCI_STOPPED)
		return error_raise(error, ERROR_WRONG_STATUS,
				   "cannot start a container that has stopped");
	if (state->status == OCI_RUNNING)
		return error_raise(error, ERROR_WRONG_STATUS,
				   "cannot start an already running container");
	if (state->status != OCI_CREATED)
		return error_raise(error, ERROR_WRONG_STATUS,
				   "cannot start a container in the %s state",
				   oci_status_name(state->status));
	return 0;
}

int sandbox_start(const struct sandbox_host *host, const char *id, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	int result = sandbox_lock(host, id, &state, error) ?: check_created(&state, error);

	if (result < 0)
		return result;

	struct sandbox_ref ref = sandbox_ref_of(host, &state);

	result = hooks_run(host, &state, OCI_HOOK_START_CONTAINER, error)
			 ?: control_ask(&ref, CONTROL_NEW, MESSAGE_START, 0, NULL, error);
	/* An earlier caller may have died between starting it and saying so. */
	if (result == 0 || result == -EALREADY) {
		state.status = OCI_RUNNING;
		result = oci_state_save(&state, error);
	}
	oci_state_unlock(&state);
	result = result ?: hooks_run(host, &state, OCI_HOOK_POSTSTART, error);
	if (result < 0)
		sandbox_stop(host, &state, &(struct error){ 0 });
	return result;
}
