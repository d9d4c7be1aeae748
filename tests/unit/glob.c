#include <errno.h>

#include "base/macro.h"
#include "unit.h"
#include "vfs/glob.h"

UNIT_TEST(patterns_match_files_and_what_lies_below)
{
	static const struct {
		const char *pattern, *path;
		bool matches;
	} cases[] = {
		{ "/etc/shadow", "/etc/shadow", true },
		{ "/etc/shadow", "/etc/shadow-", false },
		{ "/etc/shadow", "/etc", false },
		{ "/etc/shadow", "/work/etc/shadow", false },
		{ "//etc/./ssh/", "/etc/ssh/key", true },
		{ "/home/*/.ssh", "/home/a/.ssh/id", true },
		{ "/home/*/.ssh", "/home/a/b/.ssh", false },
		{ "/work/*", "/work/.env", true },
		{ "/work/**/*.pem", "/work/a.pem", true },
		{ "/work/**/*.pem", "/work/a/b/c.pem", true },
		{ "/work/**/*.pem", "/work/a/b/c.txt", false },
		{ ".env", "/a/b/.env", true },
		{ ".git/config", "/a/.git/.git/config", true },
		{ ".git/config", "/a/.git/x/config", false },
		{ "/work/../etc", "/etc/shadow", true },
		{ "../.env", "/work/.env", true },
		{ "/", "/anything", true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct glob glob;

		ck_assert_int_eq(glob_init(&glob, cases[i].pattern), 0);
		ck_assert_msg(glob_matched(&glob, glob_run(&glob, cases[i].path)) ==
				      cases[i].matches,
			      "%s against %s", cases[i].pattern, cases[i].path);
		glob_fini(&glob);
	}
}

UNIT_TEST(an_empty_pattern_is_refused)
{
	struct glob glob;

	ck_assert_int_eq(glob_init(&glob, ""), -EINVAL);
}
