/* pause and resume. The sentry stops the guests, so no freezer cgroup is needed. */
#include "base/auto.h"
#include "picket/lifecycle.h"
#include "picket/verb.h"

static const struct verb_syntax pause_syntax = {
	.usage = "pause ID",
	.about = "Stops every process of a running container, until `picket resume`.",
	.min_operands = 1,
	.max_operands = 1,
};

static const struct verb_syntax resume_syntax = {
	.usage = "resume ID",
	.about = "Lets a paused container go on.",
	.min_operands = 1,
	.max_operands = 1,
};

static int pause_set(struct verb_call call, bool pause, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	int status = verb_open(pause ? &pause_syntax : &resume_syntax, NULL, call, &state, error);

	if (status <= 0)
		return status;
	if (state.status != (pause ? OCI_RUNNING : OCI_PAUSED))
		return error_set(error, -EINVAL, "container not %s: %s",
				 pause ? "running" : "paused", oci_status_name(state.status));

	struct sandbox_ref ref = lifecycle_ref(&state);

	status = pause ? sandbox_pause(&ref, error) : sandbox_resume(&ref, error);
	state.status = pause ? OCI_PAUSED : OCI_RUNNING;
	return status < 0 ? status : oci_state_save(&state, error);
}

int verb_pause(struct globals *globals, int argc, char **argv, struct error *error)
{
	return pause_set((struct verb_call){ argc, argv, globals->root, true }, true, error);
}

int verb_resume(struct globals *globals, int argc, char **argv, struct error *error)
{
	return pause_set((struct verb_call){ argc, argv, globals->root, true }, false, error);
}
