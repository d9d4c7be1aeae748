/*
 * Reads JSON into a tree. This module and json_writer are the only users of yajl.
 *
 * Reading is forgiving of absence and strict about types. Every accessor takes NULL, which
 * stands for a missing key or a null. A value of the wrong type records a failure in the
 * document, with the path that leads to it, and reads as absent. So a reader runs straight
 * through, and asks json_status once at the end; the first failure is the one reported:
 *
 *	config.json: process.user.uid: expected a number, not a string
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/auto.h"
#include "base/error.h"
#include "base/strv.h"

#define JSON_SIZE_MAX (4 * MIB)
#define JSON_DEPTH_MAX 64
#define JSON_VALUES_MAX 100000

enum json_type {
	JSON_NULL,
	JSON_BOOLEAN,
	JSON_NUMBER,
	JSON_STRING,
	JSON_ARRAY,
	JSON_OBJECT
};

struct json_document;

struct json {
	enum json_type type;
	char *key; /* within an object; else NULL */
	char *text; /* of a scalar: a string's bytes, a number's digits, "true" or "false" */
	size_t length; /* of the text; or the number of members */
	struct json *parent, *first, *next;
	struct json_document *document;
};

/* Both return the root, or NULL with `error` set. `name` and `error` must outlive the tree. */
struct json *json_parse(const char *name, const char *text, size_t size, struct error *error);
struct json *json_load(const char *path, struct error *error);

/* json_parse() with no limit on the number of values, for what Picket itself has written. */
struct json *json_parse_own(const char *name, const char *text, size_t size, struct error *error);

/* Frees a tree, given its root. */
void json_free(struct json *root);
DEFINE_AUTO(struct json *, json_free)

/* Returns 0, or the negative errno of the first failure. */
int json_status(const struct json *node);

/* Records a failure at `node`, unless there has been one. */
void json_fail(const struct json *node, const char *format, ...) PRINTF(2, 3);

/* Records -ENOMEM, and returns false, unless `succeeded`. */
bool json_allocated(const struct json *node, bool succeeded);

/* Returns a member, as runc would: case does not matter, and of two the later wins. */
const struct json *json_get(const struct json *object, const char *key);

/* The same, but if `object` is there and the member is not, that is a failure. */
const struct json *json_require(const struct json *object, const char *key);

/* Returns the first member of an array or object, and the next. Nulls are passed over. */
const struct json *json_first(const struct json *parent, enum json_type type);
const struct json *json_next(const struct json *member);

#define json_for_each(member, parent, type)                                \
	for (const struct json *member = json_first(parent, type); member; \
	     member = json_next(member))

/* Returns zeroed room for one `size` per member, for the caller to free; NULL for none. */
void *json_room(const struct json *parent, enum json_type type, size_t size);

/* An absent value reads as NULL, false or 0. A string may not hold a NUL. */
const char *json_string(const struct json *node);
bool json_boolean(const struct json *node);
uint64_t json_unsigned(const struct json *node, uint64_t maximum);
int64_t json_signed(const struct json *node, int64_t minimum, int64_t maximum);

/* Whether this is 2^64-1, perhaps as rounded by a tool that has only doubles, such as jq. */
bool json_is_unlimited(const struct json *node);

/* Returns a copy of a string for the caller to free, or NULL if it is absent or empty. */
char *json_string_copy(const struct json *node);

/* Appends an array of strings to `list`. */
void json_strings(const struct json *array, struct strv *list);
