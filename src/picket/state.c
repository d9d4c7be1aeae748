#include "base/auto.h"
#include "picket/verb.h"

static const struct verb_syntax syntax = {
	.usage = "state ID",
	.about = "Prints the state of a container, in JSON.",
	.min_operands = 1,
	.max_operands = 1,
};

int verb_state(struct globals *globals, int argc, char **argv, struct error *error)
{
	AUTO(oci_state_fini) struct oci_state state = OCI_STATE_INIT;
	struct verb_call call = { argc, argv, globals->root, .lock = false };
	int first = verb_open(&syntax, NULL, call, &state, error);

	return first <= 0 ? first : verb_print(oci_state_to_json(&state, true), error);
}
