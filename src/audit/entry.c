#include "audit/entry.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "audit/line.h"

const struct json *entry_member(const struct json *object, const char *key)
{
	if (!object || object->type != JSON_OBJECT)
		return NULL;
	for (const struct json *member = object->first; member; member = member->next)
		if (member->key[0] == key[0] && strcmp(member->key, key) == 0)
			return member;
	return NULL;
}

const char *entry_text(const struct json *object, const char *key)
{
	const struct json *member = entry_member(object, key);

	return member && member->text ? member->text : "";
}

int64_t entry_number(const struct json *object, const char *key)
{
	return strtoll(entry_text(object, key), NULL, 0);
}

bool entry_is_refusal(const struct entry *entry)
{
	return entry->verdict[0] && strcmp(entry->verdict, "allow") != 0;
}

static int entry_fill(struct entry *entry, const struct json *json, struct error *error)
{
	const struct json *paths = entry_member(json, "paths");

	entry->json = json;
	entry->type = entry_text(json, "type");
	entry->time = line_parse_time(entry_text(json, "time"));
	entry->container = entry_text(json, "container");
	entry->exec = entry_text(json, "exec");
	entry->call = entry_text(json, "call");
	entry->comm = entry_text(json, "comm");
	entry->pid = entry_number(json, "pid");
	entry->tid = entry_number(json, "tid");
	entry->syscall = entry_text(json, "syscall");
	entry->effect = entry_text(json, "effect");
	entry->verdict = entry_text(json, "verdict");
	entry->rule = entry_text(json, "rule");
	entry->error_name = entry_text(json, "errno");
	entry->args = entry_member(json, "args");
	entry->paths = paths && paths->type == JSON_ARRAY ? paths : NULL;

	if (!entry->type[0] || !entry_member(json, "seq"))
		return error_set(error, -EBADMSG, "not an audit record: it lacks a seq or a type");
	if (strcmp(entry->type, "start") == 0 && entry_number(json, "format") > AUDIT_FORMAT)
		return error_set(error, -EPROTO,
				 "the log's format is %" PRId64 "; this Picket reads %d",
				 entry_number(json, "format"), AUDIT_FORMAT);
	return 0;
}

int entry_parse(const char *line, size_t size, entry_visitor *visit, void *context,
		struct error *error)
{
	struct entry entry = { .line = line, .line_size = size };

	struct json *json = json_parse("record", line, size, error);
	if (!json)
		return error_set(error, -EBADMSG, "not an audit record: it is not JSON");

	int result = entry_fill(&entry, json, error);
	if (result == 0)
		result = visit(&entry, context, error);
	json_free(json);
	return result;
}

int entries_read(struct stream *log, entry_visitor *visit, void *context, struct error *error)
{
	const char *line;
	size_t size;
	int result;

	while ((result = stream_next(log, &line, &size, error)) > 0) {
		result = entry_parse(line, size, visit, context, error);
		if (result < 0)
			return error_wrap(error, result, "%s: line %" PRIu64, log->name,
					  log->line_number);
	}
	/* What is left over is the start of a record, unless this is no log at all. */
	if (result == 0 && log->line_number == 0 && log->pending.size &&
	    log->pending.data[0] != '{')
		return error_set(error, -EBADMSG, "%s: not an audit log", log->name);
	return result;
}
