#include "base/option.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/auto.h"
#include "base/spelling.h"

#define HELP_COLUMN 32

/* An option as typed, matched to its row. */
struct option_match {
	const struct option_spec *spec;
	void *target;
};

static struct option_match groups_find(const struct option_group *groups, const char *name)
{
	for (; groups->specs; groups++) {
		for (const struct option_spec *spec = groups->specs; spec->name; spec++) {
			bool by_letter = spec->letter && name[0] == spec->letter && !name[1];

			if (by_letter || strcmp(spec->name, name) == 0)
				return (struct option_match){ spec, groups->target };
		}
	}
	return (struct option_match){ 0 };
}

static int report_unknown(const struct option_group *groups, const char *word, const char *name,
			  struct error *error)
{
	struct spelling guess = { .typed = name, .prefix = "--" };

	for (; groups->specs; groups++) {
		for (const struct option_spec *spec = groups->specs; spec->name; spec++)
			spelling_consider(&guess, spec->name);
	}
	return error_set(error, -EINVAL, "unknown option %.*s%s", (int)strcspn(word, "="), word,
			 *spelling_hint(&guess) ? guess.hint : "; see --help");
}

/* Takes the option at words[0]. Returns how many words it used, or OPTIONS_HELP. */
static int option_take(const struct option_group *groups, char **words, int count,
		       struct error *error)
{
	const char *start = words[0] + (words[0][1] == '-' ? 2 : 1);
	const char *equals = strchrnul(start, '=');
	const char *value = *equals ? equals + 1 : NULL;
	AUTO(free) char *name = strndup(start, equals - start);
	int used = 1;

	if (!name)
		return error_set(error, -ENOMEM, "out of memory");
	if (strcmp(name, "help") == 0 || strcmp(name, "h") == 0)
		return OPTIONS_HELP;

	struct option_match match = groups_find(groups, name);
	const struct option_spec *spec = match.spec;

	if (!spec)
		return report_unknown(groups, words[0], name, error);
	if (!value && spec->argument && count < 2)
		return error_set(error, -EINVAL, "--%s needs a value: %s", spec->name,
				 spec->argument);
	if (!value)
		value = spec->argument ? words[used++] : "true";

	int status = spec->type->parse(spec, value, (char *)match.target + spec->offset, error);

	return status < 0 ? error_wrap(error, status, "--%s", spec->name) : used;
}

/* Moves argv[from] back to argv[to], and the words between them up by one. */
static void word_move(char **argv, int from, int to)
{
	char *word = argv[from];

	memmove(argv + to + 1, argv + to, (from - to) * sizeof(*argv));
	argv[to] = word;
}

int options_parse(const struct option_group *groups, int argc, char **argv, enum option_order order,
		  struct error *error)
{
	int first_operand = 1;

	for (int next = 1; next < argc;) {
		if (strcmp(argv[next], "--") == 0) {
			word_move(argv, next, first_operand++);
			break;
		}
		if (argv[next][0] != '-' || !argv[next][1]) {
			if (order == OPTIONS_FIRST)
				break;
			next++;
			continue;
		}

		int used = option_take(groups, argv + next, argc - next, error);

		if (used <= OPTIONS_HELP)
			return used;
		while (used-- > 0)
			word_move(argv, next++, first_operand++);
	}
	return first_operand;
}

void options_release(const struct option_spec *specs, void *target)
{
	for (; specs->name; specs++) {
		if (specs->type->release)
			specs->type->release((char *)target + specs->offset);
	}
}

void options_print(const struct option_spec *specs, FILE *out)
{
	for (; specs->name; specs++) {
		if (!specs->help)
			continue;

		int width = specs->letter ? fprintf(out, "  -%c, ", specs->letter)
					  : fprintf(out, "      ");

		width += fprintf(out, "--%s", specs->name);
		if (specs->argument)
			width += fprintf(out, " %s", specs->argument);
		if (width >= HELP_COLUMN - 1) {
			fputc('\n', out);
			width = 0;
		}
		fprintf(out, "%*s%s\n", HELP_COLUMN - width, "", specs->help);
	}
}
