/* picket policy: asks the egress check a question, or works out rules from a log. */
#include <arpa/inet.h>
#include <stdio.h>
#include <strings.h>

#include "base/auto.h"
#include "base/spelling.h"
#include "picket/learn.h"
#include "picket/repeated.h"
#include "picket/verb.h"
#include "policy/egress.h"

DEFINE_AUTO(struct egress_scope *, egress_scope_put)

static const struct verb_syntax syntax = {
	.usage = "policy check [PROTOCOL://]HOST:PORT[@ADDRESS] | policy learn LOG",
	.about =
		"check prints the verdict on a destination and its rule, and exits 0 for allow or 1 for\n"
		"deny. It sends nothing, so give @ADDRESS to ask about a name that resolves there.\n"
		"learn prints the smallest policy file that allows what an audited run attempted,\n"
		"and keeps its other restrictions.\n\n"
		"  picket --allow '*.example.org' policy check api.example.org:443\n"
		"  picket policy learn job.jsonl > policy.json",
	.min_operands = 2,
	.max_operands = 2,
};

struct destination {
	struct egress_target target;
	char name[HOSTNAME_SIZE];
	struct ip_address address;
};

static const char *protocol_parse(const char *text, int *protocol)
{
	static const int protocols[] = { IPPROTO_TCP, IPPROTO_UDP, IPPROTO_ICMP };

	*protocol = IPPROTO_TCP;
	for (size_t i = 0; i < ARRAY_SIZE(protocols); i++) {
		const char *name = egress_protocol_name(protocols[i]);
		size_t length = strlen(name);

		if (strncasecmp(text, name, length) == 0 && strncmp(text + length, "://", 3) == 0) {
			*protocol = protocols[i];
			return text + length + strlen("://");
		}
	}
	return text;
}

/* Reads a host as the guest's C library would, to which 0x7f.1 and localhost are addresses. */
static bool host_parse(const char *text, size_t length, struct destination *destination)
{
	struct in_addr v4;

	if (!ip_address_parse(text, length, &destination->address)) {
		if (!hostname_parse(text, length, destination->name, NULL))
			return false;
		if (inet_aton(destination->name, &v4)) {
			destination->address = ip_from_wire(AF_INET, &v4);
		} else if (strcmp(destination->name, "localhost") == 0) {
			destination->address = ipv4_loopback;
		} else {
			destination->target.name = destination->name;
			return true;
		}
	}
	destination->target.address = &destination->address;
	return true;
}

static bool destination_parse(const char *text, struct destination *destination)
{
	struct egress_target *target = &destination->target;
	const char *host = protocol_parse(text + strspn(text, " "), &target->protocol);
	const char *end = host + strcspn(host, "@ ");
	const char *host_end = end;

	if (target->protocol != IPPROTO_ICMP) {
		host_end = memrchr(host, ':', (size_t)(end - host));
		if (!host_end ||
		    !ip_port_parse(host_end + 1, (size_t)(end - host_end - 1), &target->port))
			return false;
	}
	if (!host_parse(host, (size_t)(host_end - host), destination))
		return false;
	if (*end != '@')
		return !end[strspn(end, " ")];
	target->address = &destination->address;
	return target->name && ip_address_parse(end + 1, strlen(end + 1), &destination->address);
}

/* A guest gets an address from a name only if it may look the name up. */
static struct verdict destination_check(const struct egress_scope *scope,
					const struct egress_view *view,
					const struct egress_target *target)
{
	struct verdict verdict = egress_check(scope, view, target);

	if (!verdict_allows(&verdict) || !target->name)
		return verdict;

	struct verdict lookup =
		egress_check(scope, view, &(struct egress_target){ .name = target->name });
	return verdict_allows(&lookup) ? verdict : lookup;
}

static int policy_check(const struct settings *settings, const struct egress_view *view,
			const char *text, struct error *error)
{
	AUTO(egress_scope_put) struct egress_scope *scope = NULL;
	struct destination destination = { 0 };
	char words[VERDICT_TEXT_SIZE];
	struct rule rule;

	if (!destination_parse(text, &destination))
		return error_set(
			error, -EINVAL,
			"policy check: \"%s\" is not HOST:PORT (for example, api.example.org:443)",
			text);

	int result = egress_scope_new(NULL, &settings->allow, &scope);
	if (result < 0)
		return error_wrap(error, result, "allow");

	struct verdict verdict = destination_check(scope, view, &destination.target);
	if (verdict_allows(&verdict)) {
		printf("allow %s: rule %s\n", text, rule_format(verdict.rule, words));
		return EXIT_SUCCESS;
	}
	/* The word for one verdict never appears in the other, so that a script can search for it.
	 */
	printf("deny %s: %s", text,
	       verdict.cause == VERDICT_METADATA   ? "cloud metadata never opens"
	       : verdict.cause == VERDICT_INTERNAL ? "an internal address that no rule names"
						   : "no rule matches");
	if (egress_suggest(&view->host, &destination.target, &rule))
		printf("; the rule %s would", rule_format(&rule, words));
	putchar('\n');
	return EXIT_FAILURE;
}

static bool bears_on_check(const char *name)
{
	return strcmp(name, "allow") == 0 || strcmp(name, "policy") == 0;
}

static bool bears_on_learn(const char *name)
{
	return settings_is_restriction(name) && strncmp(name, "audit", strlen("audit")) != 0;
}

int verb_policy(struct globals *globals, int argc, char **argv, struct error *error)
{
	int first = verb_parse(&syntax, NULL, argc, argv, error);
	struct egress_view view = { 0 };

	if (first <= 0)
		return first;

	bool check = strcmp(argv[first], "check") == 0;
	if (!check && strcmp(argv[first], "learn") != 0) {
		struct spelling guess = { .typed = argv[first] };

		spelling_consider_all(&guess, "check|learn", '|');
		return error_set(error, -EINVAL, "policy: unknown verb \"%s\"%s", argv[first],
				 spelling_hint(&guess));
	}

	int result = check ? repeated_refuse(globals, "policy check", bears_on_check, error)
				     ?: settings_resolve(&globals->settings, OVERLAY_NONE, error)
			   : repeated_refuse(globals, "policy learn", bears_on_learn, error);
	if (result < 0)
		return result;
	result = zone_host_load(&view.host);
	if (result < 0)
		return error_wrap(error, result, "reading this host's addresses");
	result = check ? policy_check(&globals->settings, &view, argv[first + 1], error)
		       : policy_learn(&view.host, &globals->settings, argv[first + 1], error);
	egress_view_fini(&view);
	return result;
}
