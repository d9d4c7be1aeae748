/* The sentry stops the guests, so no freezer cgroup is needed.
 *
 * The state says "paused" whenever the guests may be: it is written before a pause and after a
 * resume. So whichever step fails, and wherever the caller dies, they run or can be resumed. */
#include "base/auto.h"
#include "sandbox/control.h"
#include "sandbox/parts.h"

static int lock_in_status(const struct sandbox_host *host, const char *id, enum oci_status wanted,
			  struct oci_state *state, struct error *error)
{
	int result = sandbox_lock(host, id, state, error);

	if (result < 0 || state->status == wanted)
		return result;
	return error_raise(error, ERROR_WRONG_STATUS, "container not %s: %s",
			   oci_status_name(wanted), oci_status_name(state->status));
}

static int status_save(struct oci_state *state, enum oci_status status, struct error *error)
{
	state->status = status;
	return oci_state_save(state, error);
}

/* A sandbox that is slow may pause yet. It then finds this request next. */
static void pause_withdraw(const struct sandbox_ref *ref, int connection)
{
	AUTO(message_release) struct message request = control_request(ref, MESSAGE_RESUME, 0);

	control_send(connection, &request, &(struct error){ 0 });
}

int sandbox_pause(const struct sandbox_host *host, const char *id, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	struct error problem = { 0 };
	int result = lock_in_status(host, id, OCI_RUNNING, &state, error);

	if (result < 0)
		return result;

	struct sandbox_ref ref = sandbox_ref_of(host, &state);
	AUTO(close) int connection = control_connect(&ref, error);

	result = connection < 0 ? connection : status_save(&state, OCI_PAUSED, error);
	if (result < 0)
		return result;
	result = control_ask(&ref, connection, MESSAGE_PAUSE, 0, NULL, error);
	if (result == 0)
		return 0;
	pause_withdraw(&ref, connection);
	if (status_save(&state, OCI_RUNNING, &problem) < 0)
		sandbox_warn(host, "it runs on, but is listed as paused until it is resumed: %s",
			     problem.text);
	return result;
}

int sandbox_resume(const struct sandbox_host *host, const char *id, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	int result = lock_in_status(host, id, OCI_PAUSED, &state, error);

	if (result < 0)
		return result;

	struct sandbox_ref ref = sandbox_ref_of(host, &state);

	return control_ask(&ref, CONTROL_NEW, MESSAGE_RESUME, 0, NULL, error)
		       ?: status_save(&state, OCI_RUNNING, error);
}
