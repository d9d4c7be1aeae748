#include <errno.h>

#include "policy/pattern.h"
#include "unit.h"

static struct error error;

UNIT_TEST(a_pattern_has_the_readings_that_were_meant)
{
	/* The text, how many readings it has, and one of them. */
	static const struct {
		const char *text;
		size_t count;
		const char *meant;
	} cases[] = {
		{ "/work/**/*.pem", 1, "/work/**/*.pem" },
		{ "a, b", 3, "b" },
		{ "a\\,b", 1, "a\\,b" },
		{ "*,v", 1, "*,v" },
		{ "a{,b", 3, "b" },
		{ "[a,b]", 2, "\\[a\\,b]" },
		{ "\xef\xbb\xbf.env\r", 2, ".env" },
		{ "a\\  ", 2, "a\\ " },
		{ "{a}", 1, "{a}" },
		{ ".env{,.local}", 3, ".env" },
		{ "{a,b{c,d}}x", 5, "bdx" },
		{ "/w/**.pem", 2, "/w/**/*.pem" },
		{ "a**b", 2, "a*/**/*b" },
		{ "a**/b", 2, "a*/**/b" },
		{ "[[...slug]]/*.[ch]", 4, "\\[\\[...slug]]/*.[ch]" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct strv readings = { 0 };

		ck_assert_int_eq(pattern_read(cases[i].text, &readings, &error), 0);
		ck_assert_msg(readings.count == cases[i].count &&
				      strv_contains(&readings, cases[i].meant),
			      "%s has %zu readings", cases[i].text, readings.count);
		strv_fini(&readings);
	}
}

UNIT_TEST(a_pattern_that_misleads_is_refused_with_the_right_spelling)
{
	static const char *const cases[][2] = {
		{ " \r", "empty" },
		{ "a,~me/.ssh", "write /home/me/.ssh" },
		{ "secrets\\key", "write / between" },
		{ "secrets\\", "write / between" },
		{ "!keep", "write \\!keep" },
		{ "key{1..3}", "[1-3]" },
		{ "{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}{a,b}", "more than 1024" },
		{ "curl, /bin/rm -rf", "write /bin/rm," },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ck_assert_int_lt(pattern_check_program(cases[i][0], &error), 0);
		ck_assert_msg(strstr(error.text, cases[i][1]), "%s", error.text);
	}
	ck_assert_int_eq(pattern_check_program("/opt/My App/run, ~$*.doc", &error), 0);
}
