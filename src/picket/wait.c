#include "base/auto.h"
#include "picket/result.h"
#include "picket/verb.h"

static const struct option_spec options[] = {
	{ "result", 0, &option_string, 0, "FILE", "write its result here, in JSON" },
	{ 0 },
};

static const struct verb_syntax syntax = {
	.usage = "wait [OPTIONS] ID CALL",
	.about = "Waits until a call has ended, and exits with its status.\n\n"
		 "  picket exec --detach --id build agent make test\n"
		 "  picket wait --result build.json agent build",
	.options = options,
	.min_operands = 2,
	.max_operands = 2,
};

int verb_wait(struct globals *globals, int argc, char **argv, struct error *error)
{
	AUTO(call_watch_fini) struct call_watch watch = CALL_WATCH_INIT;
	AUTO(free) char *path = NULL;
	AUTO(close) int file = -1;
	int first = verb_parse_for(globals, &syntax, &path, argc, argv, error);

	if (first <= 0)
		return verb_own_failure(first, "wait", error);

	int status = sandbox_call_watch(&globals->host, argv[first], argv[first + 1], &watch, error)
			     ?: result_open(path, &file, error);

	return verb_own_failure(status ?: result_collect(&watch, file, error), "wait", error);
}
