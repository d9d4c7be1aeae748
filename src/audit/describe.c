#include "audit/describe.h"

#include <inttypes.h>
#include <string.h>

#include "audit/line.h"
#include "base/clock.h"
#include "base/visible.h"

enum {
	CLOCK_OFFSET = sizeof("2026-01-02T") - 1,
	CLOCK_LENGTH = sizeof("03:04:05.000006") - 1,
};

static void add_members(struct buffer *out, const struct json *parent);

/* Flags and addresses read better bare. A path never goes bare, whatever it looks like. */
static bool is_symbolic(const struct json *value)
{
	return value->key && !strstr(value->key, "path") && value->length > 0 &&
	       strspn(value->text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_|xabcdef") ==
		       value->length;
}

/* The JSON reader bounds the depth. */
// NOLINTNEXTLINE(misc-no-recursion)
static void add_value(struct buffer *out, const struct json *value)
{
	if (value->type == JSON_ARRAY || value->type == JSON_OBJECT) {
		buffer_add_text(out, value->type == JSON_ARRAY ? "[" : "{");
		add_members(out, value);
		buffer_add_text(out, value->type == JSON_ARRAY ? "]" : "}");
	} else if (value->type == JSON_STRING && !is_symbolic(value)) {
		visible_add_quoted(out, value->text, value->length);
	} else {
		buffer_add_text(out, value->type == JSON_NULL ? "null" : value->text);
	}
}

// NOLINTNEXTLINE(misc-no-recursion)
static void add_member(struct buffer *out, const struct json *member)
{
	if (member->key) {
		visible_add_text(out, member->key);
		buffer_add_text(out, "=");
	}
	add_value(out, member);
}

// NOLINTNEXTLINE(misc-no-recursion)
static void add_members(struct buffer *out, const struct json *parent)
{
	for (const struct json *member = parent->first; member; member = member->next) {
		add_member(out, member);
		if (member->next)
			buffer_add_text(out, ", ");
	}
}

static void add_word(struct buffer *out, const char *before, const char *text)
{
	if (!text[0])
		return;
	buffer_add_text(out, before);
	visible_add_text(out, text);
}

static void add_call(struct buffer *out, const struct entry *entry)
{
	add_word(out, " ", entry->syscall);
	buffer_add_text(out, "(");
	if (entry->args)
		add_members(out, entry->args);
	buffer_add_text(out, ")");

	if (strcmp(entry->type, "blocked") == 0)
		buffer_add_text(out, " <waiting>");
	else if (!entry_member(entry->json, "ret"))
		buffer_add_text(out, " = ?");
	add_word(out, " = ", entry_text(entry->json, "ret"));
	add_word(out, " ", entry->error_name);
}

static void add_event(struct buffer *out, const struct entry *entry)
{
	static const char *const shown_elsewhere[] = { "seq", "type",	 "time", "crc",
						       "pid", "verdict", "rule" };

	add_word(out, " --- ", entry->type);
	for (const struct json *member = entry->json->first; member; member = member->next) {
		bool shown = false;

		for (size_t i = 0; i < ARRAY_SIZE(shown_elsewhere); i++)
			shown |= strcmp(member->key, shown_elsewhere[i]) == 0;
		if (!shown) {
			buffer_add_text(out, " ");
			add_member(out, member);
		}
	}
}

void describe_entry(struct buffer *out, const struct entry *entry)
{
	if (entry->time >= 0)
		visible_add(out, entry_text(entry->json, "time") + CLOCK_OFFSET, CLOCK_LENGTH);
	add_word(out, " ", entry_text(entry->json, "pid"));
	if (entry->tid && entry->tid != entry->pid)
		add_word(out, "/", entry_text(entry->json, "tid"));
	add_word(out, " ", entry->comm);

	if (entry->syscall[0])
		add_call(out, entry);
	else
		add_event(out, entry);

	if (entry_is_refusal(entry) || entry->rule[0]) {
		add_word(out, " [", entry->verdict);
		add_word(out, ": ", entry->rule);
		buffer_add_text(out, "]");
	}
	/* Where a command begins is enough to find the number for --exec. */
	if (strcmp(entry->effect, "exec") == 0 && entry->exec[0]) {
		add_word(out, " [exec ", entry->call[0] ? entry->call : entry->exec);
		buffer_add_text(out, "]");
	}
}

static bool needs_quotes(const struct json *word)
{
	return word->length == 0 || strcspn(word->text, " \t\n\"'\\$&|;<>()*?`#") < word->length;
}

/* argv[0] is whatever the guest likes, so the file that ran comes first. */
static void add_program(struct buffer *out, const struct entry *entry, const struct json *name)
{
	const struct json *file = entry->paths ? entry->paths->first : NULL;
	const char *path = file && file->text ? file->text : entry->comm;

	visible_add_text(out, path);
	if (name && name->text && strcmp(basename(name->text), basename(path)) != 0) {
		add_word(out, " (as ", name->text[0] ? name->text : "\"\"");
		buffer_add_text(out, ")");
	}
}

void describe_command(struct buffer *out, const struct entry *entry)
{
	const struct json *argv = entry_member(entry->args, "argv");
	const struct json *name = argv ? argv->first : NULL;

	add_program(out, entry, name);
	for (const struct json *word = name ? name->next : NULL; word; word = word->next) {
		if (word->type != JSON_STRING)
			continue;
		buffer_add_text(out, " ");
		if (needs_quotes(word))
			visible_add_quoted(out, word->text, word->length);
		else
			visible_add(out, word->text, word->length);
	}
}

void describe_peer(struct buffer *out, const struct entry *entry)
{
	const char *address = entry_text(entry->json, "address");
	bool bracketed = strchr(address, ':');

	add_word(out, bracketed ? "[" : "", address);
	add_word(out, bracketed ? "]:" : ":", entry_text(entry->json, "port"));
}

static void add_request(struct buffer *out, const struct entry *entry)
{
	const char *port = entry_text(entry->json, "port");

	visible_add_text(out, entry_text(entry->json, "method"));
	add_word(out, " as ", entry_text(entry->json, "override"));
	add_word(out, " ", entry_text(entry->json, "host"));
	add_word(out, ":", strcmp(port, "443") == 0 ? "" : port);
	visible_add_text(out, entry_text(entry->json, "path"));
}

void describe_target(struct buffer *out, const struct entry *entry)
{
	if (entry->syscall[0]) {
		visible_add_text(out, entry->syscall);
		for (const struct json *path = entry->paths ? entry->paths->first : NULL; path;
		     path = path->next)
			add_word(out, " ", path->text ? path->text : "");
		add_word(out, " ", entry_text(entry->json, "peer"));
	} else if (strcmp(entry->type, "http") == 0) {
		add_request(out, entry);
	} else if (strcmp(entry->type, "dns") == 0) {
		add_word(out, "lookup of ", entry_text(entry->json, "name"));
	} else {
		visible_add_text(out, entry_text(entry->json, "protocol"));
		add_word(out, " ", entry_text(entry->json, "name"));
		buffer_add_text(out, " ");
		describe_peer(out, entry);
	}
}

void describe_size(struct buffer *out, uint64_t bytes)
{
	if (bytes < KIB)
		buffer_printf(out, "%" PRIu64 " B", bytes);
	else if (bytes < MIB)
		buffer_printf(out, "%.1f KiB", (double)bytes / KIB);
	else if (bytes < GIB)
		buffer_printf(out, "%.1f MiB", (double)bytes / MIB);
	else
		buffer_printf(out, "%.1f GiB", (double)bytes / GIB);
}

void describe_duration(struct buffer *out, int64_t nanoseconds)
{
	if (nanoseconds < NS_PER_SECOND)
		buffer_printf(out, "%.1f ms", (double)nanoseconds / NS_PER_MS);
	else
		buffer_printf(out, "%.2f s", (double)nanoseconds / NS_PER_SECOND);
}
