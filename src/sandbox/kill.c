#include "base/auto.h"
#include "base/clock.h"
#include "sandbox/control.h"
#include "sandbox/parts.h"

#include <signal.h>

/* The warden answers a SIGKILL without the sentry. */
#define KILL_PATIENCE (2 * NS_PER_SECOND)

/* It takes no lock: a container must stay within reach while one of its hooks hangs. */
int sandbox_kill(const struct sandbox_host *host, const char *id, int signo, bool all,
		 struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	int result = sandbox_state(host, id, &state, error);

	if (result < 0)
		return result;
	if (state.status == OCI_STOPPED)
		return control_not_running(error);

	struct sandbox_ref ref = sandbox_ref_of(host, &state);

	if (signo == SIGKILL)
		ref.patience = MIN(ref.patience ?: KILL_PATIENCE, KILL_PATIENCE);
	result = control_ask(&ref, CONTROL_NEW, all ? MESSAGE_SIGNAL_ALL : MESSAGE_SIGNAL, signo,
			     NULL, error);
	if (result == 0 || error->kind == ERROR_NOT_RUNNING)
		return result;
	/* A sandbox that does not answer can still be killed, through its stand-in. */
	if (signo == SIGKILL && oci_pid_signal(&state.stand_in, SIGKILL) == 0)
		return 0;
	return oci_pid_lives(&state.stand_in) ? result : control_not_running(error);
}
