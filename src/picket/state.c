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
	int first = verb_parse_for(globals, &syntax, NULL, argc, argv, error);

	if (first <= 0)
		return first;
	return sandbox_state(&globals->host, argv[first], &state, error)
		       ?: verb_print(oci_state_to_json(&state, true), error);
}
