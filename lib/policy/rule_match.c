/* What a rule matches, and whether a list of rules covers another rule. */
#include "policy/rule.h"

#include <string.h>

#include "policy/zone.h"

bool rule_matches_name(const struct rule *rule, const char *name)
{
	/* Only its own rule leads to the host's loopback. */
	if (strcmp(name, HOSTNAME_OF_HOST) == 0)
		return rule->kind == RULE_HOST;

	switch (rule->kind) {
	case RULE_NAME:
		return strcmp(name, rule->name) == 0;
	case RULE_WILDCARD:
		return hostname_is_below(name, rule->name);
	default:
		return rule->kind == RULE_PUBLIC;
	}
}

static bool rule_means_web_ports(const struct rule *rule)
{
	return !rule->port && !rule->denies && rule->protocol != IPPROTO_ICMP &&
	       (rule->methods || rule->kind == RULE_NAME || rule->kind == RULE_WILDCARD);
}

bool rule_matches_port(const struct rule *rule, uint16_t port)
{
	if (rule_means_web_ports(rule))
		return port == PORT_HTTP || port == PORT_HTTPS;
	return !rule->port || rule->port == port;
}

static bool range_is_internal(const struct zone_host *host, const struct rule *rule)
{
	return rule->has_range && zone_opened_by(host, &rule->range, &rule->range.base);
}

static bool range_covers(const struct zone_host *host, const struct rule *outer,
			 const struct rule *inner)
{
	/* 0.0.0.0/0 holds 10.0.0.0/8, and yet does not open it. */
	return outer->has_range && ip_range_covers(&outer->range, &inner->range) &&
	       (!range_is_internal(host, inner) ||
		zone_opened_by(host, &outer->range, &inner->range.base));
}

static bool target_covers(const struct zone_host *host, const struct rule *outer,
			  const struct rule *inner)
{
	if (outer->kind == RULE_PUBLIC)
		return inner->kind != RULE_HOST && !range_is_internal(host, inner);
	if (inner->has_range && !range_covers(host, outer, inner))
		return false;

	switch (inner->kind) {
	case RULE_NAME:
	case RULE_HOST:
		return rule_matches_name(outer, inner->name);
	case RULE_WILDCARD:
		return outer->kind == RULE_WILDCARD &&
		       (strcmp(inner->name, outer->name) == 0 ||
			hostname_is_below(inner->name, outer->name));
	default:
		return outer->kind == inner->kind;
	}
}

static bool requests_cover(const struct rule *outer, const struct rule *inner)
{
	return !outer->methods || (inner->methods && !(inner->methods & ~outer->methods) &&
				   urlpattern_covers(outer->path, inner->path));
}

/* A `port` of 0 asks for every port. */
static bool list_covers_port(const struct rule_list *list, const struct zone_host *host,
			     const struct rule *rule, uint16_t port)
{
	for (size_t i = 0; i < list->count; i++) {
		const struct rule *outer = &list->rules[i];

		if (!outer->denies && outer->protocol == rule->protocol &&
		    rule_matches_port(outer, port) && target_covers(host, outer, rule) &&
		    requests_cover(outer, rule))
			return true;
	}
	return false;
}

bool rule_list_covers_on(const struct rule_list *list, const struct zone_host *host,
			 const struct rule *rule)
{
	if (rule_means_web_ports(rule))
		return list_covers_port(list, host, rule, PORT_HTTP) &&
		       list_covers_port(list, host, rule, PORT_HTTPS);
	return list_covers_port(list, host, rule, rule->port);
}

bool rule_list_covers(const struct rule_list *list, const struct rule *rule)
{
	struct zone_host host = { 0 };

	if (rule->has_range && zone_host_load(&host) < 0)
		return false;

	bool covered = rule_list_covers_on(list, &host, rule);
	zone_host_fini(&host);
	return covered;
}
