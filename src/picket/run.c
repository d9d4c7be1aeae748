#include "base/auto.h"
#include "picket/foreground.h"
#include "picket/launch.h"

static const struct option_spec options[] = {
	LAUNCH_OPTIONS,
	{ "detach", 'd', &option_flag, offsetof(struct launch, detach), NULL,
	  "return once it has started" },
	{ "keep", 0, &option_flag, offsetof(struct launch, keep), NULL,
	  "do not delete it when it exits" },
	{ 0 },
};

static const struct verb_syntax syntax = {
	.usage = "run [OPTIONS] ID",
	.about = "Creates a container, starts it, waits, deletes it and exits with its status.\n\n"
		 "  picket --timeout 30s --audit job1.jsonl run --bundle ./job job1",
	.options = options,
	.min_operands = 1,
	.max_operands = 1,
};

int verb_run(struct globals *globals, int argc, char **argv, struct error *error)
{
	AUTO(launch_fini) struct launch launch = { 0 };
	int first = verb_parse(&syntax, &launch, argc, argv, error);

	if (first <= 0)
		return first;

	int status = launch_prepare(&launch, globals, argv[first], error);

	return status < 0 ? status
			  : foreground_run(&globals->host, &launch.request, launch.keep, error);
}
