/* pause and resume. */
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

int verb_pause(struct globals *globals, int argc, char **argv, struct error *error)
{
	int first = verb_parse_for(globals, &pause_syntax, NULL, argc, argv, error);

	return first <= 0 ? first : sandbox_pause(&globals->host, argv[first], error);
}

int verb_resume(struct globals *globals, int argc, char **argv, struct error *error)
{
	int first = verb_parse_for(globals, &resume_syntax, NULL, argc, argv, error);

	return first <= 0 ? first : sandbox_resume(&globals->host, argv[first], error);
}
