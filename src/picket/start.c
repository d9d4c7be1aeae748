#include "picket/verb.h"

static const struct verb_syntax syntax = {
	.usage = "start ID",
	.about = "Runs the process of a container that `picket create` made.",
	.min_operands = 1,
	.max_operands = 1,
};

int verb_start(struct globals *globals, int argc, char **argv, struct error *error)
{
	int first = verb_parse_for(globals, &syntax, NULL, argc, argv, error);

	return first <= 0 ? first : sandbox_start(&globals->host, argv[first], error);
}
