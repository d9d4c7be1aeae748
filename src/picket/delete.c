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
	bool force = false;
	int first = verb_parse(&syntax, &force, argc, argv, error);

	return first <= 0 ? first : sandbox_delete(&globals->host, argv[first], force, error);
}
