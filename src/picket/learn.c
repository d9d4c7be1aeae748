/*
 * Rules from an audit log.
 *
 * A connection's record gives its rule exactly. A lookup that was refused never led to one, so its
 * port is unknown: it is taken from a command line that spelled NAME:PORT, or else is the web's.
 */
#include "picket/learn.h"

#include "audit/entry.h"
#include "base/json_writer.h"
#include "picket/verb.h"
#include "policy/egress.h"

#define NAME_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_."

/* The policy file that is written here. Later versions of Picket still read it. */
#define LEARNED_VERSION 1

/* In the last two lists, a rule only serves to hold a name with its address or port. */
struct lesson {
	const struct zone_host *host;
	struct settings *kept;
	bool had_overlay;
	struct rule_list learned;
	struct rule_list looked_up;
	struct rule_list mentioned;
};

static int lesson_add(struct rule_list *list, const struct zone_host *host,
		      const struct egress_target *target)
{
	struct rule rule;

	return egress_suggest(host, target, &rule) ? rule_list_add(list, &rule) : 0;
}

static const char *name_of(const struct entry *entry, char name[HOSTNAME_SIZE])
{
	const char *text = entry_text(entry->json, "name");

	return hostname_parse(text, strlen(text), name, NULL) ? name : NULL;
}

static int flow_learn(struct lesson *lesson, const struct entry *entry)
{
	const char *protocol = entry_text(entry->json, "protocol");
	char name[HOSTNAME_SIZE];
	struct ip_address address;
	struct egress_target target = { IPPROTO_TCP, (uint16_t)entry_number(entry->json, "port"),
					name_of(entry, name), &address };

	if (strcmp(entry_text(entry->json, "direction"), "in") == 0 ||
	    ip_parse(entry_text(entry->json, "address"), &address) < 0)
		return 0;
	if (strcmp(protocol, "tcp") != 0)
		target.protocol = strcmp(protocol, "udp") == 0 ? IPPROTO_UDP : IPPROTO_ICMP;
	/* An HTTP host may be an address. */
	if (ip_parse(entry_text(entry->json, "name"), &address) == 0)
		target.name = NULL;
	return lesson_add(&lesson->learned, lesson->host, &target);
}

static int lookup_note(struct lesson *lesson, const char *name, const struct ip_address *address)
{
	struct rule note = { .kind = RULE_NAME };

	memcpy(note.name, name, HOSTNAME_SIZE);
	if (address && zone_of(lesson->host, address) != ZONE_PUBLIC) {
		note.has_range = true;
		note.range.base = *address;
	}
	return rule_list_add(&lesson->looked_up, &note);
}

static int dns_learn(struct lesson *lesson, const struct entry *entry)
{
	const struct json *addresses = entry_member(entry->json, "addresses");
	const char *query = entry_text(entry->json, "query");
	char name[HOSTNAME_SIZE];
	struct ip_address address;
	int result = 0;

	if (!name_of(entry, name) || (strcmp(query, "A") != 0 && strcmp(query, "AAAA") != 0))
		return 0;
	if (!addresses || !addresses->first)
		return entry_is_refusal(entry) ? lookup_note(lesson, name, NULL) : 0;
	for (const struct json *one = addresses->first; one && !result; one = one->next)
		if (one->type == JSON_STRING && ip_parse(one->text, &address) == 0)
			result = lookup_note(lesson, name, &address);
	return result;
}

/* Where a port would start, after a name that ends at `end`: NAME:PORT, or ("NAME", PORT). */
static const char *port_after(const char *end)
{
	if (*end == ':')
		return end + 1;
	if ((*end == '"' || *end == '\'') && end[1] == ',')
		return end + 2 + strspn(end + 2, " ");
	return NULL;
}

/* Notes each name with a port in a word. Once the list is full, later ones go unnoted. */
static void word_learn(struct lesson *lesson, const char *word)
{
	while (*word) {
		struct rule note = { .kind = RULE_NAME };
		const char *end = word + strspn(word, NAME_BYTES);
		const char *port = port_after(end);

		if (port && ip_port_parse(port, strspn(port, "0123456789"), &note.port) &&
		    hostname_parse(word, (size_t)(end - word), note.name, NULL))
			rule_list_add(&lesson->mentioned, &note);
		word = *end ? end + 1 : end;
	}
}

/* The audit settings are left out: they name the very log, and one from elsewhere could name any
 * file. */
static int restrictions_learn(struct lesson *lesson, const struct json *policy, struct error *error)
{
	struct settings earlier = { 0 };
	struct strv entries = { 0 };
	int result = settings_read_policy(&earlier, policy);

	free(TAKE(earlier.audit));
	lesson->had_overlay |= earlier.overlay != OVERLAY_NONE;
	result = result ?: settings_list_restrictions(&earlier, &entries) ?: settings_inherit(lesson->kept, &entries, error);
	strv_fini(&entries);
	settings_fini(&earlier);
	return result < 0 ? error_wrap(error, result, "the run's settings") : 0;
}

static int entry_learn(const struct entry *entry, void *context, struct error *error)
{
	const struct json *words = entry_member(entry->args, "argv");
	const struct json *policy = entry_member(entry->json, "policy");
	int result = 0;

	if (policy && policy->type == JSON_OBJECT)
		return restrictions_learn(context, policy, error);
	if (strcmp(entry->type, "start") == 0 && entry_member(entry->json, "truncated"))
		return error_set(error, -E2BIG,
				 "the run's settings were too long for its log, and would be lost");
	if (strcmp(entry->type, "flow") == 0)
		result = flow_learn(context, entry);
	else if (strcmp(entry->type, "dns") == 0)
		result = dns_learn(context, entry);
	for (const struct json *word = words ? words->first : NULL; word; word = word->next)
		if (word->type == JSON_STRING)
			word_learn(context, word->text);
	if (result == -E2BIG)
		return error_set(error, result, "the run tried more than %d destinations",
				 RULE_LIST_MAX);
	return result < 0 ? error_wrap(error, result, "policy learn") : 0;
}

static bool list_has_name(const struct rule_list *list, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (strcmp(list->rules[i].name, name) == 0)
			return true;
	return false;
}

static bool is_search_expansion(const struct lesson *lesson, const struct rule *lookup)
{
	for (size_t i = 0; i < lesson->looked_up.count && !lookup->has_range; i++)
		if (hostname_extends(lookup->name, lesson->looked_up.rules[i].name))
			return true;
	return false;
}

static int lookup_learn(struct lesson *lesson, const struct rule *lookup)
{
	struct egress_target target = { .name = lookup->name,
					.address = lookup->has_range ? &lookup->range.base : NULL };
	int result = 0;

	for (size_t i = 0; i < lesson->mentioned.count && !result; i++) {
		if (strcmp(lesson->mentioned.rules[i].name, lookup->name) != 0)
			continue;
		target.protocol = IPPROTO_TCP;
		target.port = lesson->mentioned.rules[i].port;
		result = lesson_add(&lesson->learned, lesson->host, &target);
	}
	return target.protocol ? result : lesson_add(&lesson->learned, lesson->host, &target);
}

/* Adds rules for the names that no connection was made to. */
static int lookups_learn(struct lesson *lesson)
{
	size_t connected = lesson->learned.count;
	int result = 0;

	for (size_t i = 0; i < lesson->looked_up.count && !result; i++) {
		const struct rule *lookup = &lesson->looked_up.rules[i];

		if (!list_has_name(&lesson->learned, connected, lookup->name) &&
		    !is_search_expansion(lesson, lookup))
			result = lookup_learn(lesson, lookup);
	}
	return result;
}

static bool is_redundant(const struct lesson *lesson, size_t index)
{
	const struct rule_list *list = &lesson->learned;
	const struct rule_list before = { list->rules, index };
	const struct rule_list after = { list->rules + index + 1, list->count - index - 1 };

	return rule_list_covers_on(&before, lesson->host, &list->rules[index]) ||
	       rule_list_covers_on(&after, lesson->host, &list->rules[index]);
}

static int policy_print(const struct lesson *lesson, struct error *error)
{
	const struct rule_list *rules = &lesson->learned;
	struct json_writer writer;
	char text[RULE_TEXT_SIZE];

	json_writer_init(&writer, true);
	json_begin_object(&writer, NULL);
	json_put_unsigned(&writer, "version", LEARNED_VERSION);
	json_begin_array(&writer, "allow");
	for (size_t i = 0; i < rules->count; i++)
		if (!is_redundant(lesson, i))
			json_put_string(&writer, NULL, rule_format(&rules->rules[i], text));
	json_end_array(&writer);
	settings_write_restrictions(lesson->kept, &writer);
	/* What matters is that writes do not reach the root file system. */
	json_put_string(&writer, "overlay", lesson->had_overlay ? "auto" : NULL);
	json_end_object(&writer);
	return verb_print(json_writer_finish(&writer), error);
}

int policy_learn(const struct zone_host *host, struct settings *kept, const char *path,
		 struct error *error)
{
	AUTO(stream_close) struct stream log = { 0 };
	struct lesson lesson = { .host = host, .kept = kept };
	int result = stream_open(&log, path, error);

	if (!result)
		result = entries_read(&log, entry_learn, &lesson, error);
	if (!result && (result = lookups_learn(&lesson)) < 0)
		error_wrap(error, result, "policy learn");
	if (!result)
		result = policy_print(&lesson, error);
	rule_list_fini(&lesson.learned);
	rule_list_fini(&lesson.looked_up);
	rule_list_fini(&lesson.mentioned);
	return result;
}
