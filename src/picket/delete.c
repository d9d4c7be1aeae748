#include "base/auto.h"
#include "picket/lifecycle.h"
#include "picket/verb.h"

static const struct option_spec options[] = {
	{ "force", 'f', &option_flag, 0, NULL, "kill it first; an unknown ID is no error" },
	{ 0 },
};

static const struct verb_syntax syntax = {
	.usage = "delete [OPTIONS] ID",
	.about = "Removes a created or stopped container, with its processes, cgroup and state.\n\n"
		 "  picket delete --force job1",
	.options = options,
	.min_operands = 1,
	.max_operands = 1,
};

int verb_delete(struct globals *globals, int argc, char **argv, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	struct verb_call call = { argc, argv, globals->root, .lock = true };
	bool force = false;
	int status = verb_open(&syntax, &force, call, &state, error);

	if (force && status == -ENOENT)
		return 0;
	if (force && status == -EBADMSG)
		*error = (struct error){ 0 };
	else if (status <= 0)
		return status;
	if (!force && state.status != OCI_STOPPED && state.status != OCI_CREATED)
		return error_set(error, -EBUSY,
				 "cannot delete container %s that is not stopped: %s", state.id,
				 oci_status_name(state.status));
	return lifecycle_delete(&state, error);
}
