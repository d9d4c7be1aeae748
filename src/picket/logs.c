#include "base/auto.h"
#include "picket/output.h"
#include "picket/verb.h"

static const struct option_spec options[] = {
	{ "follow", 'f', &option_flag, 0, NULL, "go on until the call ends" },
	{ 0 },
};

static const struct verb_syntax syntax = {
	.usage = "logs [OPTIONS] ID CALL",
	.about = "Prints the latest MiB of a detached call's output, each stream on its own.\n\n"
		 "  picket exec --detach --id tests agent make test\n"
		 "  picket logs --follow agent tests",
	.options = options,
	.min_operands = 2,
	.max_operands = 2,
};

int verb_logs(struct globals *globals, int argc, char **argv, struct error *error)
{
	bool follow = false;
	int first = verb_parse_for(globals, &syntax, &follow, argc, argv, error);

	if (first <= 0)
		return first;

	AUTO(close)
	int socket = sandbox_call_attach(&globals->host, argv[first], argv[first + 1],
					 follow ? ATTACH_FOLLOW : 0, error);
	int kind = socket < 0 ? socket : CALL_OUTPUT_STDOUT;

	while (kind > CALL_OUTPUT_END)
		kind = output_pass(socket, error);
	return kind;
}
