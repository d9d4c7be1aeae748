#include "picket/verb.h"

struct delete_options {
	bool force, discard;
};

static const struct option_spec options[] = {
	{ "force", 'f', &option_flag, offsetof(struct delete_options, force), NULL,
	  "kill it first; an unknown ID is no error" },
	{ "discard", 0, &option_flag, offsetof(struct delete_options, discard), NULL,
	  "even if its work is not all in the file of --changes" },
	{ 0 },
};

static const struct verb_syntax syntax = {
	.usage = "delete [OPTIONS] ID",
	.about =
		"Removes a created or stopped container, with its processes, cgroup, files and state.\n\n"
		"  picket delete --force job1",
	.options = options,
	.min_operands = 1,
	.max_operands = 1,
};

int verb_delete(struct globals *globals, int argc, char **argv, struct error *error)
{
	struct delete_options given = { 0 };
	int first = verb_parse_for(globals, &syntax, &given, argc, argv, error);
	unsigned flags = (given.force ? DELETE_FORCE : 0) | (given.discard ? DELETE_DISCARD : 0);

	return first <= 0 ? first : sandbox_delete(&globals->host, argv[first], flags, error);
}
