/*
 * Placeholders: addresses that stand for a name which nobody has looked up yet.
 *
 * A proxy does its own lookups, and a name that no rule permits must not be sent upstream before
 * --ask has allowed it. But a guest needs an address at once. So it gets one from a range that is
 * on no wire, leased to the name like any other, and the rules apply as they always do.
 */
#include "base/hash.h"
#include "relay/relay_core.h"
#include "relay/upstream.h"

/* Short, so that a guest soon gets real addresses for a name that has been allowed. */
#define PLACEHOLDER_TTL 5

static struct ip_address placeholder_at(uint64_t number)
{
	const uint32_t count = 1U << (IP_ADDRESS_BITS - egress_placeholders.prefix);
	struct ip_address address = egress_placeholders.base;
	uint32_t word;

	memcpy(&word, ip_wire_bytes(&address), sizeof(word));
	word = htonl(ntohl(word) + 1 + (uint32_t)(number % (count - 2)));
	return ip_from_wire(AF_INET, &word);
}

const char *placeholder_name(const struct ip_address *address)
{
	const struct lease *lease = lease_next(&relay.view.leases, address, NULL);

	return lease && relay_has_detours() && ip_range_contains(&egress_placeholders, address)
		       ? lease->name
		       : NULL;
}

/* There are far more of them than leases, so the search is short. */
static struct ip_address placeholder_for(const char *name)
{
	for (uint64_t number = hash_stable_bytes(name, strlen(name), 0);; number++) {
		struct ip_address address = placeholder_at(number);
		const char *holder = placeholder_name(&address);

		if (!holder || strcmp(holder, name) == 0)
			return address;
	}
}

/* With ndots over 1, as under Kubernetes, a resolver tries example.org under each search domain
 * first, and relies on being told that there is no such name. */
static bool is_early_expansion(const char *name)
{
	unsigned dots = 0;

	for (const char *dot = name; (dot = strchr(dot, '.')) && dots < upstream_ndots(); dot++)
		if (dots++ && strv_contains(&relay.view.search, dot + 1))
			return true;
	return false;
}

bool placeholder_suits(const struct dns_question *question, const struct verdict *verdict)
{
	const struct egress_target target = { .name = question->name };

	if (question->type != DNS_A && question->type != DNS_AAAA)
		return false;
	if (verdict_allows(verdict))
		return verdict->rule->kind != RULE_HOST && proxy_carries(question->name, NULL, 0);
	return relay.ask && egress_may_ask(&relay.scope, &relay.view, &target);
}

enum dns_status placeholder_answer(const struct dns_question *question,
				   const struct verdict *verdict, struct buffer *records)
{
	const struct ip_address address = placeholder_for(question->name);

	if (is_early_expansion(question->name) &&
	    !(verdict_allows(verdict) && verdict->rule->kind == RULE_NAME))
		return DNS_NXDOMAIN;
	if (question->type == DNS_A)
		dns_record_pack(records,
				&(struct dns_record){ DNS_A, PLACEHOLDER_TTL,
						      ip_wire_bytes(&address), IPV4_ADDRESS_SIZE });
	return DNS_NOERROR;
}
