#include "unit.h"

#include "base/hostfile.h"
#include "base/macro.h"
#include "doctor/engines.h"
#include "doctor/toml.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define V2_TABLE "[plugins.\"io.containerd.grpc.v1.cri\".containerd.runtimes.safe]\n"
#define V3_TABLE "  [plugins.'io.containerd.cri.v1.runtime'.containerd.runtimes.safe]\n"
#define OWN_SHIM "runtime_type = 'io.containerd.picket.v1'\n"

UNIT_TEST(toml_is_flattened)
{
	static const char *const wanted[] = {
		"a=1",	     "b=x # y",	  "b=\"z",	     "t.u.v.w=true",
		"t.u.i.j=k", "t.u.i.l=2", "t.u.m=two\nlines"
	};
	struct strv got = { 0 };

	ck_assert_int_eq(
		toml_flatten("a = 1 # one\r\nb = [ # first\n 'x # y',\n \"\\\"z\" ]\n[ t.\"u\" ]\n"
			     "v . w = true\ni = { j = 'k', l = [2] }\nm = '"
			     "''two\nlines''"
			     "'",
			     &got),
		0);
	ck_assert_uint_eq(got.count, ARRAY_SIZE(wanted));
	for (size_t i = 0; i < got.count; i++)
		ck_assert_str_eq(got.items[i], wanted[i]);
	strv_fini(&got);
}

UNIT_TEST(broken_toml_comes_to_an_end)
{
	static const char alphabet[] = "[]{}='\"\\#,\n a";
	unsigned seed = 1;

	for (int round = 0; round < 20000; round++) {
		struct strv got = { 0 };
		char text[40] = "";

		for (int i = rand_r(&seed) % sizeof(text); i-- > 0;)
			text[i] = alphabet[rand_r(&seed) % strlen(alphabet)];
		ck_assert_int_eq(toml_flatten(text, &got), 0);
		strv_fini(&got);
	}
}

UNIT_TEST(a_handler_counts_only_where_containerd_looks)
{
	static const struct {
		const char *text;
		enum finding finding;
		const char *words;
	} cases[] = {
		{ "version = 2\n" V2_TABLE OWN_SHIM, WELL, "config.toml has a handler" },
		{ "version = 3\n" V3_TABLE OWN_SHIM, WELL, "config.toml has a handler" },
		{ "version = 3\n" V3_TABLE "options.BinaryName = '/bin/picket'", WELL,
		  "has a handler" },
		{ "version = 3\nimports = ['m*.toml']", WELL, "more.toml has a handler" },
		{ "version = 3\n" V2_TABLE OWN_SHIM, WARNING, "ignores; use " },
		{ "version = 2\n" V3_TABLE OWN_SHIM, WARNING, "ignores; use " },
		{ "version = 3\n" V3_TABLE "#" OWN_SHIM, WARNING, "containerd-v3.toml to" },
		{ "version = 2 # picket", WARNING, "containerd.toml to" },
		{ "version = 2\ndisabled_plugins = ['cri']\n" V2_TABLE OWN_SHIM, WARNING,
		  "CRI off" },
	};
	char folder[] = "/tmp/doctor-XXXXXX";
	struct error note = { 0 };

	ck_assert(mkdtemp(folder) && chdir(folder) == 0);
	ck_assert_int_eq(hostfile_replace("more.toml", "version = 2\n" V2_TABLE OWN_SHIM, 0600), 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ck_assert_int_eq(hostfile_replace("config.toml", cases[i].text, 0600), 0);
		ck_assert_int_eq(engine_check_containerd_file("config.toml", &note),
				 cases[i].finding);
		ck_assert_msg(strstr(note.text, cases[i].words), "case %zu: %s", i, note.text);
	}
	ck_assert(unlink("config.toml") == 0 && unlink("more.toml") == 0 && rmdir(folder) == 0);
}
