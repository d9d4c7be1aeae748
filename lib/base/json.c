#include "base/json.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <yajl/yajl_parse.h>

#include "base/auto.h"
#include "base/hostfile.h"
#include "base/io.h"

#define PATH_TEXT_MAX 256

struct json_document {
	const char *name;
	struct error *error;
	int status;
};

/* The tree so far. Members are appended through `link`, so each costs the same. */
struct builder {
	struct json_document *document;
	struct json *root, *open;
	struct json **link;
	char *key;
	size_t depth, values, values_max;
	const char *complaint;
};

static const char *const type_names[] = {
	[JSON_NULL] = "null",	    [JSON_BOOLEAN] = "true or false", [JSON_NUMBER] = "a number",
	[JSON_STRING] = "a string", [JSON_ARRAY] = "a list",	      [JSON_OBJECT] = "an object",
};

static bool builder_refuse(struct builder *builder, const char *complaint)
{
	builder->complaint = complaint;
	return false;
}

static struct json *builder_add(struct builder *builder, enum json_type type, const void *text,
				size_t length)
{
	if (++builder->values > builder->values_max) {
		builder_refuse(builder, "too many values");
		return NULL;
	}

	struct json *node = calloc(1, sizeof(*node) + length + 1);

	if (!node) {
		builder_refuse(builder, "out of memory");
		return NULL;
	}
	*node = (struct json){
		.type = type,
		.key = TAKE(builder->key),
		.text = memcpy(node + 1, text, length),
		.length = length,
		.parent = builder->open,
		.document = builder->document,
	};
	if (node->parent)
		node->parent->length++;
	*builder->link = node;
	builder->link = &node->next;
	return node;
}

static int builder_open(struct builder *builder, enum json_type type)
{
	if (++builder->depth > JSON_DEPTH_MAX)
		return builder_refuse(builder, "nested too deeply");

	struct json *node = builder_add(builder, type, "", 0);

	if (!node)
		return false;
	builder->open = node;
	builder->link = &node->first;
	return true;
}

static int on_null(void *builder)
{
	return builder_add(builder, JSON_NULL, "", 0) != NULL;
}

static int on_boolean(void *builder, int value)
{
	const char *text = value ? "true" : "false";

	return builder_add(builder, JSON_BOOLEAN, text, strlen(text)) != NULL;
}

static int on_number(void *builder, const char *text, size_t length)
{
	return builder_add(builder, JSON_NUMBER, text, length) != NULL;
}

static int on_string(void *builder, const unsigned char *text, size_t length)
{
	return builder_add(builder, JSON_STRING, text, length) != NULL;
}

static int on_key(void *context, const unsigned char *text, size_t length)
{
	struct builder *builder = context;

	if (memchr(text, '\0', length))
		return builder_refuse(builder, "a key holds a NUL character");
	builder->key = strndup((const char *)text, length);
	return builder->key || builder_refuse(builder, "out of memory");
}

static int on_object(void *builder)
{
	return builder_open(builder, JSON_OBJECT);
}

static int on_array(void *builder)
{
	return builder_open(builder, JSON_ARRAY);
}

static int on_close(void *context)
{
	struct builder *builder = context;

	builder->link = &builder->open->next;
	builder->open = builder->open->parent;
	builder->depth--;
	return true;
}

static const yajl_callbacks builder_callbacks = {
	.yajl_null = on_null,
	.yajl_boolean = on_boolean,
	.yajl_number = on_number,
	.yajl_string = on_string,
	.yajl_start_map = on_object,
	.yajl_map_key = on_key,
	.yajl_end_map = on_close,
	.yajl_start_array = on_array,
	.yajl_end_array = on_close,
};

static void report_syntax(const struct builder *builder, yajl_handle parser, const char *text,
			  size_t offset)
{
	char *message = (char *)yajl_get_error(parser, false, NULL, 0);
	const char *cause = builder->complaint;
	size_t line = 1, column = 1;

	for (size_t i = 0; i + 1 < offset; i++) {
		line += text[i] == '\n';
		column = text[i] == '\n' ? 1 : column + 1;
	}
	if (!cause && message) {
		const char *colon = strstr(message, ": ");

		message[strcspn(message, "\n")] = '\0';
		cause = colon ? colon + strlen(": ") : message;
	}
	error_set(builder->document->error, -EINVAL, "%s:%zu:%zu: invalid JSON: %s",
		  builder->document->name, line, column, cause ? cause : "out of memory");
	yajl_free_error(parser, (unsigned char *)message);
}

static bool builder_run(struct builder *builder, const char *text, size_t size)
{
	yajl_handle parser = yajl_alloc(&builder_callbacks, NULL, builder);
	bool parsed = false;

	/* Paths and environments are bytes, whatever JSON says. */
	yajl_config(parser, yajl_dont_validate_strings, true);
	if (yajl_parse(parser, (const unsigned char *)text, size) != yajl_status_ok)
		report_syntax(builder, parser, text, yajl_get_bytes_consumed(parser));
	else if (yajl_complete_parse(parser) != yajl_status_ok)
		report_syntax(builder, parser, text, size);
	else
		parsed = true;
	yajl_free(parser);
	free(builder->key);
	return parsed;
}

static void tree_free(struct json *node)
{
	while (node) {
		struct json *child = TAKE(node->first);
		struct json *after = node->next ? node->next : node->parent;

		if (!child) {
			free(node->key);
			free(node);
		}
		node = child ? child : after;
	}
}

static struct json *parse(const char *name, const char *text, size_t size, size_t values_max,
			  struct error *error)
{
	if (size >= 2 && (!memcmp(text, "\xff\xfe", 2) || !memcmp(text, "\xfe\xff", 2))) {
		error_set(error, -EINVAL, "%s: the file is UTF-16; save it as UTF-8", name);
		return NULL;
	}
	if (size >= strlen(UTF8_BOM) && !memcmp(text, UTF8_BOM, strlen(UTF8_BOM))) {
		text += strlen(UTF8_BOM);
		size -= strlen(UTF8_BOM);
	}

	struct builder builder = { .document = malloc(sizeof(*builder.document)),
				   .values_max = values_max };

	if (!builder.document) {
		error_set(error, -ENOMEM, "%s: out of memory", name);
		return NULL;
	}
	*builder.document = (struct json_document){ .name = name, .error = error };
	builder.link = &builder.root;
	if (builder_run(&builder, text, size))
		return builder.root;
	tree_free(builder.root);
	free(builder.document);
	return NULL;
}

struct json *json_parse(const char *name, const char *text, size_t size, struct error *error)
{
	return parse(name, text, size, JSON_VALUES_MAX, error);
}

struct json *json_parse_own(const char *name, const char *text, size_t size, struct error *error)
{
	return parse(name, text, size, SIZE_MAX, error);
}

struct json *json_load(const char *path, struct error *error)
{
	AUTO(free) char *text = NULL;
	size_t size = 0;
	int status = hostfile_read(path, JSON_SIZE_MAX, &text, &size);

	if (status == -EFBIG)
		error_set(error, status, "%s: larger than %zu bytes", path, JSON_SIZE_MAX);
	else if (status < 0)
		error_set(error, status, "%s: %s", path, strerror(-status));
	return status < 0 ? NULL : json_parse(path, text, size, error);
}

void json_free(struct json *root)
{
	if (root)
		free(root->document);
	tree_free(root);
}

int json_status(const struct json *node)
{
	return node->document->status;
}

static size_t member_index(const struct json *member)
{
	size_t index = 0;

	for (const struct json *other = member->parent->first; other != member; other = other->next)
		index++;
	return index;
}

/* Spells the way from the root to `node`, as in "mounts[2].options". */
static void path_format(const struct json *node, char *path, size_t size)
{
	const struct json *steps[JSON_DEPTH_MAX];
	size_t depth = 0, used = 0;

	for (; node->parent; node = node->parent)
		steps[depth++] = node;
	path[0] = '\0';
	while (depth > 0 && used < size) {
		node = steps[--depth];
		if (node->key)
			used += snprintf(path + used, size - used, "%s%s", used ? "." : "",
					 node->key);
		else
			used += snprintf(path + used, size - used, "[%zu]", member_index(node));
	}
}

void json_fail(const struct json *node, const char *format, ...)
{
	struct json_document *document = node->document;
	AUTO(free) char *cause = NULL;
	char path[PATH_TEXT_MAX];
	va_list arguments;

	if (document->status < 0)
		return;
	va_start(arguments, format);
	if (vasprintf(&cause, format, arguments) < 0)
		cause = NULL;
	va_end(arguments);
	path_format(node, path, sizeof(path));
	document->status = error_set(document->error, -EINVAL, "%s: %s%s%s", document->name, path,
				     path[0] ? ": " : "", cause ? cause : "out of memory");
}

bool json_allocated(const struct json *node, bool succeeded)
{
	struct json_document *document = node->document;

	if (!succeeded && document->status == 0)
		document->status =
			error_set(document->error, -ENOMEM, "%s: out of memory", document->name);
	return succeeded;
}

static bool node_is(const struct json *node, enum json_type type)
{
	if (node && node->type != type)
		json_fail(node, "expected %s, not %s", type_names[type],
			  node->type == JSON_BOOLEAN ? node->text : type_names[node->type]);
	return node && node->type == type;
}

static const struct json *skip_nulls(const struct json *member)
{
	while (member && member->type == JSON_NULL)
		member = member->next;
	return member;
}

const struct json *json_first(const struct json *parent, enum json_type type)
{
	return node_is(parent, type) ? skip_nulls(parent->first) : NULL;
}

const struct json *json_next(const struct json *member)
{
	return skip_nulls(member->next);
}

const struct json *json_get(const struct json *object, const char *key)
{
	const struct json *found = NULL;

	json_for_each(member, object, JSON_OBJECT)
	{
		if (strcasecmp(member->key, key) == 0)
			found = member;
	}
	return found;
}

const struct json *json_require(const struct json *object, const char *key)
{
	const struct json *member = json_get(object, key);

	if (object && !member)
		json_fail(object, "\"%s\" is missing", key);
	return member;
}

void *json_room(const struct json *parent, enum json_type type, size_t size)
{
	void *room = NULL;

	if (json_first(parent, type)) {
		room = calloc(parent->length, size);
		json_allocated(parent, room != NULL);
	}
	return room;
}

const char *json_string(const struct json *node)
{
	if (!node_is(node, JSON_STRING))
		return NULL;
	if (strlen(node->text) == node->length)
		return node->text;
	json_fail(node, "holds a NUL character");
	return NULL;
}

bool json_boolean(const struct json *node)
{
	return node_is(node, JSON_BOOLEAN) && strcmp(node->text, "true") == 0;
}

bool json_is_unlimited(const struct json *node)
{
	return node && node->type == JSON_NUMBER && strtod(node->text, NULL) == (double)UINT64_MAX;
}

uint64_t json_unsigned(const struct json *node, uint64_t maximum)
{
	char *end;

	if (!node_is(node, JSON_NUMBER))
		return 0;
	errno = 0;

	uint64_t value = strtoull(node->text, &end, DECIMAL);

	if (!*end && errno == 0 && node->text[0] != '-' && value <= maximum)
		return value;
	if (maximum == UINT64_MAX && json_is_unlimited(node))
		return UINT64_MAX;
	json_fail(node, "%.32s is not a whole number from 0 to %" PRIu64, node->text, maximum);
	return 0;
}

int64_t json_signed(const struct json *node, int64_t minimum, int64_t maximum)
{
	char *end;

	if (!node_is(node, JSON_NUMBER))
		return 0;
	errno = 0;

	int64_t value = strtoll(node->text, &end, DECIMAL);

	if (!*end && errno == 0 && value >= minimum && value <= maximum)
		return value;
	json_fail(node, "%.32s is not a whole number from %" PRId64 " to %" PRId64, node->text,
		  minimum, maximum);
	return 0;
}

char *json_string_copy(const struct json *node)
{
	const char *text = json_string(node);
	char *copy = NULL;

	if (text && *text) {
		copy = strdup(text);
		json_allocated(node, copy != NULL);
	}
	return copy;
}

void json_strings(const struct json *array, struct strv *list)
{
	json_for_each(member, array, JSON_ARRAY)
	{
		const char *text = json_string(member);

		if (text)
			json_allocated(member, strv_add(list, text) == 0);
	}
}
