#include "sandbox/direct.h"

#include "base/auto.h"
#include "sandbox/control.h"
#include "sandbox/parts.h"

#include <fcntl.h>
#include <stdio.h>

static int pass_copy(struct message *request, int fd, struct error *error)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	return copy < 0 ? error_errno(error, "cannot pass a descriptor")
			: message_add_fd(request, copy);
}

static int pass_descriptors(struct message *request, const struct direct_exec *exec,
			    const struct cgroup *cgroup, struct process_setting *setting,
			    struct error *error)
{
	int result = 0;

	for (size_t i = 0; i < setting->fd_count && result == 0; i++)
		result = pass_copy(request, exec->fds[i], error);
	if (result == 0 && cgroup)
		result = cgroup_open_entrances(cgroup, &request->passed, error);
	if (result < 0)
		return result;
	setting->cgroup_fd_count = result;
	return exec->is_held ? pass_copy(request, exec->client, error) : 0;
}

static void describe(struct buffer *body, const struct direct_exec *exec,
		     const struct process_setting *setting)
{
	struct call_spec call = { .is_held = exec->is_held };

	run_spec_code(&(struct codec){ .out = body }, &(struct run_spec){ 0 });
	if (!exec->call) {
		describe_process(body, exec->process, setting);
		return;
	}
	snprintf(call.name, sizeof(call.name), "%s", exec->call);
	buffer_add(body, &call, sizeof(call));
	describe_process(body, exec->process, setting);
	if (!exec->is_held)
		return;
	buffer_add(body, &exec->terms, sizeof(exec->terms));
	buffer_pack_blob(body, exec->note ? exec->note->data : NULL,
			 exec->note ? exec->note->size : 0);
}

static int ask(const struct sandbox_ref *ref, const struct cgroup *cgroup,
	       const struct direct_exec *exec, struct message *reply, struct error *error)
{
	AUTO(message_release)
	struct message request = control_request(ref, exec->call ? MESSAGE_CALL : MESSAGE_EXEC, 0);
	AUTO(message_release) struct message start = control_request(ref, MESSAGE_START, 0);
	AUTO(close) int connection = control_connect(ref, error);
	struct process_setting setting = exec->setting;
	/* The sentry knows the way to the first container's cgroup already. */
	int result = MIN(connection, 0)
			     ?: pass_descriptors(&request, exec, ref->joins ? cgroup : NULL,
						 &setting, error);

	if (result < 0)
		return result;
	describe(&request.body, exec, &setting);
	result = control_call_recent(ref, connection, &request, reply, error);
	/* A held call starts by itself. Of any other, the exit might overtake this answer. */
	if (result == 0 && !exec->is_held)
		result = control_send(connection, &start, error);
	return result ?: fd_take(&connection);
}

int direct_exec(const struct sandbox_host *host, const struct direct_exec *exec,
		struct message *reply, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	int result = sandbox_state(host, exec->id, &state, error);

	if (result < 0)
		return result;
	if (state.status == OCI_STOPPED || state.status == OCI_CREATING)
		return control_not_running(error);

	struct sandbox_ref ref = sandbox_ref_of(host, &state);

	return ask(&ref, &state.cgroup, exec, reply, error);
}
