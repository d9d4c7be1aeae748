#include "policy/settings.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/auto.h"
#include "base/buffer.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/json_writer.h"
#include "base/spelling.h"
#include "policy/host_socket.h"
#include "policy/network.h"
#include "policy/pattern.h"
#include "policy/proxy.h"
#include "policy/ruleset.h"
#include "policy/settings_paths.h"

#define POLICY_VERSION 1

/* For the disk, 0 means the default, so "no limit" has to be a size. */
#define DISK_UNLIMITED "1048576T"

#define VALUE_TEXT_SIZE sizeof("18446744073709551615ns")

/* What an annotation may do to a setting. It also tells which settings are restrictions. */
enum leeway {
	FIXED, /* nothing: it would name a host path, or open a way in or out */
	WATCH, /* nothing either: it says how the audit log is kept */
	GRANT, /* add rules that `grantable` covers */
	EXTEND, /* add to a list of refusals */
	LOWER, /* lower a limit, or set one where there is none */
	FIRST, /* pick the first choice */
	SECOND, /* pick the second */
	LAST, /* pick the last choice */
};

typedef int setting_check(const char *text, struct error *error);

static setting_check check_proxy, check_socket, check_dns, check_publish, check_secret,
	check_filled;

/* clang-format off */
#define SETTINGS(ROW) \
	ROW("allow", allow, list, NULL, GRANT, "RULE", \
	    "permit egress: example.org, 'GET example.org/a/**', @pip") \
	ROW("deny", deny, list, NULL, EXTEND, "RULE", \
	    "refuse this egress, whatever is allowed") \
	ROW("grantable", grantable, list, NULL, FIXED, "RULE", \
	    "egress that an annotation may ask for") \
	ROW("dns", dns, string, check_dns, FIXED, "ADDRESS[:PORT]", \
	    "the upstream resolver") \
	ROW("link", link, choice, NULL, LAST, "auto|packet|relay", \
	    "how traffic leaves the sandbox") \
	ROW("proxy", proxy, string, check_proxy, FIXED, "URL", \
	    "leave by this HTTP proxy") \
	ROW("no-proxy", no_proxy, list, proxy_exceptions_check, FIXED, "HOST,...", \
	    "names and ranges that are reached without it") \
	ROW("ask", ask, string, check_filled, FIXED, "PROGRAM", \
	    "run it about a host that no rule covers; status 0 allows") \
	ROW("ask-timeout", ask_timeout, duration, NULL, FIXED, "DURATION", \
	    "how long it may take (30s)") \
	ROW("socket", socket, list, check_socket, FIXED, "HOST_PATH:GUEST_PATH", \
	    "let guests connect to this UNIX socket") \
	ROW("publish", publish, list, check_publish, FIXED, "[ADDRESS:]PORT:PORT", \
	    "expose a guest port on the host") \
	ROW("secret", secret, list, check_secret, FIXED, "NAME=FILE@HOST[:PORT]", \
	    "send FILE, or env:VARIABLE, to HOST in place of $NAME") \
	ROW("ca", ca, list, check_filled, FIXED, "FILE", \
	    "trust these certificates too, in the broker and in guests") \
	ROW("audit", audit, string, check_filled, WATCH, "PATH", \
	    "the audit log, or a folder for ID.jsonl") \
	ROW("audit-level", audit_level, choice, NULL, FIRST, "all|effects", \
	    "record every call, or only those with effects") \
	ROW("audit-key", audit_key, string, check_filled, WATCH, "FILE", \
	    "the Ed25519 key that signs the log") \
	ROW("audit-max", audit_max, size, NULL, WATCH, "SIZE", \
	    "end the sandbox when its log is this large") \
	ROW("audit-rotate", audit_rotate, size, NULL, WATCH, "SIZE", \
	    "go on in a new file at this size") \
	ROW("timeout", timeout, duration, NULL, LOWER, "DURATION", \
	    "the wall-clock limit, such as 30s") \
	ROW("bandwidth", bandwidth, rate, NULL, LOWER, "RATE", \
	    "each way: 10M is bytes a second, 80Mbit is bits") \
	ROW("disk", disk, size, NULL, LOWER, "SIZE", \
	    "the most that the overlay may hold") \
	ROW("memory", memory, memory, NULL, LOWER, "SIZE|max", \
	    "limit memory, as in 512M") \
	ROW("cpus", cpus, cpus, NULL, LOWER, "N|max", \
	    "limit CPU time, as in 1.5") \
	ROW("pids", pids, pids, NULL, LOWER, "N|max", \
	    "limit processes and threads") \
	ROW("overlay", overlay, choice, NULL, SECOND, "none|memory|disk|auto", \
	    "where to keep writes to the root file system") \
	ROW("deny-path", deny_path, list, pattern_check_path, EXTEND, "GLOB", \
	    "refuse access to these files") \
	ROW("deny-exec", deny_exec, list, pattern_check_program, EXTEND, "GLOB", \
	    "refuse to run these programs") \
	ROW("deny-syscall", deny_syscall, list, check_filled, EXTEND, "NAME", \
	    "refuse this system call") \
	ROW("platform", platform, choice, NULL, LAST, "auto|notify|ptrace", \
	    "how calls are trapped") \
	ROW("mailbox", mailbox, choice, NULL, LAST, "on|off", \
	    "patch hot call sites to skip the trap")

#define AS_INDEX(name, field, ...) SETTING_##field,
#define AS_OPTION(name, field, type, check, leeway, argument, help) \
	{ name, SETTING_##field == SETTING_memory ? 'm' : 0, &option_setting, \
	  offsetof(struct settings, field), argument, help },
#define AS_DETAIL(name, field, type, check, leeway, ...) { &option_##type, check, leeway },
/* clang-format on */

enum setting_index {
	SETTINGS(AS_INDEX) SETTING_COUNT
};

/* What a setting is, beyond its flag. */
struct setting {
	const struct option_type *type;
	setting_check *check;
	enum leeway leeway;
};

static const struct option_type option_setting, option_policy;
static const struct setting details[] = { SETTINGS(AS_DETAIL) };

const struct option_spec settings_options[] = {
	SETTINGS(AS_OPTION) /* and one flag that is no setting: */
	{ "policy", 0, &option_policy, offsetof(struct settings, policy), "FILE",
	  "settings in JSON (" SETTINGS_DEFAULT_POLICY ")" },
	{ 0 },
};

static int report_problem(int status, const struct rule_problem *problem, struct error *error)
{
	return status < 0 ? error_set(error, status, "%s", problem->text) : 0;
}

static int check_publish(const char *text, struct error *error)
{
	struct rule_problem problem;
	struct publish publish;

	return report_problem(publish_parse(text, &publish, &problem), &problem, error);
}

static int check_secret(const char *text, struct error *error)
{
	struct rule_problem problem;
	struct secret secret;

	return report_problem(secret_parse(text, &secret, &problem), &problem, error);
}

static int check_proxy(const char *text, struct error *error)
{
	struct proxy proxy;

	return proxy_parse(text, &proxy, error);
}

static int check_socket(const char *text, struct error *error)
{
	struct host_socket socket;

	return host_socket_parse(text, &socket, error);
}

static int check_dns(const char *text, struct error *error)
{
	struct nameserver server;

	if (nameserver_parse(text, &server))
		return 0;
	return error_set(error, -EINVAL,
			 "\"%s\" is not an address; write it like 10.0.0.2 or [fd00::2]:53", text);
}

static int check_filled(const char *text, struct error *error)
{
	return *text ? 0 : error_set(error, -EINVAL, "the value is empty");
}

static void *setting_field(const struct settings *settings, enum setting_index index)
{
	return (char *)settings + settings_options[index].offset;
}

static bool setting_given(const struct settings *settings, enum setting_index index)
{
	return settings->given & 1U << index;
}

static bool holds_rules(enum setting_index index)
{
	return index == SETTING_allow || index == SETTING_deny || index == SETTING_grantable;
}

static int setting_set(struct settings *settings, enum setting_index index, const char *text,
		       struct error *error)
{
	const struct setting *setting = &details[index];
	int status = setting->check ? setting->check(text, error) : 0;

	if (status < 0)
		return status;
	settings->given |= 1U << index;
	if (holds_rules(index))
		return ruleset_expand(text, index == SETTING_deny, setting_field(settings, index),
				      error);
	return setting->type->parse(&settings_options[index], text, setting_field(settings, index),
				    error);
}

/* Appends NAME=TEXT, unless there is no text. */
static int entry_add(struct strv *entries, const char *name, const char *text)
{
	AUTO(buffer_fini) struct buffer entry = { 0 };

	if (!text)
		return 0;
	buffer_printf(&entry, "%s=%s", name, text);
	return entry.failed ? -ENOMEM : strv_add(entries, entry.data);
}

static int flag_parse(const struct option_spec *spec, const char *text, void *field,
		      struct error *error)
{
	struct settings *settings = (struct settings *)((char *)field - spec->offset);

	return setting_set(settings, spec - settings_options, text, error)
		       ?: entry_add(&settings->flags, spec->name, text);
}

static int policy_flag_parse(const struct option_spec *spec, const char *text, void *field,
			     struct error *error)
{
	struct settings *settings = container_of((char **)field, struct settings, policy);

	return option_string.parse(spec, text, field, error)
		       ?: entry_add(&settings->flags, spec->name, text);
}

static const struct option_type option_setting = { flag_parse, NULL };
static const struct option_type option_policy = { policy_flag_parse, NULL };

static int setting_find(const char *name, struct error *error)
{
	struct spelling guess = { .typed = name };

	for (int index = 0; index < SETTING_COUNT; index++) {
		if (strcmp(settings_options[index].name, name) == 0)
			return index;
		spelling_consider(&guess, settings_options[index].name);
	}
	return error_set(error, -EINVAL, "no such setting%s", spelling_hint(&guess));
}

int settings_set(struct settings *settings, const char *name, const char *text, struct error *error)
{
	int index = setting_find(name, error);

	return index < 0 ? index : setting_set(settings, index, text, error) ?: entry_add(&settings->flags, name, text);
}

bool settings_has_flag(const struct settings *settings, const char *name)
{
	return strv_lookup(&settings->flags, name);
}

static bool is_cgroup_limit(const struct option_type *type)
{
	return type == &option_memory || type == &option_cpus || type == &option_pids;
}

/* Whether the field is a uint64_t. */
static bool is_amount(const struct option_type *type)
{
	return type == &option_size || type == &option_rate || type == &option_duration ||
	       is_cgroup_limit(type);
}

/* Numbers may be written bare. */
static void policy_read_value(struct settings *settings, enum setting_index index,
			      const struct json *value)
{
	const struct option_type *type = details[index].type;
	const char *text =
		is_amount(type) && value->type == JSON_NUMBER ? value->text : json_string(value);
	struct error error = { 0 };

	if (is_amount(type) && json_is_unlimited(value))
		text = index == SETTING_disk ? DISK_UNLIMITED : is_cgroup_limit(type) ? "max" : "0";
	if (text && setting_set(settings, index, text, &error) < 0)
		json_fail(value, "%s", error.text);
}

static void policy_read_key(struct settings *settings, uint32_t flags, const struct json *member)
{
	struct error error = { 0 };
	int index = setting_find(member->key, &error);

	if (index < 0) {
		json_fail(member, "%s", error.text);
	} else if (member->type == JSON_NULL) {
		return;
	} else if (json_get(member->parent, member->key) != member) {
		json_fail(member, "the key appears twice");
	} else if (details[index].type == &option_list && member->type == JSON_ARRAY) {
		json_for_each(value, member, JSON_ARRAY) policy_read_value(settings, index, value);
	} else if (details[index].type == &option_list || !(flags & 1U << index)) {
		policy_read_value(settings, index, member);
	} else {
		/* A flag replaces it, but a fault should not lie in wait. */
		struct settings replaced = { 0 };

		policy_read_value(&replaced, index, member);
		settings_fini(&replaced);
	}
}

int settings_read_policy(struct settings *settings, const struct json *root)
{
	const struct json *version = json_get(root, "version");
	uint32_t flags = settings->given;

	if (version && json_unsigned(version, UINT32_MAX) != POLICY_VERSION)
		json_fail(version, "this Picket reads version %d", POLICY_VERSION);
	/* Nulls are visited too, so that a mistyped key never passes. */
	for (const struct json *member = root->first; member && json_status(root) == 0;
	     member = member->next) {
		if (strcmp(member->key, "version") != 0)
			policy_read_key(settings, flags, member);
	}
	return json_status(root);
}

/* A policy file that holds a proxy's login is hidden from guests, as a secret's file is. */
static int mask_if_secret(struct settings *settings, const struct json *root, const char *path)
{
	const char *proxy = json_string(json_get(root, "proxy"));
	AUTO(free) char *resolved = proxy && strchr(proxy, '@') ? realpath(path, NULL) : NULL;

	return resolved ? strv_add(&settings->masks, resolved) : 0;
}

static int policy_load(struct settings *settings, struct error *error)
{
	const char *path = settings->policy ? settings->policy : SETTINGS_DEFAULT_POLICY;

	if (!settings->policy && access(path, F_OK) < 0 && errno == ENOENT)
		return 0;

	AUTO(json_free) struct json *root = json_load(path, error);
	int status = root ? settings_read_policy(settings, root) : -EINVAL;

	return status ?: settings_anchor_paths(settings, path, error) ?: mask_if_secret(settings, root, path);
}

int settings_resolve(struct settings *settings, enum overlay_kind overlay, struct error *error)
{
	int status = settings_anchor_paths(settings, NULL, error);

	if (status == 0)
		status = settings_expand_policy_path(settings, error);
	if (status == 0)
		status = policy_load(settings, error);
	if (!setting_given(settings, SETTING_overlay))
		settings->overlay = overlay;
	return status;
}

static int grant_check(const struct settings *settings, const char *asked, struct error *error)
{
	struct strv wanted = { 0 };
	struct rule_list ceiling = { 0 };
	struct rule_problem problem;
	int status = 0;

	for (size_t i = 0; i < settings->grantable.count && status == 0; i++)
		status = rule_list_parse(&ceiling, settings->grantable.items[i], &problem);
	for (size_t i = 0; i < settings->allow.count && status == 0; i++)
		status = rule_list_parse(&ceiling, settings->allow.items[i], &problem);
	report_problem(status, &problem, error);

	status = status ?: ruleset_expand(asked, false, &wanted, error);
	for (size_t i = 0; i < wanted.count && status == 0; i++) {
		const char *text = wanted.items[i];
		struct rule rule;

		status = report_problem(rule_parse(text, &rule, &problem), &problem, error);
		if (status == 0 && !rule_list_covers(&ceiling, &rule))
			status = error_set(
				error, -EPERM,
				"\"%s\" is not grantable; --grantable '%s' would permit it", asked,
				asked);
	}
	strv_fini(&wanted);
	rule_list_fini(&ceiling);
	return status;
}

static int annotate_list(struct settings *settings, enum setting_index index, const char *value,
			 struct error *error)
{
	struct strv wanted = { 0 };
	int status =
		holds_rules(index) ? rules_split(value, &wanted) : pattern_split(value, &wanted);

	for (size_t i = 0; i < wanted.count && status == 0 && details[index].leeway == GRANT; i++)
		status = grant_check(settings, wanted.items[i], error);
	for (size_t i = 0; i < wanted.count && status == 0; i++)
		status = setting_set(settings, index, wanted.items[i], error);
	strv_fini(&wanted);
	return status;
}

static unsigned last_choice(const char *choices)
{
	unsigned last = 0;

	for (; *choices; choices++)
		last += *choices == '|';
	return last;
}

static bool is_tighter(enum setting_index index, const void *wanted, const void *present)
{
	if (details[index].leeway == LOWER) {
		uint64_t amount = *(const uint64_t *)wanted, limit = *(const uint64_t *)present;

		return limit == 0 ? amount != LIMIT_LIFTED : amount != 0 && amount <= limit;
	}

	unsigned choice = *(const unsigned *)wanted;
	unsigned tightest = details[index].leeway == LAST
				    ? last_choice(settings_options[index].argument)
				    : details[index].leeway == SECOND;

	return choice == tightest || choice == *(const unsigned *)present;
}

static int annotate_value(struct settings *settings, enum setting_index index, const char *value,
			  struct error *error)
{
	struct settings wanted = { 0 };
	int status = setting_set(&wanted, index, value, error);

	if (status < 0)
		return status;
	if (!is_tighter(index, setting_field(&wanted, index), setting_field(settings, index)))
		return error_set(error, -EPERM,
				 "\"%s\" is looser than the policy; --%s %s would permit it", value,
				 settings_options[index].name, value);
	return setting_set(settings, index, value, error);
}

static int annotate(struct settings *settings, const char *name, const char *value,
		    struct error *error)
{
	int index = setting_find(name, error);

	if (index < 0)
		return index;
	if (details[index].leeway == FIXED || details[index].leeway == WATCH)
		return error_set(error, -EPERM, "only --%s or the policy file may set this", name);
	if (details[index].type == &option_list)
		return annotate_list(settings, index, value, error);
	return annotate_value(settings, index, value, error);
}

int settings_annotate(struct settings *settings, const char *key, const char *value,
		      struct error *error)
{
	size_t prefix = strlen(SETTINGS_ANNOTATION_PREFIX);

	if (strncmp(key, SETTINGS_ANNOTATION_PREFIX, prefix) != 0)
		return 0;

	int status = annotate(settings, key + prefix, value, error);

	return status < 0 ? error_wrap(error, status, "annotation %s", key) : 0;
}

static const char *amount_format(const struct option_type *type, uint64_t amount,
				 char text[VALUE_TEXT_SIZE])
{
	if (amount == 0 || amount == LIMIT_LIFTED)
		return amount ? "max" : NULL;
	if (type == &option_cpus)
		snprintf(text, VALUE_TEXT_SIZE, "%.10g", (double)amount / CPUS_SCALE);
	else if (type == &option_duration && amount % NS_PER_SECOND == 0)
		snprintf(text, VALUE_TEXT_SIZE, "%" PRIu64 "s", amount / (uint64_t)NS_PER_SECOND);
	else
		snprintf(text, VALUE_TEXT_SIZE, "%" PRIu64 "%s", amount,
			 type == &option_duration ? "ns" : "");
	return text;
}

/* Spells a single value as its flag would; NULL if it has none. */
static const char *setting_format(enum setting_index index, const void *field,
				  char text[VALUE_TEXT_SIZE])
{
	const struct option_type *type = details[index].type;
	const char *choice = settings_options[index].argument;

	if (type == &option_string)
		return *(char *const *)field;
	if (is_amount(type))
		return amount_format(type, *(const uint64_t *)field, text);
	for (unsigned i = 0; i < *(const unsigned *)field && strchr(choice, '|'); i++)
		choice = strchr(choice, '|') + 1;
	snprintf(text, VALUE_TEXT_SIZE, "%.*s", (int)strcspn(choice, "|"), choice);
	return text;
}

static void setting_write(struct json_writer *writer, enum setting_index index, const void *field)
{
	const char *name = settings_options[index].name;
	const struct option_type *type = details[index].type;
	char room[VALUE_TEXT_SIZE];
	uint64_t number;

	if (type == &option_list) {
		if (((const struct strv *)field)->count)
			json_put_strings(writer, name, field);
		return;
	}

	const char *text = setting_format(index, field, room);

	if (text && is_amount(type) && count_parse(text, &number, &(struct error){ 0 }) == 0)
		json_put_unsigned(writer, name, number);
	else
		json_put_string(writer, name, text);
}

/* The overlay is none: a snapshot decides that by what it holds. */
static bool is_restriction(enum setting_index index)
{
	enum leeway leeway = details[index].leeway;

	return leeway != FIXED && leeway != GRANT && leeway != SECOND;
}

bool settings_is_restriction(const char *name)
{
	int index = setting_find(name, &(struct error){ 0 });

	return index >= 0 && is_restriction(index);
}

static bool restricts(const struct settings *settings, enum setting_index index)
{
	switch (details[index].leeway) {
	case WATCH:
	case FIRST:
		return settings->audit;
	case LAST:
		return *(const unsigned *)setting_field(settings, index) ==
		       last_choice(settings_options[index].argument);
	default:
		return is_restriction(index);
	}
}

static int setting_list(struct strv *entries, enum setting_index index, const void *field)
{
	const struct strv *list = field;
	char room[VALUE_TEXT_SIZE];
	int status = 0;

	if (details[index].type != &option_list)
		return entry_add(entries, settings_options[index].name,
				 setting_format(index, field, room));
	for (size_t i = 0; i < list->count && status == 0; i++)
		status = entry_add(entries, settings_options[index].name, list->items[i]);
	return status;
}

int settings_list_restrictions(const struct settings *settings, struct strv *entries)
{
	int status = 0;

	for (int index = 0; index < SETTING_COUNT && status == 0; index++)
		if (restricts(settings, index))
			status = setting_list(entries, index, setting_field(settings, index));
	return status;
}

void settings_write_restrictions(const struct settings *settings, struct json_writer *writer)
{
	for (int index = 0; index < SETTING_COUNT; index++)
		if (restricts(settings, index))
			setting_write(writer, index, setting_field(settings, index));
}

static int inherit(struct settings *settings, const char *name, const char *text,
		   struct error *error)
{
	int index = setting_find(name, error);

	if (index < 0 || !is_restriction(index))
		return index < 0 ? index : error_set(error, -EPERM, "it is no restriction");
	if (details[index].type == &option_list)
		return strv_contains(setting_field(settings, index), text)
			       ? 0
			       : setting_set(settings, index, text, error);
	if (!setting_given(settings, index))
		return setting_set(settings, index, text, error);
	if (settings_has_flag(settings, name) || details[index].leeway == WATCH)
		return 0;

	struct settings older = { 0 };
	int status = setting_set(&older, index, text, error);

	if (status < 0 ||
	    !is_tighter(index, setting_field(&older, index), setting_field(settings, index)))
		return status;
	return setting_set(settings, index, text, error);
}

int settings_inherit(struct settings *settings, const struct strv *entries, struct error *error)
{
	for (size_t i = 0; i < entries->count; i++) {
		const char *entry = entries->items[i], *equals = strchrnul(entry, '=');
		AUTO(free) char *name = strndup(entry, equals - entry);
		int status =
			name ? inherit(settings, name, equals + (*equals != '\0'), error) : -ENOMEM;

		if (status < 0)
			return error_wrap(error, status, "%s", name ?: "");
	}
	return 0;
}

char *settings_to_json(const struct settings *settings)
{
	struct json_writer writer;

	json_writer_init(&writer, false);
	json_begin_object(&writer, NULL);
	json_put_unsigned(&writer, "version", POLICY_VERSION);
	for (int index = 0; index < SETTING_COUNT; index++)
		setting_write(&writer, index, setting_field(settings, index));
	json_end_object(&writer);
	return json_writer_finish(&writer);
}

void settings_fini(struct settings *settings)
{
	for (int index = 0; index < SETTING_COUNT; index++) {
		if (details[index].type->release)
			details[index].type->release(setting_field(settings, index));
	}
	free(TAKE(settings->policy));
	strv_fini(&settings->masks);
	strv_fini(&settings->flags);
}
