#include "policy/egress.h"

#include <stdio.h>

/* Set aside for benchmarks (RFC 2544), and so on no real network. */
const struct ip_range egress_placeholders = { IPV4_ADDRESS(198, 18, 0, 0), IPV4_MAPPED_BITS + 15 };

static bool is_host_alias(const struct ip_address *address)
{
	return ip_equal(address, &zone_host_alias);
}

static bool rule_is_by_name(const struct rule *rule)
{
	return rule->kind == RULE_NAME || rule->kind == RULE_WILDCARD;
}

static bool rule_permits_address(const struct rule *rule, const struct zone_host *host,
				 const struct egress_target *target, enum zone zone)
{
	if (is_host_alias(target->address) || rule->kind == RULE_HOST)
		return is_host_alias(target->address) && rule->kind == RULE_HOST &&
		       (!target->name || rule_matches_name(rule, target->name));
	if (rule_is_by_name(rule) && !(target->name && rule_matches_name(rule, target->name)))
		return false;
	if (zone == ZONE_INTERNAL)
		return rule->has_range && zone_opened_by(host, &rule->range, target->address);
	return rule->kind != RULE_RANGE || ip_range_contains(&rule->range, target->address);
}

static bool rule_permits(const struct rule *rule, const struct zone_host *host,
			 const struct egress_target *target, enum zone zone)
{
	if (target->protocol &&
	    (rule->protocol != target->protocol || !rule_matches_port(rule, target->port)))
		return false;
	return target->address ? rule_permits_address(rule, host, target, zone)
			       : target->name && rule_matches_name(rule, target->name);
}

static bool range_holds(const struct ip_range *range, const struct ip_address *address)
{
	struct ip_address carried = zone_unwrap(address);

	return ip_range_contains(range, address) || ip_range_contains(range, &carried);
}

/* A lookup has no protocol or port, so only a denial of them all stops it. */
static bool rule_forbids(const struct rule *rule, const struct egress_target *target,
			 enum zone zone)
{
	const struct ip_address *address = target->address;

	if ((rule->protocol && rule->protocol != target->protocol) ||
	    !rule_matches_port(rule, target->port) ||
	    (rule->has_range && !(address && range_holds(&rule->range, address))))
		return false;
	if (rule->kind == RULE_RANGE || (target->name && rule_matches_name(rule, target->name)))
		return true;
	return address &&
	       (rule->kind == RULE_HOST ? is_host_alias(address)
					: rule->kind == RULE_PUBLIC && zone == ZONE_PUBLIC);
}

bool egress_rule_applies(const struct rule *rule, const struct zone_host *host,
			 const struct egress_target *target)
{
	enum zone zone = target->address ? zone_of(host, target->address) : ZONE_PUBLIC;

	return rule->denies ? rule_forbids(rule, target, zone)
			    : rule_permits(rule, host, target, zone);
}

/* What one list says of a target under one name, or none. */
struct finding {
	const struct rule *permit; /* one for whole connections, if there is one */
	const struct rule *denial; /* of whole connections */
	bool is_judged, is_screened;
};

static struct finding find(const struct rule_list *list, const struct zone_host *host,
			   const struct egress_target *target, enum zone zone)
{
	struct finding found = { 0 };

	for (size_t i = 0; i < list->count; i++) {
		const struct rule *rule = &list->rules[i];

		found.is_screened |= (rule->denies || rule->methods) && rule->kind != RULE_RANGE &&
				     target->protocol == IPPROTO_TCP &&
				     rule_matches_port(rule, target->port);
		if (!rule->denies) {
			if ((!found.permit || (found.permit->methods && !rule->methods)) &&
			    rule_permits(rule, host, target, zone))
				found.permit = rule;
		} else if (!rule_forbids(rule, target, zone)) {
			continue;
		} else if (rule->methods) {
			found.is_judged = true;
		} else {
			return (struct finding){ .denial = rule };
		}
	}
	found.is_judged |= found.permit && found.permit->methods;
	return found;
}

/* Whether the address was looked up under a name that is denied. It then opens only by another. */
static struct verdict check_leased_denials(const struct rule_list *list,
					   const struct egress_view *view,
					   struct egress_target target, enum zone zone)
{
	const struct lease *lease = NULL;

	while ((lease = lease_next(&view->leases, target.address, lease))) {
		target.name = lease->name;
		for (size_t i = 0; i < list->count; i++) {
			const struct rule *rule = &list->rules[i];

			if (rule->denies && !rule->methods && rule_forbids(rule, &target, zone))
				return (struct verdict){ VERDICT_DENIED, rule,
							 .name = lease->name };
		}
	}
	return (struct verdict){ .cause = VERDICT_NO_RULE };
}

/* Of several names, prefers one that is permitted, and then the latest. */
static void check_leases(const struct egress_scope *level, const struct egress_view *view,
			 struct egress_target target, enum zone zone, struct verdict *verdict)
{
	const struct lease *lease = NULL;
	uint64_t newest = 0;

	while ((lease = lease_next(&view->leases, target.address, lease))) {
		target.name = lease->name;

		struct finding found = find(&level->rules, &view->host, &target, zone);
		bool opens =
			(found.permit || (level->only_denies && !found.denial)) &&
			(!verdict_allows(verdict) || (verdict->by_name && lease->serial > newest));

		verdict->is_judged |= found.is_judged;
		if (opens || (!verdict->by_name && verdict->cause != VERDICT_DENIED &&
			      lease->serial > newest)) {
			verdict->name = lease->name;
			newest = lease->serial;
		}
		if (opens) {
			verdict->cause = VERDICT_ALLOWED;
			verdict->rule = found.permit;
			verdict->by_name = true;
		}
	}
}

static struct verdict check_level(const struct egress_scope *level, const struct egress_view *view,
				  const struct egress_target *target, enum zone zone)
{
	struct finding found = find(&level->rules, &view->host, target, zone);
	bool tries_leases = !target->name && target->address;
	struct verdict verdict = { VERDICT_NO_RULE, .name = target->name };

	if (found.denial)
		return (struct verdict){ VERDICT_DENIED, found.denial, .name = target->name };
	if (tries_leases)
		verdict = check_leased_denials(&level->rules, view, *target, zone);
	if (verdict.cause == VERDICT_NO_RULE && (found.permit || level->only_denies)) {
		verdict.cause = VERDICT_ALLOWED;
		verdict.rule = found.permit;
	}
	verdict.is_judged = found.is_judged;
	verdict.is_screened = found.is_screened;
	if (tries_leases)
		check_leases(level, view, *target, zone, &verdict);
	if (verdict.cause == VERDICT_NO_RULE && zone == ZONE_INTERNAL &&
	    !is_host_alias(target->address))
		verdict.cause = VERDICT_INTERNAL;
	return verdict;
}

static enum zone target_zone(const struct zone_host *host, const struct egress_target *target)
{
	if (target->name && zone_name_is_metadata(target->name))
		return ZONE_METADATA;
	return target->address ? zone_of(host, target->address) : ZONE_PUBLIC;
}

/* Folds in the verdict of the next wider scope. */
static void verdict_combine(struct verdict *verdict, struct verdict wider, bool first, bool last)
{
	if (!verdict_allows(&wider)) {
		*verdict = wider;
		verdict->narrowed = !last;
	} else if (first) {
		*verdict = wider;
	} else if (verdict_allows(verdict)) {
		verdict->by_name |= wider.by_name;
		verdict->is_screened |= wider.is_screened;
		verdict->is_judged |= wider.is_judged;
		verdict->rule = verdict->rule ?: wider.rule;
	}
}

struct verdict egress_check(const struct egress_scope *scope, const struct egress_view *view,
			    const struct egress_target *target)
{
	struct verdict verdict = { .cause = VERDICT_NO_RULE, .name = target->name };
	enum zone zone = target_zone(&view->host, target);

	if (zone == ZONE_METADATA) {
		verdict.cause = VERDICT_METADATA;
		return verdict;
	}
	for (const struct egress_scope *level = scope; level; level = level->parent)
		verdict_combine(&verdict, check_level(level, view, target, zone), level == scope,
				!level->parent);
	return verdict;
}

bool egress_may_ask(const struct egress_scope *scope, const struct egress_view *view,
		    const struct egress_target *target)
{
	const struct ip_address *address = target->address;

	if (!scope || target_zone(&view->host, target) != ZONE_PUBLIC ||
	    (target->protocol && target->protocol != IPPROTO_TCP) ||
	    (target->name && strcmp(target->name, HOSTNAME_OF_HOST) == 0) ||
	    (!target->name && ip_range_contains(&egress_placeholders, address) &&
	     !lease_next(&view->leases, address, NULL)))
		return false;
	for (; scope->parent; scope = scope->parent)
		if (check_level(scope, view, target, ZONE_PUBLIC).cause != VERDICT_ALLOWED)
			return false;
	return check_level(scope, view, target, ZONE_PUBLIC).cause == VERDICT_NO_RULE;
}

static bool is_search_result(const struct strv *search, const char *full, const char *name)
{
	size_t length = strlen(name);

	return strncmp(full, name, length) == 0 && full[length] == '.' &&
	       strv_contains(search, full + length + 1);
}

const char *egress_name_at(const struct egress_view *view, const struct ip_address *address,
			   const char *name)
{
	const struct lease *lease = NULL;
	const char *expanded = NULL;

	if (is_host_alias(address))
		return strcmp(name, HOSTNAME_OF_HOST) == 0 ? name : NULL;
	while ((lease = lease_next(&view->leases, address, lease))) {
		if (strcmp(lease->name, name) == 0)
			return name;
		if (is_search_result(&view->search, lease->name, name))
			expanded = lease->name;
	}
	return expanded;
}

static const struct rule *denial_of_name(const struct egress_scope *level,
					 const struct egress_view *view,
					 const struct ip_endpoint *peer, const char *name)
{
	const struct egress_target target = { IPPROTO_TCP, peer->port,
					      egress_name_at(view, &peer->address, name) ?: name,
					      &peer->address };

	return find(&level->rules, &view->host, &target, zone_of(&view->host, &peer->address))
		.denial;
}

static struct verdict check_name_or_expansion(const struct egress_scope *scope,
					      const struct egress_view *view,
					      const struct ip_endpoint *peer, const char *name)
{
	struct egress_target target = { IPPROTO_TCP, peer->port, name, NULL };
	struct verdict verdict = egress_check(scope, view, &target);
	const struct lease *lease = NULL;

	while (verdict.cause == VERDICT_NO_RULE &&
	       (lease = lease_next(&view->leases, &peer->address, lease))) {
		if (!is_search_result(&view->search, lease->name, name))
			continue;
		target.name = lease->name;
		verdict = egress_check(scope, view, &target);
		verdict.name = name;
	}
	return verdict;
}

struct verdict egress_check_sent_name(const struct egress_scope *scope,
				      const struct egress_view *view,
				      const struct ip_endpoint *peer, const char *name)
{
	struct egress_target connection = { IPPROTO_TCP, peer->port, NULL, &peer->address };
	struct verdict verdict = { .cause = VERDICT_NO_RULE, .name = name };
	struct ip_address literal;

	if (ip_parse(name, &literal) == 0) {
		connection.address = &literal;
		return egress_check(scope, view, &connection);
	}
	for (const struct egress_scope *level = scope; level; level = level->parent) {
		const struct egress_scope alone = { .rules = level->rules,
						    .only_denies = level->only_denies };
		const struct rule *denial = denial_of_name(level, view, peer, name);
		struct verdict opened = egress_check(&alone, view, &connection);

		/* A scope that opens the address itself cares only about the names that it denies.
		 */
		if (denial)
			opened = (struct verdict){ VERDICT_DENIED, denial, .name = name };
		else if (!verdict_allows(&opened) || opened.by_name)
			opened = check_name_or_expansion(&alone, view, peer, name);
		verdict_combine(&verdict, opened, level == scope, !level->parent);
	}
	return verdict;
}

/* A name that no lookup has tied to the address could be a cover for any name that one has. */
bool egress_needs_broker(const struct egress_scope *scope, const struct egress_view *view,
			 const struct ip_endpoint *peer, const char *name)
{
	const char *leased = egress_name_at(view, &peer->address, name);
	struct egress_target target = { IPPROTO_TCP, peer->port, leased, &peer->address };

	if (egress_check(scope, view, &target).is_judged)
		return true;
	target.name = name;
	return !leased && *name && egress_check(scope, view, &target).is_judged;
}

void egress_site_init(struct egress_site *site, const struct verdict *verdict)
{
	*site = (struct egress_site){ 0 };
	if (verdict->by_name)
		snprintf(site->name, sizeof(site->name), "%s", verdict->name ?: "");
}

void egress_site_note_sent(struct egress_site *site, const char *name)
{
	site->is_mixed |= site->is_sent && strcmp(site->name, name) != 0;
	site->is_sent = true;
	snprintf(site->name, sizeof(site->name), "%s", name);
}

bool egress_still_allows(const struct egress_scope *scope, const struct egress_view *view,
			 const struct ip_endpoint *peer, const struct egress_site *site)
{
	const struct egress_target target = { IPPROTO_TCP, peer->port, NULL, &peer->address };
	struct verdict verdict = egress_check(scope, view, &target);
	const char *sent = site->is_sent && !site->is_mixed ? site->name : "";

	if (!verdict_allows(&verdict) ||
	    (!site->is_brokered && egress_needs_broker(scope, view, peer, sent)))
		return false;
	if (!verdict.by_name && !(verdict.is_screened && *sent))
		return true;
	if (!site->name[0] || site->is_mixed)
		return false;
	verdict = egress_check_sent_name(scope, view, peer, site->name);
	return verdict_allows(&verdict);
}

char *verdict_format(const struct verdict *verdict, char text[VERDICT_TEXT_SIZE])
{
	static const char *const causes[] = {
		[VERDICT_NO_RULE] = "no allow rule",
		[VERDICT_INTERNAL] = "internal address, and no allow rule names its range",
		[VERDICT_METADATA] = "cloud metadata",
	};
	char rule[RULE_TEXT_SIZE];

	if (verdict_allows(verdict) || verdict->cause == VERDICT_DENIED)
		snprintf(text, VERDICT_TEXT_SIZE, "%s %s",
			 verdict_allows(verdict) ? "allow" : "deny",
			 rule_format(verdict->rule, rule));
	else
		snprintf(text, VERDICT_TEXT_SIZE, "%s%s", causes[verdict->cause],
			 verdict->narrowed ? " of this exec" : "");
	return text;
}

bool egress_suggest(const struct zone_host *host, const struct egress_target *target,
		    struct rule *out)
{
	struct rule rule = { .protocol = (uint8_t)(target->protocol ?: IPPROTO_TCP) };
	enum zone zone = target_zone(host, target);
	bool alias = target->address && is_host_alias(target->address);
	const char *name = alias ? HOSTNAME_OF_HOST : target->name;
	struct rule_problem problem;
	char text[RULE_TEXT_SIZE];

	if (zone == ZONE_METADATA || (!name && !target->address))
		return false;
	rule.kind = name ? RULE_NAME : RULE_RANGE;
	snprintf(rule.name, sizeof(rule.name), "%s", name ?: "");
	if (!name || (zone == ZONE_INTERNAL && !alias)) {
		rule.has_range = true;
		rule.range = (struct ip_range){ *target->address, IP_ADDRESS_BITS };
	}
	if (!name || strcmp(name, HOSTNAME_OF_HOST) == 0 || !rule_matches_port(&rule, target->port))
		rule.port = target->port;
	if (!rule.port && target->protocol && target->protocol != IPPROTO_ICMP &&
	    (!name || !target->port))
		return false;

	/* A guest chose the name. One such as "public" must not come to mean something else. */
	struct rule parsed;
	if (rule_parse(rule_format(&rule, text), &parsed, &problem) < 0 ||
	    (parsed.kind != rule.kind && parsed.kind != RULE_HOST))
		return false;
	*out = parsed;
	return true;
}

const char *egress_protocol_name(int protocol)
{
	if (protocol == IPPROTO_TCP)
		return "tcp";
	return protocol == IPPROTO_UDP ? "udp" : "icmp";
}

void egress_view_fini(struct egress_view *view)
{
	zone_host_fini(&view->host);
	lease_table_fini(&view->leases);
	strv_fini(&view->search);
}
