#include "policy/pattern.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/auto.h"

#define READINGS_MAX 1024
#define COMPONENTS_MAX 62
#define BLANKS " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define USER_NAME_BYTES "abcdefghijklmnopqrstuvwxyz0123456789_-"

static const char *character_after(const char *at)
{
	return at + (at[0] == '\\' && at[1] ? 2 : 1);
}

/* The first of `wanted` that is not escaped, or the end. */
static const char *find_bare(const char *at, const char *wanted)
{
	while (*at && !strchr(wanted, *at))
		at = character_after(at);
	return at;
}

/* The same, outside braces and brackets. One that never closes is an ordinary character. */
static const char *find_outside(const char *at, const char *wanted)
{
	size_t length = strnlen(at, PATH_MAX);
	const char *last_brace = memrchr(at, '}', length) ?: at;
	const char *last_bracket = memrchr(at, ']', length) ?: at;
	unsigned depth = 0;
	bool in_set = false;

	for (; *at && (depth || in_set || !strchr(wanted, *at)); at = character_after(at)) {
		if (in_set)
			in_set = *at != ']';
		else if (*at == '[')
			in_set = at < last_bracket;
		else if (*at == '{')
			depth += at < last_brace;
		else if (*at == '}')
			depth -= depth > 0;
	}
	return at;
}

static int add_trimmed(struct strv *patterns, const char *start, const char *end)
{
	if (strncmp(start, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
		start += strlen(BYTE_ORDER_MARK);
	while (start < end && strchr(BLANKS, *start))
		start++;

	const char *kept = start;

	for (const char *at = start; at < end; at = character_after(at))
		kept = strchr(BLANKS, *at) ? kept : character_after(at);

	AUTO(free) char *pattern = strndup(start, kept - start);
	return !pattern ? -ENOMEM : *pattern ? strv_add(patterns, pattern) : 0;
}

int pattern_split(const char *text, struct strv *patterns)
{
	int result = 0;

	for (const char *end; result == 0 && *text; text = end + (*end != '\0')) {
		end = find_outside(text, ",\n");
		result = add_trimmed(patterns, text, end);
	}
	return result;
}

static PRINTF(2, 3) int add_reading(struct strv *readings, const char *format, ...)
{
	AUTO(free) char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&text, format, arguments) < 0)
		text = NULL;
	va_end(arguments);
	if (!text)
		return -ENOMEM;
	if (!*text || strv_contains(readings, text))
		return 0;
	return readings->count < READINGS_MAX ? strv_add(readings, text) : -E2BIG;
}

/* Nobody lists a pattern that matches everything, so "*,v" is one name. */
static int read_list(const char *text, struct strv *readings)
{
	struct strv items = { 0 };
	int result = pattern_split(text, &items);
	bool is_list = true;

	for (size_t i = 0; i < items.count && items.count > 1; i++)
		is_list &= items.items[i][strspn(items.items[i], "*/.")] != '\0';
	for (size_t i = 0; result == 0 && is_list && i < items.count; i++)
		result = add_reading(readings, "%s", items.items[i]);
	strv_fini(&items);
	return result;
}

/* Quotes that no shell has taken off. */
static int read_quotes(const char *text, struct strv *readings)
{
	int length = (int)strlen(text);

	if (length < 2 || !strchr("'\"", text[0]) || text[length - 1] != text[0])
		return 0;
	return add_reading(readings, "%.*s", length - 2, text + 1);
}

/* Expands the first pair. The others have their turn in the readings that this adds. */
static int read_braces(const char *text, struct strv *readings)
{
	for (const char *open = text; *(open = find_bare(open, "{")); open++) {
		const char *close = find_outside(open + 1, "}");
		int result = 0;

		if (!*close || find_outside(open + 1, ",}") == close)
			continue;
		for (const char *at = open, *end; result == 0 && at < close; at = end) {
			end = MIN(find_outside(at + 1, ",}"), close);
			result = add_reading(readings, "%.*s%.*s%s", (int)(open - text), text,
					     (int)(end - at - 1), at + 1, close + 1);
		}
		return result;
	}
	return 0;
}

/* Two stars within a component are meant to cross folders too. */
static int read_stars(const char *text, struct strv *readings)
{
	for (const char *at = text; *(at = find_bare(at, "*"));) {
		const char *rest = at + strspn(at, "*");
		bool begins = at == text || at[-1] == '/';
		bool ends = !*rest || *rest == '/';

		if (rest - at > 1 && *rest && !(begins && ends && rest - at == 2))
			return add_reading(readings, "%.*s%s**%s%s", (int)(at - text), text,
					   begins ? "" : "*/", ends ? "" : "/*", rest);
		at = rest;
	}
	return 0;
}

/* In any one component, brackets may be a part of the name, as in app/[id]/page.js. */
static int read_brackets(const char *text, struct strv *readings)
{
	int result = 0;

	for (const char *at = text; result == 0 && *(at = find_bare(at, "["));) {
		AUTO(buffer_fini) struct buffer start = { 0 };

		buffer_add(&start, text, at - text);
		for (; *at && *at != '/'; at = character_after(at)) {
			buffer_add_text(&start, strchr("[,", *at) ? "\\" : "");
			buffer_add(&start, at, character_after(at) - at);
		}
		result = start.failed ? -ENOMEM : add_reading(readings, "%s%s", start.data, at);
	}
	return result;
}

int pattern_read(const char *text, struct strv *readings, struct error *error)
{
	int result = strv_add(readings, text);

	for (size_t i = 0; result == 0 && i < readings->count; i++) {
		const char *reading = readings->items[i];

		result = read_list(reading, readings) ?: read_quotes(reading, readings) ?: read_braces(reading, readings)
			?: read_stars(reading, readings) ?: read_brackets(reading, readings);
	}
	if (result == -E2BIG)
		return error_set(error, result,
				 "it stands for more than %d patterns; give its parts one by one",
				 READINGS_MAX);
	return result < 0 ? error_set(error, result, "out of memory") : 0;
}

static bool has_range(const char *text)
{
	for (const char *at = text; *(at = find_bare(at, "{")); at++) {
		const char *dots = at + 1;

		while (isalnum((unsigned char)*dots))
			dots++;
		if (dots > at + 1 && dots[0] == '.' && dots[1] == '.' &&
		    isalnum((unsigned char)dots[2]))
			return true;
	}
	return false;
}

static int check_reading(const char *text, struct error *error)
{
	size_t user = text[0] == '~' ? strspn(text + 1, USER_NAME_BYTES) : 0;
	unsigned components = 0;

	for (const char *at = text; *at; at = character_after(at)) {
		components += *at != '/' && (at == text || at[-1] == '/');
		if (*at == '\\' && (!at[1] || isalnum((unsigned char)at[1])))
			return error_set(
				error, -EINVAL,
				"\"%s\": write / between folders, or \\\\ for a backslash in a name",
				text);
	}
	if (components > COMPONENTS_MAX)
		return error_set(error, -EINVAL, "a pattern may have at most %d components",
				 COMPONENTS_MAX);
	if (text[0] == '!')
		return error_set(
			error, -EINVAL,
			"\"%s\": a pattern makes no exception; for a name that begins so, write \\%s",
			text, text);
	if (user && (text[1 + user] == '/' || !text[1 + user]))
		return error_set(
			error, -EINVAL,
			"\"%s\": write /home/%s, or ~%s for any home folder, or \\%s for that name",
			text, text + 1, text + 1 + user, text);
	if (has_range(text))
		return error_set(error, -EINVAL,
				 "\"%s\": braces take no range; write it like [1-3] or {1,2,3}",
				 text);
	return 0;
}

int pattern_check_path(const char *text, struct error *error)
{
	struct strv readings = { 0 };

	if (!text[strspn(text, BLANKS ",")])
		return error_set(error, -EINVAL, "the value is empty");
	if (strlen(text) >= PATH_MAX)
		return error_set(error, -EINVAL, "a pattern may have at most %d bytes",
				 PATH_MAX - 1);

	int result = pattern_read(text, &readings, error);

	for (size_t i = 0; result == 0 && i < readings.count; i++)
		result = check_reading(readings.items[i], error);
	strv_fini(&readings);
	return result;
}

/* "git push" and "/bin/rm -rf" are commands; "/opt/My App/run" is a path. */
static int check_no_arguments(const char *text, struct error *error)
{
	const char *space = find_outside(text, " ");
	int length = (int)(space - text);

	if (!*space || (memchr(text, '/', length) && space[1] != '-'))
		return 0;
	return error_set(
		error, -EINVAL,
		"\"%s\": a rule cannot see arguments; write %.*s, or put \\ before a space in a name",
		text, length, text);
}

int pattern_check_program(const char *text, struct error *error)
{
	struct strv programs = { 0 };
	int result = pattern_check_path(text, error) ?: pattern_split(text, &programs);

	for (size_t i = 0; result == 0 && i < programs.count; i++)
		result = check_no_arguments(programs.items[i], error);
	strv_fini(&programs);
	return result;
}

void pattern_add_literal(struct buffer *pattern, const char *path)
{
	for (; *path; path++) {
		buffer_add_text(pattern, strchr("\\*?[{," BLANKS, *path) ? "\\" : "");
		buffer_add(pattern, path, 1);
	}
}
