#include "base/auto.h"
#include "picket/launch.h"

static const struct option_spec options[] = { LAUNCH_OPTIONS, { 0 } };

static const struct verb_syntax syntax = {
	.usage = "create [OPTIONS] ID",
	.about =
		"Builds a container from a bundle. Its process waits for `picket start`, and keeps\n"
		"this command's standard input, output and error.\n\n"
		"  picket --allow api.example.org create --bundle ./job job1",
	.options = options,
	.min_operands = 1,
	.max_operands = 1,
};

int verb_create(struct globals *globals, int argc, char **argv, struct error *error)
{
	AUTO(launch_fini) struct launch launch = { .detach = true };
	AUTO(sandbox_run_fini) struct sandbox_run run = { 0 };
	int first = verb_parse(&syntax, &launch, argc, argv, error);

	if (first <= 0)
		return first;

	int status = launch_prepare(&launch, globals, argv[first], error);

	return status < 0 ? status : sandbox_create(&globals->host, &launch.request, &run, error);
}
