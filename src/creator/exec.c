#include "creator/exec.h"

#include "base/auto.h"
#include "creator/denials.h"
#include "creator/run.h"
#include "launch/origin.h"
#include "sandbox/control.h"
#include "sandbox/parts.h"

static int check_status(const struct oci_state *state, bool ignore_paused, struct error *error)
{
	if (state->status == OCI_STOPPED || state->status == OCI_CREATING)
		return error_raise(error, ERROR_NOT_RUNNING, "cannot exec in a %s container",
				   oci_status_name(state->status));
	if (state->status == OCI_PAUSED && !ignore_paused)
		return error_raise(
			error, ERROR_WRONG_STATUS,
			"cannot exec in a paused container (use --ignore-paused to override)");
	return 0;
}

/* As in runc. */
static void process_inherit(struct oci_process *process, const struct oci_process *first)
{
	if (!process->has_capabilities) {
		process->has_capabilities = first->has_capabilities;
		process->capabilities = first->capabilities;
	}
	for (size_t i = 0; i < RLIM_NLIMITS; i++) {
		if (!process->rlimits[i].set)
			process->rlimits[i] = first->rlimits[i];
	}
	if (!process->oom_score_adj.set)
		process->oom_score_adj = first->oom_score_adj;
}

/* The warden knows the mounts of its first container. Any other came from a bundle. */
static int config_recall(struct oci_config *config, const struct sandbox_ref *ref,
			 const struct oci_state *state, struct error *error)
{
	AUTO(message_release) struct message origin = { 0 };

	if (ref->joins)
		return oci_config_load(config, state->bundle, error);
	return control_ask(ref, CONTROL_NEW, MESSAGE_ORIGIN, 0, &origin, error)
		       ?: origin_unpack(&origin.body, config, &(struct origin_traits){ 0 }, error);
}

static int narrowing_resolve(struct settings *narrowing, const struct sandbox_ref *ref,
			     const struct oci_state *state, struct error *error)
{
	struct oci_config config = { 0 };

	if (!narrowing->deny_path.count && !narrowing->deny_exec.count)
		return 0;

	int result = config_recall(&config, ref, state, error)
			     ?: denials_resolve(narrowing, &config, error);

	oci_config_fini(&config);
	return result;
}

int creator_exec(struct creation *creation, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	const struct exec_request *request = &creation->exec;
	int result = sandbox_state(&creation->host, request->id, &state, error)
			     ?: check_status(&state, request->ignore_paused, error);

	if (result < 0)
		return result;
	if (cgroup_descend(&state.cgroup, &request->cgroups, error) < 0)
		return error_wrap(error, -EINVAL, "--cgroup");
	process_inherit(&creation->config.process, &state.process);

	struct sandbox_ref ref = sandbox_ref_of(&creation->host, &state);
	pid_t stand_in = 0;

	return narrowing_resolve(&creation->settings, &ref, &state, error) ?: run_make_exec(&ref, &state.cgroup, request, &stand_in, error)
		       ?: run_write_pid(request->pid_file, stand_in, error);
}
