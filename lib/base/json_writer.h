/*
 * Builds a JSON text in memory. Each call takes the member's key, which is NULL for the
 * root and within a list. A failure shows only at the end, in json_writer_finish.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/strv.h"

struct json_writer {
	struct yajl_gen_t *generator;
	bool failed;
};

void json_writer_init(struct json_writer *writer, bool indented);

/* Returns the text, with no final newline, for the caller to free; NULL after a failure. */
char *json_writer_finish(struct json_writer *writer);

void json_begin_object(struct json_writer *writer, const char *key);
void json_end_object(struct json_writer *writer);
void json_begin_array(struct json_writer *writer, const char *key);
void json_end_array(struct json_writer *writer);

/* A NULL string leaves the member out. */
void json_put_string(struct json_writer *writer, const char *key, const char *value);
void json_put_strings(struct json_writer *writer, const char *key, const struct strv *values);
void json_put_signed(struct json_writer *writer, const char *key, int64_t value);
void json_put_unsigned(struct json_writer *writer, const char *key, uint64_t value);
void json_put_boolean(struct json_writer *writer, const char *key, bool value);

/* For a stranger's bytes: they may hold NULs, and what is not UTF-8 is replaced. */
void json_put_text(struct json_writer *writer, const char *key, const char *bytes, size_t size);

/* A value that is JSON already. */
void json_put_raw(struct json_writer *writer, const char *key, const char *json);
