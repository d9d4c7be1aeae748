#include <string.h>

#include "base/json.h"
#include "base/json_writer.h"
#include "unit.h"

static struct error error;

static struct json *parse(const char *text)
{
	return json_parse("f", text, strlen(text), &error);
}

UNIT_TEST(a_file_from_windows_is_read)
{
	AUTO(json_free)
	struct json *root =
		parse("\xef\xbb\xbf{\r\n\"a\": null,\r\n\"B\": 18446744073709551615\r\n}\r\n");

	ck_assert_ptr_null(json_get(root, "a"));
	ck_assert_uint_eq(json_unsigned(json_get(root, "b"), UINT64_MAX), UINT64_MAX);
	ck_assert_int_eq(json_status(root), 0);
}

UNIT_TEST(no_limit_survives_rounding_by_jq)
{
	AUTO(json_free) struct json *root = parse("[18446744073709552000, 1.8446744073709552e+19]");

	json_for_each(member, root, JSON_ARRAY)
		ck_assert_uint_eq(json_unsigned(member, UINT64_MAX), UINT64_MAX);
	ck_assert_int_eq(json_status(root), 0);
}

UNIT_TEST(bad_syntax_names_the_place)
{
	ck_assert_ptr_null(parse("{\n \"a\": 1,\n ]"));
	ck_assert_ptr_nonnull(strstr(error.text, "f:3:2: invalid JSON"));
	ck_assert_ptr_null(parse(""));
	ck_assert_ptr_null(parse("{} {}"));
	ck_assert_ptr_null(parse("\xff\xfe{"));
	ck_assert_str_eq(error.text, "f: the file is UTF-16; save it as UTF-8");
}

UNIT_TEST(the_first_wrong_value_is_named_by_its_path)
{
	AUTO(json_free)
	struct json *root = parse("{\"a\": [{\"b\": 1}, {\"b\": \"x\"}, {\"b\": -1}]}");

	json_for_each(member, json_get(root, "a"), JSON_ARRAY)
		json_unsigned(json_get(member, "b"), 1);
	ck_assert_int_eq(json_status(root), -EINVAL);
	ck_assert_str_eq(error.text, "f: a[1].b: expected a number, not a string");
}

UNIT_TEST(a_nul_cannot_shorten_a_string)
{
	AUTO(json_free) struct json *root = parse("[\"/safe\\u0000/../etc\"]");

	ck_assert_ptr_null(json_string(root->first));
	ck_assert_str_eq(error.text, "f: [0]: holds a NUL character");
}

UNIT_TEST(nesting_has_a_limit)
{
	char text[2 * (JSON_DEPTH_MAX + 1) + 1] = "";

	memset(text, '[', JSON_DEPTH_MAX + 1);
	memset(text + JSON_DEPTH_MAX + 1, ']', JSON_DEPTH_MAX + 1);
	ck_assert_ptr_null(parse(text));
	ck_assert_ptr_nonnull(strstr(error.text, "nested too deeply"));
	text[strlen(text) - 1] = '\0';

	AUTO(json_free) struct json *root = parse(text + 1);

	ck_assert_ptr_nonnull(root);
}

UNIT_TEST(an_endless_file_is_refused)
{
	ck_assert_ptr_null(json_load("/dev/zero", &error));
	ck_assert_str_eq(error.text, "/dev/zero: larger than 4194304 bytes");
}

UNIT_TEST(the_writer_escapes)
{
	struct json_writer writer;

	json_writer_init(&writer, false);
	json_begin_object(&writer, NULL);
	json_put_string(&writer, "a", "\"\n");
	json_put_string(&writer, "absent", NULL);
	json_put_unsigned(&writer, "b", UINT64_MAX);
	json_end_object(&writer);

	AUTO(free) char *text = json_writer_finish(&writer);

	ck_assert_str_eq(text, "{\"a\":\"\\\"\\n\",\"b\":18446744073709551615}");
}
