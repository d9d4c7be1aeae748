#include "base/auto.h"
#include "picket/repeated.h"
#include "picket/verb.h"

static const struct verb_syntax syntax = {
	.usage = "rollback ID SNAPSHOT",
	.about =
		"Returns a detached sandbox to a snapshot. It keeps its name, settings, ports and audit\n"
		"log, and loses all that it has done since. A secret or a log that was a pipe must be given\n"
		"again, with --secret or --audit before the verb.\n\n"
		"  picket checkpoint --image-path before --leave-running job1\n"
		"  picket rollback job1 before",
	.min_operands = 2,
	.max_operands = 2,
};

int verb_rollback(struct globals *globals, int argc, char **argv, struct error *error)
{
	AUTO(sandbox_run_fini) struct sandbox_run run = { 0 };
	int first = verb_parse(&syntax, NULL, argc, argv, error);

	if (first <= 0)
		return first;
	return repeated_check_except(globals, argv[first], "secret|audit", error)
		       ?: sandbox_rollback(&globals->host, argv[first], argv[first + 1],
					   &globals->settings, &run, error);
}
