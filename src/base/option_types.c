/* The types of option values, and the spellings of counts, sizes and durations. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/option.h"
#include "base/spelling.h"

#define DIGITS "0123456789"

/* Digits of a fraction past this precision are dropped, which keeps the sums in range. */
#define FRACTION_SCALE_MAX 1000000000000000000ULL

struct unit {
	const char *names; /* separated by spaces; case does not matter */
	uint64_t factor;
};

static const struct unit size_units[] = {
	{ "B", 1 },
	{ "K KB Ki KiB", 1ULL << 10 },
	{ "M MB Mi MiB", 1ULL << 20 },
	{ "G GB Gi GiB", 1ULL << 30 },
	{ "T TB Ti TiB", 1ULL << 40 },
	{ 0 },
};

static const struct unit duration_units[] = {
	{ "ns", 1 },
	{ "us", NS_PER_US },
	{ "ms", NS_PER_MS },
	{ "s sec secs second seconds", NS_PER_SECOND },
	{ "m min mins minute minutes", NS_PER_SECOND * 60 },
	{ "h hr hour hours", NS_PER_SECOND * 60 * 60 },
	{ "d day days", NS_PER_SECOND * 60 * 60 * 24 },
	{ 0 },
};

/* Returns the position of a word among those that `separator` divides, or -1. */
static int word_index(const char *words, char separator, const char *word, size_t length)
{
	for (int index = 0; *words; index++) {
		const char *end = strchrnul(words, separator);

		if ((size_t)(end - words) == length && strncasecmp(words, word, length) == 0)
			return index;
		words = *end ? end + 1 : end;
	}
	return -1;
}

/* Reads a unit's name and returns its factor; `bare` if there is no name, 0 for a wrong one. */
static uint64_t unit_take(const char **text, const struct unit *units, uint64_t bare)
{
	const char *name = *text + strspn(*text, " ");
	size_t length = 0;

	while (isalpha((unsigned char)name[length]))
		length++;
	*text = name + length + strspn(name + length, " ");
	if (length == 0)
		return bare;
	for (; units->names; units++) {
		if (word_index(units->names, ' ', name, length) >= 0)
			return units->factor;
	}
	return 0;
}

/* Reads one term, such as "1.5G", and adds it to `total`. */
static int term_take(const char **text, const struct unit *units, uint64_t bare, uint64_t *total)
{
	const char *at = *text + strspn(*text, " ");
	uint64_t whole = 0, fraction = 0, scale = 1;

	if (!isdigit((unsigned char)at[*at == '.']))
		return -EINVAL;
	for (; isdigit((unsigned char)*at); at++) {
		if (__builtin_mul_overflow(whole, DECIMAL, &whole) ||
		    __builtin_add_overflow(whole, *at - '0', &whole))
			return -ERANGE;
	}
	for (at += *at == '.'; isdigit((unsigned char)*at); at++) {
		if (scale < FRACTION_SCALE_MAX) {
			fraction = fraction * DECIMAL + (*at - '0');
			scale *= DECIMAL;
		}
	}

	unsigned __int128 factor = unit_take(&at, units, bare);
	unsigned __int128 value = whole * factor + fraction * factor / scale;

	/* An amount that rounds to nothing must not come to mean "no limit". */
	if (factor == 0 || (value == 0 && fraction != 0))
		return -EINVAL;
	if (value + *total > INT64_MAX)
		return -ERANGE;
	*total += value;
	*text = at;
	return 0;
}

int count_parse(const char *text, uint64_t *count, struct error *error)
{
	if (!*text || text[strspn(text, DIGITS)])
		return error_set(error, -EINVAL, "\"%s\" is not a whole number", text);
	errno = 0;

	uint64_t value = strtoull(text, NULL, DECIMAL);

	if (errno)
		return error_set(error, -ERANGE, "%s is too large", text);
	*count = value;
	return 0;
}

int id_parse(const char *text, uint32_t *id, struct error *error)
{
	uint64_t value;
	int status = count_parse(text, &value, error);

	if (status == 0 && value >= UINT32_MAX)
		return error_set(error, -ERANGE, "%s is too large for an id", text);
	if (status == 0)
		*id = (uint32_t)value;
	return status;
}

int size_parse(const char *text, uint64_t *bytes, struct error *error)
{
	const char *rest = text;
	uint64_t total = 0;
	int status = term_take(&rest, size_units, 1, &total);

	if (status == -ERANGE)
		return error_set(error, status, "%s is too large", text);
	if (status < 0 || *rest)
		return error_set(error, -EINVAL,
				 "\"%s\" is not a size; write it like 4096, 512K, 64M or 1.5G",
				 text);
	*bytes = total;
	return 0;
}

int duration_parse(const char *text, uint64_t *nanoseconds, struct error *error)
{
	const char *rest = text;
	uint64_t total = 0;
	uint64_t bare = text[strspn(text, DIGITS ". ")] ? 0 : NS_PER_SECOND;
	int status;

	do {
		status = term_take(&rest, duration_units, bare, &total);
		bare = 0;
	} while (status == 0 && *rest);

	if (status == -ERANGE)
		return error_set(error, status, "%s is too long", text);
	if (status < 0)
		return error_set(error, status,
				 "\"%s\" is not a duration; write it like 250ms, 30s or 1h30m",
				 text);
	*nanoseconds = total;
	return 0;
}

static int flag_parse(const struct option_spec *spec UNUSED, const char *text, void *field,
		      struct error *error)
{
	/* Even positions mean no, and odd ones yes. */
	int index = word_index("false true 0 1 no yes off on", ' ', text, strlen(text));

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

static int duration_option_parse(const struct option_spec *spec UNUSED, const char *text,
				 void *field, struct error *error)
{
	return duration_parse(text, field, error);
}

static int choice_parse(const struct option_spec *spec, const char *text, void *field,
			struct error *error)
{
	int index = word_index(spec->argument, '|', text, strlen(text));
	struct spelling guess = { .typed = text };
	struct strv choices = { 0 };

	if (index >= 0) {
		*(unsigned *)field = index;
		return 0;
	}
	strv_add_split(&choices, spec->argument, '|');
	for (size_t i = 0; i < choices.count; i++)
		spelling_consider(&guess, choices.items[i]);
	strv_fini(&choices);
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
const struct option_type option_duration = { duration_option_parse, NULL };
const struct option_type option_choice = { choice_parse, NULL };
const struct option_type option_ignored = { ignored_parse, NULL };
