/* A rule that parses must be written in a form that parses to the same rule, and cover itself. */
#include "policy/rule.h"

#include <stdlib.h>

#include "policy/network.h"
#include "policy/ruleset.h"
#include "policy/zone.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void round_trip(struct rule *rule)
{
	char first[RULE_TEXT_SIZE], second[RULE_TEXT_SIZE];
	struct rule_problem problem;
	struct rule again;

	if (rule_decode(rule_encode(rule, first), &again, &problem) < 0 ||
	    again.kind != rule->kind || strcmp(first, rule_encode(&again, second)) != 0 ||
	    strcmp(rule->path, again.path) != 0 ||
	    rule_list_covers_on(&(struct rule_list){ rule, 1 }, &(struct zone_host){ 0 }, &again) ==
		    rule->denies)
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *text = strndup((const char *)data, size);
	struct rule_problem problem;
	struct ip_endpoint endpoint;
	struct publish publish;
	struct secret secret;
	struct strv rules = { 0 };
	struct rule rule;

	if (!text)
		return 0;
	if (rule_decode(text, &rule, &problem) == 0)
		round_trip(&rule);
	rules_split(text, &rules);
	ruleset_expand(text, false, &rules, &(struct error){ 0 });
	strv_fini(&rules);
	publish_parse(text, &publish, &problem);
	secret_parse(text, &secret, &problem);
	ip_endpoint_parse((const char *)data, size, DNS_PORT, &endpoint);
	free(text);
	return 0;
}
