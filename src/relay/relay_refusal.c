/*
 * What was refused, for the summary at the end of a run. The sentry reports it and a guest chose
 * it, so only checked names and printable text are kept, and only so many.
 */
#include <stdio.h>

#include "relay/relay.h"
#include "relay/relay_core.h"

enum {
	REFUSALS_MAX = 64,
	REFUSALS_SHOWN = 20,
	SUBJECT_SIZE = HOSTNAME_SIZE + 2 * IP_TEXT_SIZE,
	ADVICE_SIZE = RULE_TEXT_SIZE + 32,
};

struct refusal {
	char subject[SUBJECT_SIZE];
	char advice[ADVICE_SIZE];
	bool is_lookup; /* of the name in `subject`, which no rule permits */
};

static struct refusal refusals[REFUSALS_MAX];
static size_t refusal_count;
static bool overflowed;

static void subject_format(const struct egress_target *target, char text[SUBJECT_SIZE])
{
	struct ip_endpoint peer = { target->address ? *target->address : ipv6_any, target->port };
	char address[IP_TEXT_SIZE] = "";

	if (target->address && target->port)
		ip_endpoint_format(&peer, address);
	else if (target->address)
		ip_format(target->address, address);
	else if (target->port)
		snprintf(address, sizeof(address), "port %u", target->port);

	bool both = target->name && address[0];
	snprintf(text, SUBJECT_SIZE, "%s%s%s%s%s%s",
		 target->protocol ? egress_protocol_name(target->protocol) : "",
		 target->protocol ? " " : "", target->name ?: "", both ? " (" : "", address,
		 both ? ")" : "");
}

static void advice_format(const struct egress_target *target, const char *cause,
			  char text[ADVICE_SIZE])
{
	const struct egress_view *view = relay_view() ?: &relay.view;
	char spelled[RULE_TEXT_SIZE];
	struct rule rule;

	if (!cause[0] && egress_suggest(&view->host, target, &rule)) {
		const char *quote = rule_quote(rule_format(&rule, spelled));

		snprintf(text, ADVICE_SIZE, "--allow %s%s%s", quote, spelled, quote);
	} else if (!cause[0] && target->name && strcmp(target->name, HOSTNAME_OF_HOST) == 0) {
		snprintf(text, ADVICE_SIZE, "--allow " HOSTNAME_OF_HOST ":PORT");
	} else {
		snprintf(text, ADVICE_SIZE, "(%.100s)", cause[0] ? cause : "no rule can allow it");
	}
	relay_printable(text);
}

/* Returns NULL if it is there already, or there is no room. */
static struct refusal *refusal_add(const char *subject)
{
	for (size_t i = 0; i < refusal_count; i++)
		if (strcmp(refusals[i].subject, subject) == 0)
			return NULL;
	overflowed |= refusal_count == REFUSALS_MAX;
	if (refusal_count == REFUSALS_MAX)
		return NULL;

	struct refusal *refusal = &refusals[refusal_count++];
	*refusal = (struct refusal){ 0 };
	snprintf(refusal->subject, sizeof(refusal->subject), "%s", subject);
	return refusal;
}

void relay_note_refusal(const char *subject, const char *advice, bool has_fix)
{
	struct refusal *refusal = refusal_add(subject);

	if (refusal)
		snprintf(refusal->advice, sizeof(refusal->advice), has_fix ? "%s" : "(%s)", advice);
}

void relay_on_refused(struct relay_message *message)
{
	const struct relay_header *header = &message->header;
	const char *spelled = reader_string(&message->body);
	const char *cause = reader_string(&message->body);
	char name[HOSTNAME_SIZE];
	struct egress_target target = {
		.protocol = (uint8_t)header->protocol,
		.port = header->peer.port,
		.name = hostname_parse(spelled, strlen(spelled), name, NULL) ? name : NULL,
		.address = header->value ? &header->peer.address : NULL,
	};
	char subject[SUBJECT_SIZE];

	if (!target.name && !target.address)
		return;
	subject_format(&target, subject);

	struct refusal *refusal = refusal_add(subject);
	if (refusal) {
		refusal->is_lookup = !target.protocol && !target.address;
		advice_format(&target, cause, refusal->advice);
	}
}

/* A resolver tries a name under each domain of its search list too. Those are noise. */
static bool is_search_expansion(const struct refusal *refusal)
{
	if (!refusal->is_lookup)
		return false;
	for (size_t i = 0; i < refusal_count; i++)
		if (refusals[i].is_lookup &&
		    hostname_extends(refusal->subject, refusals[i].subject))
			return true;
	for (size_t i = 0; i < relay.scope.rules.count; i++)
		if (relay.scope.rules.rules[i].kind == RULE_NAME &&
		    hostname_extends(refusal->subject, relay.scope.rules.rules[i].name))
			return true;
	return false;
}

void relay_describe_refusals(struct buffer *text)
{
	const struct refusal *shown[REFUSALS_SHOWN];
	bool more = overflowed;
	size_t count = 0;
	size_t width = 0;

	relay_channel_receive(&relay.channel);
	for (size_t i = 0; i < refusal_count; i++) {
		if (is_search_expansion(&refusals[i]))
			continue;
		if (count == REFUSALS_SHOWN) {
			more = true;
			break;
		}
		shown[count++] = &refusals[i];
		width = MAX(width, strlen(refusals[i].subject));
	}

	if (count)
		buffer_add_text(text, "oci-run: network access was refused:\n");
	for (size_t i = 0; i < count; i++)
		buffer_printf(text, "  %-*s  %s\n", (int)width, shown[i]->subject,
			      shown[i]->advice);
	if (count && more)
		buffer_add_text(text, "  and more; --audit FILE records them all\n");
	refusal_count = 0;
	overflowed = false;
}
