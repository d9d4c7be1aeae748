#include "base/auto.h"
#include "picket/lifecycle.h"
#include "picket/verb.h"

static const struct verb_syntax syntax = {
	.usage = "start ID",
	.about = "Runs the process of a container that `picket create` made.",
	.min_operands = 1,
	.max_operands = 1,
};

int verb_start(struct globals *globals, int argc, char **argv, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	struct verb_call call = { argc, argv, globals->root, .lock = true };
	int first = verb_open(&syntax, NULL, call, &state, error);

	if (first <= 0)
		return first;
	if (state.status == OCI_STOPPED)
		return error_set(error, -EINVAL, "cannot start a container that has stopped");
	if (state.status == OCI_RUNNING)
		return error_set(error, -EINVAL, "cannot start an already running container");
	if (state.status != OCI_CREATED)
		return error_set(error, -EINVAL, "cannot start a container in the %s state",
				 oci_status_name(state.status));
	return lifecycle_start(&state, error);
}
