#include "base/auto.h"
#include "protocol/spec.h"
#include "sandbox/control.h"
#include "sandbox/host_pids.h"
#include "sandbox/parts.h"

static int list(const struct sandbox_host *host, const struct oci_state *state,
		struct process_entry **processes, size_t *count, struct error *error)
{
	AUTO(message_release) struct message reply = { 0 };
	struct sandbox_ref ref = sandbox_ref_of(host, state);

	*processes = NULL;
	*count = 0;
	if (state->status == OCI_STOPPED)
		return 0;

	int result = control_ask(&ref, CONTROL_NEW, MESSAGE_PROCESSES, 0, &reply, error);

	if (result < 0)
		return error->kind == ERROR_NOT_RUNNING ? 0 : result;

	struct process_entry *entries = (void *)TAKE(reply.body.data);

	*processes = entries;
	*count = reply.body.size / sizeof(*entries);
	for (size_t i = 0; i < *count; i++)
		entries[i].command[sizeof(entries[i].command) - 1] = '\0';
	return 0;
}

int sandbox_processes(const struct sandbox_host *host, const char *id,
		      struct process_entry **processes, size_t *count, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;

	return sandbox_state(host, id, &state, error)
		       ?: list(host, &state, processes, count, error);
}

/* A container that joined a pod under Picket 0.1 has no record of the warden. */
static pid_t warden_of(const struct sandbox_host *host, const struct oci_state *state)
{
	AUTO(oci_state_fini) struct oci_state first = OCI_STATE_INIT;

	if (!state->warden.pid)
		sandbox_state(host, state->sandbox, &first, &(struct error){ 0 });
	return state->warden.pid ?: first.warden.pid;
}

int sandbox_host_pids(const struct sandbox_host *host, const char *id, pid_t **pids, size_t *count,
		      struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	AUTO(free) struct process_entry *processes = NULL;
	AUTO(buffer_fini) struct buffer guests = { 0 };
	size_t listed = 0;
	int result = sandbox_state(host, id, &state, error)
			     ?: list(host, &state, &processes, &listed, error);

	if (result < 0)
		return result;
	*pids = calloc(listed + 1, sizeof(**pids));
	*count = 0;
	if (!*pids)
		return error_set(error, -ENOMEM, "out of memory");
	if (listed > 1)
		host_pids_gather(warden_of(host, &state), &guests);
	for (size_t i = 0; i < listed; i++) {
		pid_t pid =
			i ? host_pids_find(&guests, processes[i].inner_pid) : state.stand_in.pid;

		if (pid)
			(*pids)[(*count)++] = pid;
	}
	return 0;
}
