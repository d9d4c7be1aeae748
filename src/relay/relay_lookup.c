/*
 * The sentry's lookups, on both links. The addresses that they find are leased here, so the
 * warden's idea of what a name opens never rests on the sentry's word.
 */
#include <errno.h>

#include "base/auto.h"
#include "relay/relay_core.h"
#include "relay/upstream.h"

/* A lease opens nothing by itself: the zone and the rules are checked when it is used. */
static int lease_all(const char *name, const struct buffer *answer)
{
	struct reader records = reader_of(answer->data, answer->size);
	struct dns_record record;
	struct ip_address address;

	while (dns_record_next(&records, &record))
		if (dns_record_address(&record, &address) &&
		    lease_add(&relay.view.leases, name, &address) < 0)
			return -ENOMEM;
	return answer->failed ? -ENOMEM : 0;
}

static void answer_tell(uint64_t id, enum dns_status status, const struct buffer *records)
{
	relay_tell(&(struct relay_header){ .kind = RELAY_ANSWER, .id = id, .value = status },
		   records ? records->data : NULL, records ? records->size : 0, -1);
}

static void lookup_answered(const struct upstream_request *request, enum dns_status status,
			    const struct buffer *records)
{
	if (lease_all(request->question.name, records) < 0)
		answer_tell(request->id, DNS_SERVFAIL, NULL);
	else
		answer_tell(request->id, status, records);
}

static void question_take(const struct upstream_request *request)
{
	const struct dns_question *question = &request->question;
	const struct egress_target target = { .name = question->name };
	struct verdict verdict = egress_check(&relay.scope, &relay.view, &target);
	AUTO(buffer_fini) struct buffer records = { 0 };

	if (placeholder_suits(question, &verdict))
		lookup_answered(request, placeholder_answer(question, &verdict, &records),
				&records);
	else if (!verdict_allows(&verdict) || verdict.rule->kind == RULE_HOST ||
		 !dns_type_is_forwarded(question->type))
		answer_tell(request->id, DNS_NXDOMAIN, NULL);
	else if (relay.link == RELAY_LINK_NONE || upstream_ask(request) < 0)
		answer_tell(request->id, DNS_SERVFAIL, NULL);
}

void relay_on_lookup(struct relay_message *message)
{
	const struct relay_header *header = &message->header;
	const char *name = reader_string(&message->body);
	struct upstream_request request = {
		.id = header->id,
		.question.type = (uint16_t)header->value,
		.server = header->peer.address,
		.over_stream = header->protocol == IPPROTO_TCP,
		.answered = lookup_answered,
	};

	if (hostname_parse(name, strlen(name), request.question.name, NULL))
		question_take(&request);
	else
		answer_tell(header->id, DNS_NXDOMAIN, NULL);
}
