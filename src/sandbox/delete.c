/* The end of a container. Its state is written before each thing that the state names is made, so
 * this cleans up after a crash at any point. */
#include "base/auto.h"
#include "base/clock.h"
#include "host/home.h"
#include "oci/cgroup_pod.h"
#include "sandbox/control.h"
#include "sandbox/hooks.h"
#include "sandbox/parts.h"

#include <signal.h>

#define EXIT_PATIENCE_MS 10000
#define LAST_WORDS_PATIENCE_MS 500
#define FORCE_PATIENCE (5 * NS_PER_SECOND)

static int process_end(const struct oci_pid *process, struct error *error)
{
	if (oci_pid_signal(process, SIGKILL) == 0 && !oci_pid_wait(process, EXIT_PATIENCE_MS))
		return error_set(error, -EBUSY, "process %d does not exit", process->pid);
	return 0;
}

int sandbox_end_stand_in(const struct oci_pid *stand_in, struct error *error)
{
	/* It may have a notice to print, before it exits by itself. */
	oci_pid_wait(stand_in, LAST_WORDS_PATIENCE_MS);
	return process_end(stand_in, error);
}

/* The sentry dies with the warden. */
static int sandbox_clear(const struct oci_state *state, struct error *error)
{
	int result = process_end(&state->warden, error);

	if (result == 0 && cgroup_exists(&state->sentry_cgroup))
		result = cgroup_destroy(&state->sentry_cgroup, error);
	return result;
}

static int stop(const struct sandbox_host *host, const struct oci_state *state, int purpose,
		struct error *loss, struct error *error)
{
	struct sandbox_ref ref = sandbox_ref_of(host, state);

	/* The warden says each second that it is at work, so the caller's limit could cut it off.
	 */
	ref.patience = 0;

	/* It answers only if it goes on for other containers, or if it has lost --changes or the
	 * end of the audit log. */
	int answer = control_ask(&ref, CONTROL_NEW, MESSAGE_DESTROY, purpose, NULL, loss);

	if (answer != -EIO)
		*loss = (struct error){ 0 };
	return (answer == 0 ? 0 : sandbox_clear(state, error))
		       ?: sandbox_end_stand_in(&state->stand_in, error);
}

static int stop_and_warn(const struct sandbox_host *host, const struct oci_state *state,
			 int purpose, struct error *error)
{
	struct error loss = { 0 };
	int result = stop(host, state, purpose, &loss, error);

	if (*loss.text)
		sandbox_warn(host, "%s", loss.text);
	return result;
}

int sandbox_stop(const struct sandbox_host *host, const struct oci_state *state,
		 struct error *error)
{
	return stop_and_warn(host, state, 0, error);
}

int sandbox_interrupt(const struct sandbox_host *host, const struct oci_state *state,
		      struct error *error)
{
	return stop_and_warn(host, state, DESTROY_TO_RESTART, error);
}

int sandbox_forget(const struct sandbox_host *host, struct oci_state *state, struct error *error)
{
	struct error hook_error = { 0 };
	int result = cgroup_destroy(&state->cgroup, error) ?: oci_state_remove(state, error);

	if (result < 0)
		return result;
	state->status = OCI_STOPPED;
	if (hooks_run(host, state, OCI_HOOK_POSTSTOP, &hook_error) < 0)
		sandbox_warn(host, "%s", hook_error.text);
	return 0;
}

/* Work in memory is gone whether the container stays or not, so there its loss is only reported. */
static int remove_with(const struct sandbox_host *host, struct oci_state *state, unsigned flags,
		       struct error *error)
{
	struct error said = { 0 }, loss = { 0 };
	bool warden_lived = oci_pid_lives(&state->warden);
	int result = stop(host, state, 0, &said, error);

	if (result < 0)
		return result;

	int handed_in = sandbox_hand_in(state, &said, &loss);
	if (handed_in == 0 && *said.text)
		sandbox_warn(host, "%s", said.text);
	if (handed_in < 0 && (flags & DELETE_DISCARD)) {
		sandbox_warn(host, "%s", loss.text);
		handed_in = 0;
	}
	if (handed_in < 0 && state->home)
		return error_set(
			error, handed_in,
			"%s; %s is kept, for `picket diff`, until `picket delete --discard`",
			loss.text, state->id);
	/* Its own warden may live on, for the rest of a pod or on its way out. */
	result = state->home ? home_remove(state->home, warden_lived, error) : 0;
	result = result ?: sandbox_forget(host, state, error);
	if (result == 0 && handed_in < 0)
		*error = loss;
	return result ?: handed_in;
}

int sandbox_remove(const struct sandbox_host *host, struct oci_state *state, struct error *error)
{
	return remove_with(host, state, 0, error);
}

/* Another operation may hang with the lock held, in a hook for one. It fails once the state is
 * gone. A damaged state is as good as an empty one. Returns 1, or 0 if there is no container. */
static int state_seize(const struct sandbox_host *host, const char *id, struct oci_state *state,
		       struct error *error)
{
	struct error problem = { 0 };

	sandbox_revive(host, id);

	int result = oci_state_seize(state, host->root, id, clock_now() + FORCE_PATIENCE, &problem);
	if (result == 0 || result == -EBADMSG)
		return 1;
	if (problem.kind == ERROR_NOT_FOUND)
		return 0;
	*error = problem;
	return result;
}

int sandbox_delete(const struct sandbox_host *host, const char *id, unsigned flags,
		   struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;

	if (flags & DELETE_FORCE) {
		int found = state_seize(host, id, &state, error);

		return found <= 0 ? found : remove_with(host, &state, flags, error);
	}

	int result = sandbox_lock(host, id, &state, error);

	if (result == 0 && state.status != OCI_STOPPED && state.status != OCI_CREATED)
		return error_raise(error, ERROR_WRONG_STATUS,
				   "cannot delete container %s that is not stopped: %s", id,
				   oci_status_name(state.status));
	return result ?: remove_with(host, &state, flags, error);
}

/* A creator that died may not have lived to record the stand-in. */
static bool is_begun_by(const struct oci_state *state, const struct sandbox_run *run)
{
	if (!state->stand_in.pid)
		return state->status == OCI_STOPPED;
	return state->stand_in.pid == run->identity.pid &&
	       state->stand_in.start_time == run->identity.start_time;
}

int sandbox_discard(const struct sandbox_host *host, const char *id, const struct sandbox_run *run,
		    struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	struct error problem = { 0 };
	int result = sandbox_lock(host, id, &state, &problem);

	if (result == 0 && is_begun_by(&state, run))
		return sandbox_remove(host, &state, error);
	if (result == 0 || problem.kind == ERROR_NOT_FOUND)
		return sandbox_end_stand_in(&run->identity, error);
	sandbox_end_stand_in(&run->identity, error);
	*error = problem;
	return result;
}
