/*
 * An amendment is first drafted: everything that can be wrong with it is found, and nothing
 * changes. Saving the setup then decides it, so that no restart brings back what was revoked. The
 * warden takes it up in the same turn of its loop, and tells the sentry last. The warden's wall
 * thus never rests on the sentry's word, nor waits for it without end.
 */
#include "warden/amend.h"

#include "base/auto.h"
#include "launch/mask.h"
#include "launch/setup.h"
#include "policy/network.h"
#include "policy/scope.h"
#include "protocol/amendment.h"
#include "protocol/audit.h"
#include "protocol/audit_record.h"
#include "protocol/relay.h"
#include "relay/relay.h"
#include "warden/exposure.h"
#include "warden/sentry.h"
#include "warden/warden.h"

#include <stdio.h>

/* How the sandbox would be started now. It owns the settings' rules, secrets and masks, and borrows
 * the rest. */
struct terms {
	struct sandbox_request request;
	struct settings settings;
	struct oci_config config;
};

struct draft {
	const struct amendment_spec *spec;
	struct run *container;
	struct strv allow; /* the container's, encoded */
	struct rule_list all; /* of every container */
	struct terms terms;
};

static void terms_fini(struct terms *terms)
{
	strv_fini(&terms->settings.allow);
	strv_fini(&terms->settings.deny);
	strv_fini(&terms->settings.secret);
	strv_fini(&terms->settings.masks);
}

static void terms_move(struct terms *to, struct terms *from)
{
	*to = *from;
	to->request.settings = &to->settings;
	to->request.config = &to->config;
	from->settings.allow = from->settings.deny = from->settings.secret = from->settings.masks =
		(struct strv){ 0 };
}

/* They stay at one address, for whoever holds the request across a suspension. */
static void terms_take_up(struct terms *terms)
{
	static struct terms in_force;

	terms_fini(&in_force);
	terms_move(&in_force, terms);
	warden_replace_request(&in_force.request);
}

static void draft_fini_auto(struct draft *draft)
{
	strv_fini(&draft->allow);
	rule_list_fini(&draft->all);
	terms_fini(&draft->terms);
}

static int add_once(struct strv *list, const char *text)
{
	return strv_contains(list, text) ? 0 : strv_add(list, text);
}

static bool is_denial(const char *encoded)
{
	return *encoded == *RULE_DENIAL_MARK;
}

/* Spells each rule in the one way that rule_encode() does. */
static int rules_normalize(const struct strv *texts, const char *flag, struct strv *out,
			   struct error *error)
{
	struct rule_problem problem;
	char text[RULE_TEXT_SIZE];
	struct rule rule;
	int result = 0;

	for (size_t i = 0; result == 0 && i < texts->count; i++) {
		if (rule_decode(texts->items[i], &rule, &problem) < 0)
			return error_raise(error, ERROR_INVALID, "%s: %s", flag, problem.text);
		result = add_once(out, rule_encode(&rule, text));
	}
	return result;
}

/* The first of `rules` that permits all that `text` does, or NULL. */
static const char *rule_covering(const struct strv *rules, const char *text)
{
	struct rule_problem problem;
	struct rule inner, outer;

	for (size_t i = 0; i < rules->count && rule_parse(text, &inner, &problem) == 0; i++)
		if (rule_parse(rules->items[i], &outer, &problem) == 0 &&
		    rule_list_covers(&(struct rule_list){ &outer, 1 }, &inner))
			return rules->items[i];
	return NULL;
}

static int check_revoked(const char *rule, const struct strv *present, const struct strv *allowed,
			 struct error *error)
{
	bool denies = is_denial(rule);

	if (strv_contains(allowed, rule))
		return error_raise(error, ERROR_INVALID, "%s is both %s", rule + denies,
				   denies ? "denied and undenied" : "allowed and revoked");
	if (strv_contains(present, rule))
		return 0;

	const char *wider = rule_covering(present, rule);
	if (wider)
		return error_raise(error, ERROR_INVALID,
				   "--revoke %s: there is no such rule; revoke %s, which covers it",
				   rule, wider);

	AUTO(buffer_fini) struct buffer list = { 0 };
	for (size_t i = 0; i < present->count; i++)
		if (is_denial(present->items[i]) == denies)
			buffer_printf(&list, "%s%s", list.size ? ", " : "",
				      present->items[i] + denies);
	return error_raise(error, ERROR_INVALID,
			   "--%s %s: there is no such rule; the container %s %s",
			   denies ? "undeny" : "revoke", rule + denies, denies ? "denies" : "has",
			   list.size ? list.data : "none");
}

static int draft_rules(struct draft *draft, struct error *error)
{
	struct strv present = { 0 }, allowed = { 0 }, revoked = { 0 };
	int result = rules_normalize(&draft->container->allow, "allow", &present, error);

	result = result ?: rules_normalize(&draft->spec->allow, "--allow", &allowed, error);
	result = result ?: rules_normalize(&draft->spec->revoke, "--revoke", &revoked, error);
	for (size_t i = 0; result == 0 && i < revoked.count; i++)
		result = check_revoked(revoked.items[i], &present, &allowed, error);
	for (size_t i = 0; result == 0 && i < present.count; i++)
		if (!strv_contains(&revoked, present.items[i]))
			result = strv_add(&draft->allow, present.items[i]);
	for (size_t i = 0; result == 0 && i < allowed.count; i++)
		result = add_once(&draft->allow, allowed.items[i]);
	strv_fini(&present);
	strv_fini(&allowed);
	strv_fini(&revoked);
	return result;
}

/* The relay cannot tell one container's traffic from another's. */
static int draft_all_rules(struct draft *draft, struct error *error)
{
	struct rule_problem problem;

	list_for_each(struct run, run, &runs, link) {
		const struct strv *allow = run == draft->container ? &draft->allow : &run->allow;

		for (size_t i = 0; run_is_live_container(run) && i < allow->count; i++)
			if (rule_list_parse(&draft->all, allow->items[i], &problem) < 0)
				return error_raise(error, ERROR_INVALID, "--allow: %s",
						   problem.text);
	}
	return 0;
}

static bool is_replaced(const char *text, const struct strv *newer, size_t first)
{
	struct rule_problem problem;
	struct secret old, new;

	for (size_t i = first; i < newer->count && secret_parse(text, &old, &problem) == 0; i++)
		if (secret_parse(newer->items[i], &new, &problem) == 0 &&
		    secret_same_use(&old, &new))
			return true;
	return false;
}

static int terms_add_secret(struct terms *terms, const char *text, bool is_lent,
			    struct error *error)
{
	struct strv *secrets = &terms->settings.secret;

	if (secrets->count == RELAY_SECRETS_MAX)
		return error_raise(error, ERROR_INVALID, "secret: more than %d", RELAY_SECRETS_MAX);
	/* The descriptors are long closed: all that matters is whether there was one. */
	terms->request.extras.lent[LENT_SECRETS + secrets->count] = is_lent ? -1 : 0;
	return strv_add(secrets, text);
}

/* The file of a secret that is replaced stays hidden after a restart. */
static int terms_keep_masks(struct terms *terms, const struct sandbox_request *before)
{
	struct strv masks = { 0 };
	int result = strv_extend(&masks, &before->settings->masks) ?: masks_list(&masks, before);

	for (size_t i = 0; result == 0 && i < masks.count; i++)
		result = add_once(&terms->settings.masks, masks.items[i]);
	strv_fini(&masks);
	return result;
}

static int draft_secrets(struct draft *draft, struct error *error)
{
	const struct sandbox_request *before = warden_request();
	const struct strv *old = &before->settings->secret, *new = &draft->spec->secrets;
	int result = terms_keep_masks(&draft->terms, before);

	for (size_t i = 0; result == 0 && i < old->count; i++)
		if (!is_replaced(old->items[i], new, 0))
			result = terms_add_secret(&draft->terms, old->items[i],
						  before->extras.lent[LENT_SECRETS + i], error);
	for (size_t i = 0; result == 0 && i < new->count; i++) {
		bool is_lent = draft->spec->numbers.lent_secrets >> i & 1;

		result = is_lent ? 0 : exposure_check(new->items[i], error);
		if (result == 0 && !is_replaced(new->items[i], new, i + 1))
			result = terms_add_secret(&draft->terms, new->items[i], is_lent, error);
	}
	return result;
}

/* Secrets are the whole sandbox's. The rest of the terms are its first container's. */
static int draft_terms(struct draft *draft, struct error *error)
{
	const struct sandbox_request *before = warden_request();
	bool is_first = draft->container->number == RUN_FIRST;
	struct terms *terms = &draft->terms;

	*terms = (struct terms){ *before, *before->settings, *before->config };
	terms->request.config = &terms->config;
	terms->request.settings = &terms->settings;
	terms->settings.allow = terms->settings.deny = terms->settings.secret =
		terms->settings.masks = (struct strv){ 0 };
	if (is_first && draft->spec->numbers.sets_timeout)
		terms->settings.timeout = draft->spec->numbers.timeout;

	int result = is_first ? 0 : strv_extend(&terms->settings.allow, &before->settings->allow) ?: strv_extend(&terms->settings.deny, &before->settings->deny);

	for (size_t i = 0; is_first && result == 0 && i < draft->allow.count; i++) {
		const char *rule = draft->allow.items[i];

		result = strv_add(is_denial(rule) ? &terms->settings.deny : &terms->settings.allow,
				  rule + is_denial(rule));
	}
	return result ?: draft_secrets(draft, error);
}

static struct audit_record *record_begin(const struct run *container)
{
	struct audit_record *record = audit_begin(AUDIT_TYPE_UPDATE);

	audit_record_string(record, "container", container->id);
	return record;
}

static void record_list(struct audit_record *record, const char *key, const struct strv *list)
{
	if (!list->count)
		return;
	audit_record_array(record, key);
	for (size_t i = 0; i < list->count; i++)
		audit_record_string(record, NULL, list->items[i]);
	audit_record_close(record);
}

static size_t denials_count(const struct strv *rules)
{
	size_t count = 0;

	for (size_t i = 0; i < rules->count; i++)
		count += is_denial(rules->items[i]);
	return count;
}

static void record_rules(struct audit_record *record, const char *key, const struct strv *rules,
			 bool denials)
{
	if (denials_count(rules) == (denials ? 0 : rules->count))
		return;
	audit_record_array(record, key);
	for (size_t i = 0; i < rules->count; i++)
		if (is_denial(rules->items[i]) == denials)
			audit_record_string(record, NULL, rules->items[i] + denials);
	audit_record_close(record);
}

static void record_amendment(const struct run *container, const struct amendment_spec *spec)
{
	if (audit_scope() == AUDIT_SCOPE_NONE)
		return;

	struct audit_record *record = record_begin(container);

	record_rules(record, "allow", &spec->allow, false);
	record_rules(record, "revoke", &spec->revoke, false);
	record_rules(record, "deny", &spec->allow, true);
	record_rules(record, "undeny", &spec->revoke, true);
	record_list(record, "secret", &spec->secrets);
	if (spec->numbers.sets_timeout)
		audit_record_unsigned(record, "timeout", spec->numbers.timeout);
	audit_send(record);
}

void amend_record_port(const struct run *container, const char *port)
{
	if (audit_scope() == AUDIT_SCOPE_NONE)
		return;

	struct audit_record *record = record_begin(container);

	audit_record_string(record, "publish", port);
	audit_send(record);
}

static void warn(const struct draft *draft, struct buffer *warnings)
{
	const struct strv *revoked = &draft->spec->revoke;
	char text[RULE_PROBLEM_SIZE + 2 * RULE_TEXT_SIZE];

	for (size_t i = 0; i < revoked->count; i++) {
		const char *wider = rule_covering(&draft->allow, revoked->items[i]);

		if (!wider)
			continue;
		snprintf(text, sizeof(text), "%s is still allowed, by the rule %s",
			 revoked->items[i], wider);
		buffer_pack_string(warnings, text);
	}
	if (draft->spec->allow.count > denials_count(&draft->spec->allow) && relay_is_closed())
		buffer_pack_string(
			warnings,
			"the container's network namespace has no way out, whatever the rules allow");
}

static int take_up(struct draft *draft, struct error *error)
{
	struct run *container = draft->container;

	record_amendment(container, draft->spec);
	terms_take_up(&draft->terms);
	strv_fini(&container->allow);
	container->allow = draft->allow;
	draft->allow = (struct strv){ 0 };
	relay_replace_rules(&draft->all);
	if (draft->spec->numbers.sets_timeout)
		run_set_timeout(container, draft->spec->numbers.timeout);
	return relay_secrets_commit(error)
		       ?: egress_scope_replace(container->rules, &container->allow);
}

/* The sentry cuts first, since it can tell the log and the guest why. On the packet link only it
 * can, so there a sentry that does not is ended. */
static int enforce(struct run *container, bool revokes, struct error *error)
{
	AUTO(message_release)
	struct message request = { .header = { MESSAGE_RULES, 0, container->number, revokes } };

	codec_strings(&(struct codec){ .out = &request.body }, &container->allow);

	int result = relay_describe(&request.body)
			     ?: sentry_call(&request, NULL,
					    clock_now() + message_patience(MESSAGE_RULES), error);
	int cut = revokes ? relay_cut_revoked() : 0;

	if (result == 0 && cut < 0)
		result = error_wrap(error, cut, "packet link");
	if (result == 0 || error->kind == ERROR_NOT_RUNNING)
		return result;
	if (!revokes || !relay_is_bypassed())
		return error_wrap(error, result,
				  "the update is made, but guests may not see it yet");
	sentry_kill();
	return error_wrap(error, result,
			  "the sandbox was stopped, since its connections could not be cut");
}

int amend(struct run *container, struct reader *body, const struct channel_fds *values,
	  struct buffer *warnings, struct error *error)
{
	AUTO(codec_fini) struct codec codec = { .in = body };
	struct amendment_spec spec = { 0 };
	AUTO(draft_fini) struct draft draft = { .spec = &spec, .container = container };

	amendment_spec_code(&codec, &spec);
	if (body->failed || values->count != spec.secrets.count ||
	    values->count > RELAY_SECRETS_MAX)
		return -EBADMSG;
	if (container->timed_out)
		return error_raise(error, ERROR_NOT_RUNNING,
				   "container not running: its timeout has passed");

	int result = draft_rules(&draft, error) ?: draft_all_rules(&draft, error);

	result = result ?: draft_terms(&draft, error);
	result =
		result
			?: relay_secrets_stage(&spec.secrets, values->fds,
					       spec.numbers.lent_secrets, &spec.environment, error);
	if (result == 0 && !spec.numbers.is_trial)
		result = relay_provide_broker(&spec.allow, &spec.environment, error)
				 ?: setup_amend(&draft.terms.request, error);
	if (result < 0 || spec.numbers.is_trial) {
		relay_secrets_discard();
		return result;
	}
	warn(&draft, warnings);
	result = take_up(&draft, error);
	if (!spec.allow.count && !spec.revoke.count && !spec.secrets.count)
		return result;
	return enforce(container, spec.revoke.count || denials_count(&spec.allow),
		       result ? &(struct error){ 0 } : error)
		       ?: result;
}

static void record_limit(struct audit_record *record, const char *key, uint64_t limit)
{
	if (limit != LIMIT_NOT_GIVEN)
		audit_record_unsigned(record, key, limit);
}

static void record_limits(const struct run *container, const struct limits_spec *limits,
			  uint64_t swap)
{
	if (audit_scope() == AUDIT_SCOPE_NONE)
		return;

	struct audit_record *record = record_begin(container);

	audit_record_object(record, "limits");
	record_limit(record, "memory", limits->memory);
	record_limit(record, "memory_swap", swap);
	record_limit(record, "pids", limits->pids);
	record_limit(record, "cpu_quota", limits->cpu_quota);
	record_limit(record, "cpu_period", limits->cpu_period);
	audit_record_close(record);
	audit_send(record);
}

/* Returns whether it was given. */
static bool resource_set(struct oci_number *resource, uint64_t limit)
{
	if (limit != LIMIT_NOT_GIVEN)
		*resource = (struct oci_number){ true, limit ? (int64_t)limit : -1 };
	return limit != LIMIT_NOT_GIVEN;
}

/* A setting would lower the limit again at the next start, so it gives way. */
static void terms_set_limits(struct terms *terms, const struct limits_spec *limits, uint64_t swap)
{
	struct oci_resources *resources = &terms->config.resources;
	struct oci_number *with_swap = &resources->memory_swap;
	struct settings *settings = &terms->settings;
	bool sets_memory = resource_set(&resources->memory_limit, limits->memory);
	bool sets_swap = resource_set(with_swap, swap);

	if (sets_memory && !sets_swap && with_swap->value > 0 &&
	    (!limits->memory || (uint64_t)with_swap->value < limits->memory))
		*with_swap = resources->memory_limit;
	if (sets_memory || sets_swap) {
		settings->memory = 0;
		settings->defaults.memory = false;
	}
	if (resource_set(&resources->pids_limit, limits->pids)) {
		settings->pids = terms->request.extras.guest_pids = 0;
		settings->defaults.pids = false;
	}
	if (resource_set(&resources->cpu_quota, limits->cpu_quota))
		settings->cpus = 0;
	if (limits->cpu_period && resource_set(&resources->cpu_period, limits->cpu_period))
		settings->cpus = 0;
}

int amend_limits(struct run *container, const struct limits_spec *limits, struct reader *rest,
		 struct error *error)
{
	const struct amendment_spec nothing = { 0 };
	AUTO(draft_fini) struct draft draft = { .spec = &nothing, .container = container };
	uint64_t swap = rest->left ? reader_u64(rest) : LIMIT_NOT_GIVEN;

	record_limits(container, limits, swap);
	if (container->number != RUN_FIRST || !warden_request()->extras.home)
		return 0;

	int result = draft_rules(&draft, error) ?: draft_terms(&draft, error);
	if (result < 0)
		return result;
	terms_set_limits(&draft.terms, limits, swap);
	terms_take_up(&draft.terms);
	result = setup_amend(warden_request(), error);
	return result < 0 ? error_wrap(error, result,
				       "the limits are changed, but only until a restart")
			  : 0;
}
