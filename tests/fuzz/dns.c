/* The input is a response. With its response bit cleared it is also the query that was asked, so
 * the two agree. The reply that is built from it must read back as the same records. */
#include "policy/dns.h"

#include "base/auto.h"

#define FLAGS_OFFSET 2
#define RESPONSE_BIT 0x80

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void answer(const struct dns_query *query, const uint8_t *data, size_t size)
{
	struct dns_question question = { .id = query->id, .type = query->type };
	AUTO(buffer_fini) struct buffer records = { 0 };
	AUTO(buffer_fini) struct buffer reply = { 0 };
	AUTO(buffer_fini) struct buffer again = { 0 };

	memcpy(question.name, query->name, HOSTNAME_SIZE);
	if (dns_response_parse(&question, data, size, &records) != DNS_NOERROR)
		return;
	dns_reply_build(query, DNS_NOERROR, reader_of(records.data, records.size),
			query->datagram_max, &reply);

	int status = dns_response_parse(&question, reply.data, reply.size, &again);
	if (reply.size > query->datagram_max ||
	    (status != -EMSGSIZE && (status != DNS_NOERROR || again.size != records.size)))
		abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO(free) uint8_t *asked = size > FLAGS_OFFSET ? malloc(size) : NULL;
	struct dns_query query;

	if (!asked)
		return 0;
	memcpy(asked, data, size);
	asked[FLAGS_OFFSET] &= (uint8_t)~RESPONSE_BIT;
	if (dns_query_parse(asked, size, &query) == 0 && query.ordinary &&
	    dns_type_is_forwarded(query.type))
		answer(&query, data, size);
	return 0;
}
