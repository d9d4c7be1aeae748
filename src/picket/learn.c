/*
 * Rules from an audit log.
 *
 * A connection's record gives its rule exactly. A lookup that was refused never led to one, so its
 * port is unknown: it is taken from a command line that spelled NAME:PORT, or else is the web's.
 * Where requests were recorded, each path gets a request rule, and their connections get none.
 */
#include "picket/learn.h"

#include "audit/entry.h"
#include "base/json_writer.h"
#include "picket/verb.h"
#include "policy/inquiry.h"

#define NAME_BYTES "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_."

/* The policy file that is written here. Later versions of Picket still read it. */
#define LEARNED_VERSION 1

/* After the first list, a rule only serves to hold a name with its address or port. */
struct lesson {
	const struct zone_host *host;
	struct settings *kept;
	bool had_overlay;
	struct rule_list learned;
	struct rule_list connected, brokered;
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

/* Notes where a rule would have to lead, with the very port. */
static int place_note(struct rule_list *list, const struct zone_host *host,
		      const struct egress_target *target)
{
	struct rule rule;

	if (!egress_suggest(host, target, &rule))
		return 0;
	rule.port = target->port;
	return rule_list_add(list, &rule);
}

/* The run's denials are kept, so a rule against one would be of no use. */
static bool was_denied(const struct entry *entry)
{
	return strncmp(entry->rule, "deny ", strlen("deny ")) == 0;
}

static bool was_opened_by_request_rule(const struct entry *entry)
{
	return strncmp(entry->rule, "allow ", strlen("allow ")) == 0 &&
	       strchr(entry->rule + strlen("allow "), ' ');
}

static int request_rule_add(struct rule_list *list, struct rule *rule)
{
	for (size_t i = 0; i < list->count; i++) {
		struct rule *known = &list->rules[i];

		if (known->methods && strcmp(known->path, rule->path) == 0 &&
		    strcmp(known->name, rule->name) == 0 && known->port == rule->port &&
		    ip_equal(&known->range.base, &rule->range.base)) {
			known->methods |= rule->methods;
			return 0;
		}
	}
	return rule_list_add(list, rule);
}

static int request_learn(struct lesson *lesson, const struct entry *entry)
{
	const char *method = entry_text(entry->json, "method"),
		   *host = entry_text(entry->json, "host");
	struct inquiry inquiry = { .methods = method_parse(method, strlen(method)) };
	struct ip_address address;
	struct egress_target target = { IPPROTO_TCP, (uint16_t)entry_number(entry->json, "port"),
					inquiry.host, &address };
	struct rule rule;

	if (ip_parse(host, &address) == 0) {
		target.name = NULL;
		ip_format(&address, inquiry.host);
	} else if (!hostname_parse(host, strlen(host), inquiry.host, NULL) ||
		   ip_parse(entry_text(entry->json, "address"), &address) < 0) {
		return 0;
	}
	for (const char *more = entry_text(entry->json, "override"); *more;
	     more += strspn(more, ",")) {
		inquiry.methods |= method_parse(more, strcspn(more, ","));
		more += strcspn(more, ",");
	}
	snprintf(inquiry.path, sizeof(inquiry.path), "%s", entry_text(entry->json, "path"));

	int result = place_note(&lesson->brokered, lesson->host, &target);
	if (result < 0 || was_denied(entry))
		return result;
	if (inquiry_suggest(lesson->host, &address, target.port, &inquiry, &rule))
		return request_rule_add(&lesson->learned, &rule);
	/* Only a rule for the whole host lets such a path through. */
	return entry_is_refusal(entry) ? 0 : lesson_add(&lesson->learned, lesson->host, &target);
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
	return place_note(was_opened_by_request_rule(entry) || was_denied(entry)
				  ? &lesson->brokered
				  : &lesson->connected,
			  lesson->host, &target);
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
		return entry_is_refusal(entry) && !was_denied(entry)
			       ? lookup_note(lesson, name, NULL)
			       : 0;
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

static int update_learn(struct lesson *lesson, const struct entry *entry, struct error *error)
{
	const struct json *denials = entry_member(entry->json, "deny");
	int result = 0;

	for (const struct json *rule = denials ? denials->first : NULL; rule && !result;
	     rule = rule->next)
		if (rule->type == JSON_STRING && !strv_contains(&lesson->kept->deny, rule->text))
			result = settings_set(lesson->kept, "deny", rule->text, error);
	return result;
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
	else if (strcmp(entry->type, "http") == 0)
		result = request_learn(context, entry);
	else if (strcmp(entry->type, "update") == 0)
		return update_learn(context, entry, error);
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

/* Adds rules for the connections whose requests are unknown. */
static int connections_learn(struct lesson *lesson)
{
	int result = 0;

	for (size_t i = 0; i < lesson->connected.count && !result; i++) {
		struct rule rule = lesson->connected.rules[i];
		bool has_requests = false, is_brokered = false;

		for (size_t j = 0; j < lesson->brokered.count; j++) {
			const struct rule *place = &lesson->brokered.rules[j];
			bool is_same = strcmp(place->name, rule.name) == 0 &&
				       place->protocol == rule.protocol &&
				       ip_equal(&place->range.base, &rule.range.base);

			has_requests |= is_same;
			is_brokered |= is_same && place->port == rule.port;
		}
		if (rule.kind == RULE_NAME && !has_requests &&
		    (rule.port == PORT_HTTP || rule.port == PORT_HTTPS))
			rule.port = 0;
		result = is_brokered ? 0 : rule_list_add(&lesson->learned, &rule);
	}
	return result;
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
		    !list_has_name(&lesson->brokered, lesson->brokered.count, lookup->name) &&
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
	if (!result && (result = connections_learn(&lesson) ?: lookups_learn(&lesson)) < 0)
		error_wrap(error, result, "policy learn");
	if (!result)
		result = policy_print(&lesson, error);
	rule_list_fini(&lesson.learned);
	rule_list_fini(&lesson.connected);
	rule_list_fini(&lesson.brokered);
	rule_list_fini(&lesson.looked_up);
	rule_list_fini(&lesson.mentioned);
	return result;
}
