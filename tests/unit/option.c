#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/option.h"
#include "unit.h"

struct arguments {
	bool detach;
	char *bundle;
	struct strv env;
	unsigned format;
};

static const struct option_spec specs[] = {
	{ "detach", 'd', &option_flag, offsetof(struct arguments, detach), NULL, "" },
	{ "bundle", 'b', &option_string, offsetof(struct arguments, bundle), "DIR", "" },
	{ "env", 'e', &option_list, offsetof(struct arguments, env), "E", "" },
	{ "format", 0, &option_choice, offsetof(struct arguments, format), "table|json", "" },
	{ 0 },
};

static struct arguments parsed;
static struct strv words;
static struct error error;

static int parse(const char *line, enum option_order order)
{
	const struct option_group groups[] = { { specs, &parsed }, { 0 } };

	strv_fini(&words);
	strv_add_split(&words, line, ' ');
	return options_parse(groups, (int)words.count, words.items, order, &error);
}

UNIT_TEST(every_spelling_of_runc_is_read)
{
	ck_assert_int_eq(parse("x -d -bundle a -e A=1 --env=B=2 --format json id", OPTIONS_FIRST),
			 9);
	ck_assert(parsed.detach);
	ck_assert_str_eq(parsed.bundle, "a");
	ck_assert_str_eq(parsed.env.items[1], "B=2");
	ck_assert_uint_eq(parsed.format, 1);
	ck_assert_int_eq(parse("x --detach=false -b=c", OPTIONS_FIRST), 3);
	ck_assert(!parsed.detach);
	ck_assert_str_eq(parsed.bundle, "c");
}

UNIT_TEST(a_command_keeps_its_own_options)
{
	ck_assert_int_eq(parse("x ls -d", OPTIONS_FIRST), 1);
	ck_assert_int_eq(parse("x -- -d", OPTIONS_FIRST), 2);
	ck_assert(!parsed.detach);
}

UNIT_TEST(operands_may_come_first)
{
	ck_assert_int_eq(parse("x one -b a two -- -d", OPTIONS_ANYWHERE), 4);
	ck_assert_str_eq(words.items[4], "one");
	ck_assert_str_eq(words.items[5], "two");
	ck_assert_str_eq(words.items[6], "-d");
	ck_assert_int_eq(parse("x one --help", OPTIONS_ANYWHERE), OPTIONS_HELP);
}

UNIT_TEST(a_mistake_gets_the_nearest_spelling)
{
	ck_assert_int_eq(parse("x --bundel=a", OPTIONS_FIRST), -EINVAL);
	ck_assert_str_eq(error.text, "unknown option --bundel; did you mean --bundle?");
	ck_assert_int_eq(parse("x --zzz", OPTIONS_FIRST), -EINVAL);
	ck_assert_str_eq(error.text, "unknown option --zzz; see --help");
	ck_assert_int_eq(parse("x --format jsno", OPTIONS_FIRST), -EINVAL);
	ck_assert_str_eq(error.text,
			 "--format: \"jsno\" is not one of table|json; did you mean json?");
	ck_assert_int_eq(parse("x --bundle", OPTIONS_FIRST), -EINVAL);
	ck_assert_str_eq(error.text, "--bundle needs a value: DIR");
}

struct amount {
	const char *text;
	int64_t value; /* or a negative errno */
};

static void amounts_check(const struct amount *amounts,
			  int (*reader)(const char *, uint64_t *, struct error *))
{
	for (; amounts->text; amounts++) {
		uint64_t value = 0;
		int status = reader(amounts->text, &value, &error);

		ck_assert_msg((status < 0 ? status : (int64_t)value) == amounts->value, "\"%s\"",
			      amounts->text);
	}
}

UNIT_TEST(sizes)
{
	static const struct amount amounts[] = {
		{ "0", 0 },
		{ "512", 512 },
		{ "10k", 10 * KIB },
		{ "64 MiB", 64 * MIB },
		{ "128Mi", 128 * MIB },
		{ "1.5G", 1536 * MIB },
		{ ".5KB", 512 },
		{ "", -EINVAL },
		{ "-1", -EINVAL },
		{ "1X", -EINVAL },
		{ "1,5G", -EINVAL },
		{ "1G2M", -EINVAL },
		{ "0.1", -EINVAL },
		{ "1e3", -EINVAL },
		{ "9000000T", -ERANGE },
		{ 0 },
	};

	amounts_check(amounts, size_parse);
}

UNIT_TEST(rates_tell_bits_from_bytes)
{
	static const struct amount amounts[] = {
		{ "10M", 10 * MIB },
		{ "10m", 10 * MIB },
		{ "10MB/s", 10 * MIB },
		{ "10MiBps", 10 * MIB },
		{ "10Mb", 1250000 },
		{ "10 mbit/s", 1250000 },
		{ "1Gbps", 125000000 },
		{ "8Kib", KIB },
		{ "10mb", -EINVAL },
		{ "7bit", -EINVAL },
		{ "/s", -EINVAL },
		{ "", -EINVAL },
		{ "0", 0 },
		{ 0 },
	};

	amounts_check(amounts, rate_parse);
}

UNIT_TEST(a_mistyped_amount_gets_the_nearest_spelling)
{
	static const struct {
		int (*reader)(const char *, uint64_t *, struct error *);
		const char *typed, *advice;
	} mistakes[] = {
		{ size_parse, "512MBs", "did you mean 512MB?" },
		{ size_parse, "1,5G", "did you mean 1.5G?" },
		{ size_parse, "10M/s", "did you mean 10M?" },
		{ size_parse, "1,024K", "write it like" },
		{ size_parse, "10Mbit", "write it like" },
		{ rate_parse, "10mb", "write 10MB or 10Mbit" },
		{ duration_parse, "30secnds", "did you mean 30seconds?" },
		{ duration_parse, "1h 5mn", "did you mean 1h 5min?" },
		{ duration_parse, "soon", "write it like" },
	};
	uint64_t value;

	for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++) {
		ck_assert_int_eq(mistakes[i].reader(mistakes[i].typed, &value, &error), -EINVAL);
		ck_assert_msg(strstr(error.text, mistakes[i].advice), "%s", error.text);
	}
}

UNIT_TEST(durations)
{
	static const struct amount amounts[] = {
		{ "30", 30 * NS_PER_SECOND },
		{ "0.25s", 250 * NS_PER_MS },
		{ "250ms", 250 * NS_PER_MS },
		{ "1h 30m", 5400 * NS_PER_SECOND },
		{ "2 minutes", 120 * NS_PER_SECOND },
		{ "1m30", -EINVAL },
		{ "1:30", -EINVAL },
		{ "s", -EINVAL },
		{ "99999999999999999999s", -ERANGE },
		{ 0 },
	};

	amounts_check(amounts, duration_parse);
}
