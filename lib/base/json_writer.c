#include "base/json_writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <yajl/yajl_gen.h>

#include "base/auto.h"
#include "base/utf8.h"

static void writer_note(struct json_writer *writer, yajl_gen_status status)
{
	writer->failed |= status != yajl_gen_status_ok;
}

static void writer_text(struct json_writer *writer, const char *text)
{
	writer_note(writer,
		    yajl_gen_string(writer->generator, (const unsigned char *)text, strlen(text)));
}

/* Writes the key, if any. Returns whether to go on with the value. */
static bool writer_key(struct json_writer *writer, const char *key)
{
	if (key && !writer->failed)
		writer_text(writer, key);
	return !writer->failed;
}

void json_writer_init(struct json_writer *writer, bool indented)
{
	writer->generator = yajl_gen_alloc(NULL);
	writer->failed = !writer->generator;
	if (indented && !writer->failed) {
		yajl_gen_config(writer->generator, yajl_gen_beautify, true);
		yajl_gen_config(writer->generator, yajl_gen_indent_string, "  ");
	}
}

char *json_writer_finish(struct json_writer *writer)
{
	const unsigned char *text;
	char *copy = NULL;
	size_t length;

	if (!writer->failed &&
	    yajl_gen_get_buf(writer->generator, &text, &length) == yajl_gen_status_ok)
		copy = strndup((const char *)text, length - (length && text[length - 1] == '\n'));
	if (writer->generator)
		yajl_gen_free(writer->generator);
	return copy;
}

void json_begin_object(struct json_writer *writer, const char *key)
{
	if (writer_key(writer, key))
		writer_note(writer, yajl_gen_map_open(writer->generator));
}

void json_end_object(struct json_writer *writer)
{
	if (!writer->failed)
		writer_note(writer, yajl_gen_map_close(writer->generator));
}

void json_begin_array(struct json_writer *writer, const char *key)
{
	if (writer_key(writer, key))
		writer_note(writer, yajl_gen_array_open(writer->generator));
}

void json_end_array(struct json_writer *writer)
{
	if (!writer->failed)
		writer_note(writer, yajl_gen_array_close(writer->generator));
}

void json_put_string(struct json_writer *writer, const char *key, const char *value)
{
	if (value && writer_key(writer, key))
		writer_text(writer, value);
}

void json_put_strings(struct json_writer *writer, const char *key, const struct strv *values)
{
	json_begin_array(writer, key);
	for (size_t i = 0; i < values->count; i++)
		json_put_string(writer, NULL, values->items[i]);
	json_end_array(writer);
}

void json_put_signed(struct json_writer *writer, const char *key, int64_t value)
{
	if (writer_key(writer, key))
		writer_note(writer, yajl_gen_integer(writer->generator, value));
}

void json_put_unsigned(struct json_writer *writer, const char *key, uint64_t value)
{
	char digits[sizeof("18446744073709551615")];
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, value);

	if (writer_key(writer, key))
		writer_note(writer, yajl_gen_number(writer->generator, digits, length));
}

void json_put_boolean(struct json_writer *writer, const char *key, bool value)
{
	if (writer_key(writer, key))
		writer_note(writer, yajl_gen_bool(writer->generator, value));
}

void json_put_text(struct json_writer *writer, const char *key, const char *bytes, size_t size)
{
	AUTO(buffer_fini) struct buffer text = { 0 };

	utf8_repair(&text, bytes, size);
	writer->failed |= text.failed;
	if (writer_key(writer, key))
		writer_note(writer,
			    yajl_gen_string(writer->generator,
					    (const unsigned char *)(text.data ?: ""), text.size));
}

void json_put_raw(struct json_writer *writer, const char *key, const char *json)
{
	if (writer_key(writer, key))
		writer_note(writer, yajl_gen_number(writer->generator, json, strlen(json)));
}
