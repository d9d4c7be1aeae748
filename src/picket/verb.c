#include "picket/verb.h"

#include <stdio.h>
#include <string.h>

#include "base/auto.h"
#include "picket/repeated.h"
#include "picket/report.h"

#define OWN_FAILURE 255

static void help_print(const struct verb_syntax *syntax)
{
	printf("Usage: picket [GLOBAL OPTIONS] %s\n\n%s\n", syntax->usage, syntax->about);
	if (syntax->options) {
		printf("\nOptions:\n");
		options_print(syntax->options, stdout);
	}
}

int verb_parse(const struct verb_syntax *syntax, void *target, int argc, char **argv,
	       struct error *error)
{
	const struct option_group groups[] = { { syntax->options, target }, { 0 } };
	bool open_ended = syntax->max_operands == OPERANDS_ANY;
	int first = options_parse(groups, argc, argv, open_ended ? OPTIONS_FIRST : OPTIONS_ANYWHERE,
				  error);

	if (first == OPTIONS_HELP)
		help_print(syntax);
	if (first <= 0)
		return first;
	if (argc - first < syntax->min_operands)
		return error_set(error, -EINVAL, "too few arguments; usage: picket %s",
				 syntax->usage);
	if (!open_ended && argc - first > syntax->max_operands)
		return error_set(error, -EINVAL, "unexpected argument \"%s\"; usage: picket %s",
				 argv[first + syntax->max_operands], syntax->usage);
	return first;
}

int verb_parse_for(const struct globals *globals, const struct verb_syntax *syntax, void *target,
		   int argc, char **argv, struct error *error)
{
	int first = verb_parse(syntax, target, argc, argv, error);

	return first <= 0 ? first : repeated_check(globals, argv[first], error) ?: first;
}

int verb_own_failure(int status, const char *verb, struct error *error)
{
	if (status >= 0)
		return status;
	error_wrap(error, status, "%s failed", verb);
	report(REPORT_ERROR, "%s", error->text);
	return OWN_FAILURE;
}

int verb_print(char *text, struct error *error)
{
	AUTO(free) char *owned = text;

	if (!owned)
		return error_set(error, -ENOMEM, "out of memory");
	if (puts(owned) < 0 || fflush(stdout) != 0)
		return error_errno(error, "standard output");
	return 0;
}

static int unsupported_parse(const struct option_spec *spec, const char *text, UNUSED void *field,
			     struct error *error)
{
	bool is_off = !*text || (!spec->argument && strcmp(text, "false") == 0);

	return is_off ? 0
		      : error_set(error, -ENOTSUP, "Picket does not support this; leave it out");
}

const struct option_type option_unsupported = { unsupported_parse, NULL };
