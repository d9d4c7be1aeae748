#include "audit/verbs.h"

#include <errno.h>

static void usage_print(const struct audit_usage *usage, const char *verb)
{
	bool has_options = usage->options[0].name;

	printf("Usage: picket audit %s %s%s\n\n%s\n", verb, has_options ? "[OPTIONS] " : "",
	       usage->operand, usage->about);
	if (has_options) {
		printf("\nOptions:\n");
		options_print(usage->options, stdout);
	}
	printf("\nExamples:\n%s", usage->examples);
}

int audit_usage_parse(const struct audit_usage *usage, void *target, int argc, char **argv,
		      const char **operand, struct error *error)
{
	const struct option_group groups[] = { { usage->options, target }, { 0 } };

	*operand = NULL;
	int first = options_parse(groups, argc, argv, OPTIONS_ANYWHERE, error);
	if (first < 0)
		return first;
	if (first == OPTIONS_HELP) {
		usage_print(usage, argv[0]);
		return 0;
	}
	if (argc - first != 1)
		return error_set(error, -EINVAL, "expected one %s; see `picket audit %s --help`",
				 usage->operand, argv[0]);
	*operand = argv[first];
	return 0;
}
