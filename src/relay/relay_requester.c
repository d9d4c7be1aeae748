/*
 * Whose connection it is. The sentry says so, and gives the rules of each exec that narrowed that
 * process. They apply on top of the warden's own, so a lie opens nothing that those keep shut.
 */
#include <stdio.h>

#include "base/auto.h"
#include "relay/relay.h"
#include "relay/relay_core.h"

enum {
	LEVELS_MAX = 32,
	/* Of all connections together. */
	RULES_HELD_MAX = 65536,
};

static struct egress_scope *(*rules_find)(const char *container);
static size_t rules_held;

void relay_set_rule_finder(struct egress_scope *(*find)(const char *container))
{
	rules_find = find;
}

static int level_read(struct requester *requester, struct reader *body)
{
	uint32_t count = reader_u32(body);
	struct egress_scope *level = NULL;
	struct strv rules = { 0 };
	int result = requester->rules_held + count <= RULE_LIST_MAX &&
				     rules_held + count < RULES_HELD_MAX
			     ? 0
			     : -ENOBUFS;

	for (uint32_t i = 0; i < count && result == 0; i++)
		result = strv_add(&rules, reader_string(body));
	result = result
			 ?: body->failed ? -EBADMSG
					 : egress_scope_new(requester->scope, &rules, &level);
	strv_fini(&rules);
	if (result < 0)
		return result;
	egress_scope_put(requester->scope);
	requester->scope = level;
	requester->rules_held += count + 1;
	rules_held += count + 1;
	return 0;
}

int requester_read(struct reader *body, struct requester *requester)
{
	int result = 0;

	snprintf(requester->container, sizeof(requester->container), "%s", reader_string(body));
	snprintf(requester->call, sizeof(requester->call), "%s", reader_string(body));
	requester->exec = reader_u32(body);
	requester->pid = (int)reader_u32(body);
	if (!body->failed && rules_find)
		requester->scope = egress_scope_get(rules_find(requester->container));
	for (int level = 0; result == 0 && body->left && !body->failed; level++)
		result = level < LEVELS_MAX ? level_read(requester, body) : -ENOBUFS;
	return result;
}

void requester_fini(struct requester *requester)
{
	egress_scope_put(requester->scope);
	rules_held -= requester->rules_held;
	*requester = (struct requester){ 0 };
}

bool requester_needs_broker(const struct requester *requester, const struct ip_endpoint *peer,
			    const char *name)
{
	return egress_needs_broker(&relay.scope, &relay.view, peer, name) ||
	       egress_needs_broker(requester->scope, &relay.view, peer, name);
}

/* Its own rules are the better reason for either verdict. */
struct inquiry_verdict requester_check(const struct requester *requester,
				       const struct ip_endpoint *peer,
				       const struct inquiry *inquiry)
{
	const struct egress_target target = { IPPROTO_TCP, peer->port, NULL, &peer->address };
	struct inquiry_verdict all = inquiry_check(&relay.scope, &relay.view, &target, inquiry);

	if (!requester->scope)
		return all;

	struct inquiry_verdict own = inquiry_check(requester->scope, &relay.view, &target, inquiry);
	bool is_judged = all.verdict.is_judged || own.verdict.is_judged;

	if (verdict_allows(&own.verdict) && !verdict_allows(&all.verdict))
		own = all;
	own.verdict.is_judged = is_judged;
	return own;
}
