/* The types of option values. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/option.h"
#include "base/spelling.h"

static int flag_parse(const struct option_spec *spec UNUSED, const char *text, void *field,
		      struct error *error)
{
	/* Even positions mean no, and odd ones yes. */
	int index = spelling_index("false true 0 1 no yes off on", ' ', text, strlen(text));

	if (index < 0)
		return error_set(error, -EINVAL, "\"%s\" is neither true nor false", text);
	*(bool *)field = index % 2;
	return 0;
}

static int string_parse(const struct option_spec *spec UNUSED, const char *text, void *field,
			struct error *error)
{
	char *copy = strdup(text);

	if (!copy)
		return error_set(error, -ENOMEM, "out of memory");
	free(*(char **)field);
	*(char **)field = copy;
	return 0;
}

static void string_release(void *field)
{
	free(*(char **)field);
	*(char **)field = NULL;
}

static int list_parse(const struct option_spec *spec UNUSED, const char *text, void *field,
		      struct error *error)
{
	return strv_add(field, text) < 0 ? error_set(error, -ENOMEM, "out of memory") : 0;
}

static void list_release(void *field)
{
	strv_fini(field);
}

static int count_option_parse(const struct option_spec *spec UNUSED, const char *text, void *field,
			      struct error *error)
{
	return count_parse(text, field, error);
}

static int size_option_parse(const struct option_spec *spec UNUSED, const char *text, void *field,
			     struct error *error)
{
	return size_parse(text, field, error);
}

static int rate_option_parse(const struct option_spec *spec UNUSED, const char *text, void *field,
			     struct error *error)
{
	return rate_parse(text, field, error);
}

static int duration_option_parse(const struct option_spec *spec UNUSED, const char *text,
				 void *field, struct error *error)
{
	return duration_parse(text, field, error);
}

static int choice_parse(const struct option_spec *spec, const char *text, void *field,
			struct error *error)
{
	int index = spelling_index(spec->argument, '|', text, strlen(text));
	struct spelling guess = { .typed = text };

	if (index >= 0) {
		*(unsigned *)field = index;
		return 0;
	}
	spelling_consider_all(&guess, spec->argument, '|');
	return error_set(error, -EINVAL, "\"%s\" is not one of %s%s", text, spec->argument,
			 spelling_hint(&guess));
}

static int ignored_parse(const struct option_spec *spec UNUSED, const char *text UNUSED,
			 void *field UNUSED, struct error *error UNUSED)
{
	return 0;
}

const struct option_type option_flag = { flag_parse, NULL };
const struct option_type option_string = { string_parse, string_release };
const struct option_type option_list = { list_parse, list_release };
const struct option_type option_count = { count_option_parse, NULL };
const struct option_type option_size = { size_option_parse, NULL };
const struct option_type option_rate = { rate_option_parse, NULL };
const struct option_type option_duration = { duration_option_parse, NULL };
const struct option_type option_choice = { choice_parse, NULL };
const struct option_type option_ignored = { ignored_parse, NULL };
