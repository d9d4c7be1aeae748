#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "policy/settings.h"
#include "unit.h"

static struct settings settings;
static struct error error;

static void sample_load(void)
{
	settings.policy = strdup(unit_source_path("tests/samples/policy-1.json"));
	ck_assert_msg(settings_resolve(&settings, OVERLAY_NONE, &error) == 0, "%s", error.text);
}

static int policy_read(const char *text)
{
	AUTO(json_free) struct json *root = json_parse("p", text, strlen(text), &error);

	return settings_read_policy(&settings, root);
}

UNIT_TEST(the_sample_of_version_1_is_read)
{
	sample_load();
	ck_assert_str_eq(settings.allow.items[1], "10.1.2.3:5432");
	ck_assert_uint_eq(settings.timeout, 5400 * NS_PER_SECOND);
	ck_assert_uint_eq(settings.bandwidth, 10 * MIB);
	ck_assert_uint_eq(settings.disk, GIB);
	ck_assert_int_eq(settings.audit_level, AUDIT_DETAIL_EFFECTS);
	ck_assert_int_eq(settings.overlay, OVERLAY_MEMORY);
	ck_assert_ptr_nonnull(strstr(settings.audit_key, "/tests/samples/audit.key"));
}

UNIT_TEST(a_flag_replaces_a_value_and_extends_a_list)
{
	settings_set(&settings, "timeout", "0", &error);
	settings_set(&settings, "overlay", "none", &error);
	settings_set(&settings, "allow", "api.example.org", &error);
	sample_load();
	ck_assert_uint_eq(settings.timeout, 0);
	ck_assert_int_eq(settings.overlay, OVERLAY_NONE);
	ck_assert_uint_eq(settings.allow.count, 3);
}

UNIT_TEST(the_largest_number_means_no_limit)
{
	ck_assert_int_eq(
		policy_read("{\"timeout\": 18446744073709551615, \"disk\": 18446744073709551615}"),
		0);
	ck_assert_uint_eq(settings.timeout, 0);
	ck_assert_uint_eq(settings.disk, GIB * GIB);
}

UNIT_TEST(a_typo_in_the_file_is_an_error)
{
	static const char *const cases[][2] = {
		{ "{\"deny_path\": null}",
		  "p: deny_path: no such setting; did you mean deny-path?" },
		{ "{\"timeout\": 1, \"timeout\": 0}", "p: timeout: the key appears twice" },
		{ "{\"audit\": true}", "p: audit: expected a string, not true" },
		{ "{\"deny-path\": [\"\"]}", "p: deny-path[0]: the value is empty" },
		{ "{\"version\": 2}", "p: version: this Picket reads version 1" },
		{ "[1]", "p: expected an object, not a list" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ck_assert_int_eq(policy_read(cases[i][0]), -EINVAL);
		ck_assert_str_eq(error.text, cases[i][1]);
	}
}

UNIT_TEST(an_annotation_may_tighten)
{
	static const char *const cases[][2] = {
		{ "io.picket.allow", "a.example.net, b.example.net:443" },
		{ "io.picket.timeout", "10s" },
		{ "io.picket.audit-level", "all" },
		{ "io.picket.deny-exec", "/bin/a,/bin/b" },
		{ "io.picket.platform", "ptrace" },
		{ "org.example.anything", "at all" },
	};

	sample_load();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		ck_assert_int_eq(settings_annotate(&settings, cases[i][0], cases[i][1], &error), 0);
	ck_assert_uint_eq(settings.allow.count, 4);
	ck_assert_uint_eq(settings.deny_exec.count, 3);
	ck_assert_uint_eq(settings.timeout, 10 * NS_PER_SECOND);
	ck_assert_int_eq(settings.audit_level, AUDIT_DETAIL_ALL);
}

UNIT_TEST(an_annotation_never_widens)
{
	static const char *const cases[][3] = {
		{ "io.picket.allow", "a.example.net,evil.org", "--grantable 'evil.org'" },
		{ "io.picket.allow", "public", "--grantable 'public'" },
		{ "io.picket.grantable", "public", "--grantable" },
		{ "io.picket.timeout", "2h", "--timeout 2h" },
		{ "io.picket.timeout", "0", "--timeout 0" },
		{ "io.picket.overlay", "none", "--overlay none" },
		{ "io.picket.link", "packet", "--link packet" },
		{ "io.picket.audit", "/etc/passwd", "--audit" },
		{ "io.picket.secret", "A=/etc/shadow@a.example.net", "--secret" },
		{ "io.picket.publish", "80:80", "--publish" },
		{ "io.picket.dns", "10.0.0.9", "--dns" },
	};

	sample_load();

	AUTO(free) char *before = settings_to_json(&settings);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		ck_assert_int_eq(settings_annotate(&settings, cases[i][0], cases[i][1], &error),
				 -EPERM);
		ck_assert_msg(strstr(error.text, cases[i][2]), "%s", error.text);
	}
	ck_assert_int_lt(settings_annotate(&settings, "io.picket.policy", "/tmp/p", &error), 0);

	AUTO(free) char *after = settings_to_json(&settings);

	ck_assert_str_eq(before, after);
}

UNIT_TEST(only_a_restriction_can_be_inherited)
{
	struct strv entries = { 0 };

	strv_add(&entries, "timeout=2h");
	strv_add(&entries, "disk=1M");
	sample_load();
	ck_assert_int_eq(settings_inherit(&settings, &entries, &error), 0);
	ck_assert_uint_eq(settings.timeout, 5400 * NS_PER_SECOND);
	ck_assert_uint_eq(settings.disk, MIB);
	strv_add(&entries, "allow=public");
	ck_assert_int_eq(settings_inherit(&settings, &entries, &error), -EPERM);
	strv_fini(&entries);
}

UNIT_TEST(an_annotation_lifts_no_limit)
{
	ck_assert_int_eq(settings_annotate(&settings, "io.picket.memory", "max", &error), -EPERM);
	ck_assert_int_eq(settings_annotate(&settings, "io.picket.cpus", "1.5", &error), 0);
	ck_assert_int_eq(settings_annotate(&settings, "io.picket.cpus", "2", &error), -EPERM);
}
