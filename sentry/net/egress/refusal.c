/* Refused traffic, as the result of a call lists it. */
#include "net/egress/egress.h"

#include <stdio.h>

#include "kernel/tally.h"

/* A resolver goes on to try a name under each domain of its search list. Those are noise. */
static bool is_search_expansion(const struct tally *tally, const char *name)
{
	char stem[HOSTNAME_SIZE];

	for (const char *dot = name; (dot = strchr(dot, '.')); dot++) {
		snprintf(stem, sizeof(stem), "%.*s", (int)(dot - name), name);
		if (strv_contains(&egress.view.search, dot + 1) &&
		    tally_has_refusal(tally, REFUSAL_NETWORK, stem))
			return true;
	}
	return false;
}

static void target_format(const struct egress_target *target, char text[CALL_TEXT_SIZE])
{
	if (target->name && target->port)
		snprintf(text, CALL_TEXT_SIZE, "%s:%u", target->name, target->port);
	else if (target->name)
		snprintf(text, CALL_TEXT_SIZE, "%s", target->name);
	else if (target->port)
		ip_endpoint_format(&(struct ip_endpoint){ *target->address, target->port }, text);
	else
		ip_format(target->address, text);
}

const char *egress_hopeless_cause(const struct verdict *verdict, const char *text)
{
	return verdict->cause == VERDICT_METADATA || verdict->cause == VERDICT_DENIED ? text : NULL;
}

void egress_tally_refusal(const struct origin *origin, const struct egress_target *target,
			  bool narrowed, const char *cause)
{
	struct tally *tally = origin->tally;
	char subject[CALL_TEXT_SIZE], spelled[RULE_TEXT_SIZE];
	struct rule rule;

	if (!tally_is_open(tally) || (!target->name && !target->address) ||
	    (target->name && !target->protocol && is_search_expansion(tally, target->name)))
		return;
	target_format(target, subject);
	if (narrowed && !cause) {
		tally_refuse(tally, REFUSAL_NETWORK, subject, true, "%s",
			     origin->scope ? "widen the call's own --allow"
					   : "remove --no-network");
	} else if (!cause && egress_suggest(&egress.view.host, target, &rule)) {
		const char *quote = rule_quote(rule_format(&rule, spelled));

		tally_refuse(tally, REFUSAL_NETWORK, subject, true, "--allow %s%s%s", quote,
			     spelled, quote);
	} else if (!cause && target->name && strcmp(target->name, HOSTNAME_OF_HOST) == 0) {
		tally_refuse(tally, REFUSAL_NETWORK, subject, true,
			     "--allow " HOSTNAME_OF_HOST ":PORT");
	} else {
		tally_refuse(tally, REFUSAL_NETWORK, subject, false, "%s",
			     cause ?: "no rule can allow it");
	}
}
