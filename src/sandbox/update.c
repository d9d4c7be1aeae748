#include "base/auto.h"
#include "launch/describe.h"
#include "sandbox/control.h"
#include "sandbox/parts.h"

/* The guests read their limits in the sentry's /proc and /sys. */
static int tell_sandbox(const struct sandbox_ref *ref, const struct oci_resources *resources,
			struct error *error)
{
	AUTO(message_release) struct message request = control_request(ref, MESSAGE_UPDATE, 0);
	AUTO(close) int connection = control_connect(ref, error);
	struct limits_spec limits = describe_limits(resources);

	buffer_add(&request.body, &limits, sizeof(limits));
	return connection < 0 ? connection : control_call(ref, connection, &request, NULL, error);
}

int sandbox_update(const struct sandbox_host *host, const char *id,
		   const struct oci_resources *resources, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	int result = sandbox_lock(host, id, &state, error);

	if (result < 0)
		return result;
	if (state.status == OCI_STOPPED)
		return control_not_running(error);
	if (state.cgroup.folders.count == 0 && oci_resources_any(resources))
		return error_raise(
			error, ERROR_INVALID,
			"container %s has no cgroup to change; create it with a limit, such as "
			"oci-run --pids",
			id);

	struct sandbox_ref ref = sandbox_ref_of(host, &state);

	return cgroup_update(&state.cgroup, resources, error)
		       ?: tell_sandbox(&ref, resources, error);
}
