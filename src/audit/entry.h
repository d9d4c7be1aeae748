/* Reading the records of a log. The log may come from anywhere: a missing or mistyped field reads
 * as absent, and all text is the guest's until it has been through base/visible.h.
 *
 *	AUTO(stream_close) struct stream log = { 0 };
 *	stream_open(&log, path, error);
 *	entries_read(&log, visit, context, error);
 */
#pragma once

#include "audit/stream.h"
#include "base/json.h"

/* Strings are "" where the record has none. An entry lasts as long as the visit. */
struct entry {
	const char *line; /* as stored */
	size_t line_size;
	const struct json *json;

	const char *type;
	int64_t time; /* nanoseconds since the epoch, or -1 */
	const char *container, *exec, *call, *comm;
	int64_t pid, tid;
	const char *syscall, *effect, *verdict, *rule, *error_name;
	const struct json *args, *paths;
};

/* Returns 0 to go on, or a negative errno, with the error set, to stop. */
typedef int entry_visitor(const struct entry *entry, void *context, struct error *error);

/* Visits each whole record. Fails at a line that is no record, or at a log of a later format. */
int entries_read(struct stream *log, entry_visitor *visit, void *context, struct error *error);

/* Visits the one record in `line`. */
int entry_parse(const char *line, size_t size, entry_visitor *visit, void *context,
		struct error *error);

/* A member of `object`, which may be anything or NULL: the node or NULL, its text or "", and its
 * value or 0. */
const struct json *entry_member(const struct json *object, const char *key);
const char *entry_text(const struct json *object, const char *key);
int64_t entry_number(const struct json *object, const char *key);

/* Whether the record is of a call, a lookup or a connection that was not allowed. */
bool entry_is_refusal(const struct entry *entry);
