#include "policy/dns.h"

#include "base/auto.h"
#include "unit.h"

#define BYTES(text) text, sizeof(text) - 1
#define QUERY_HEADER "\x12\x34\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00"
#define RESPONSE_HEADER(answers) "\x12\x34\x81\x80\x00\x01\x00" answers "\x00\x00\x00\x00"
#define A_IN "\x00\x01\x00\x01"
#define CNAME_IN "\x00\x05\x00\x01"
#define TTL "\x00\x00\x00\x3c"
#define QUESTION "\x03www\x04test\x00" A_IN

static const struct dns_question question = { 0x1234, DNS_A, "www.test" };

UNIT_TEST(only_the_name_and_type_of_a_query_go_upstream)
{
	static const char sent[] =
		"\x99\x99\x01\x20\x00\x01\x00\x00\x00\x00\x00\x01"
		"\x03WwW\x04tEsT\x00" A_IN "\x00\x00\x29\x10\x00" TTL "\x00\x04leak";
	AUTO(buffer_fini) struct buffer upstream = { 0 };
	struct dns_query query;

	ck_assert_int_eq(dns_query_parse(BYTES(sent), &query), 0);
	ck_assert(query.ordinary && query.extended);
	ck_assert_str_eq(query.name, question.name);
	ck_assert_int_eq(query.datagram_max, DNS_DATAGRAM_MAX);
	dns_question_build(&question, &upstream);
	ck_assert_uint_eq(upstream.size, sizeof(QUERY_HEADER QUESTION) - 1);
	ck_assert_mem_eq(upstream.data, QUERY_HEADER QUESTION, upstream.size);
}

UNIT_TEST(a_label_cannot_pass_for_two)
{
	struct dns_query query;

	ck_assert_int_eq(dns_query_parse(BYTES(QUERY_HEADER "\x08www.test\x00" A_IN), &query), 0);
	ck_assert(!query.ordinary);
	ck_assert_int_eq(dns_query_parse(BYTES(QUERY_HEADER "\x03w\x00x\x00" A_IN), &query), 0);
	ck_assert(!query.ordinary);
}

UNIT_TEST(malformed_queries_are_dropped)
{
	static const char whole[] = QUERY_HEADER QUESTION;
	struct dns_query query;

	for (size_t size = 0; size < sizeof(whole) - 1; size++)
		ck_assert_int_eq(dns_query_parse(whole, size, &query), -EBADMSG);
	ck_assert_int_eq(dns_query_parse(BYTES(QUERY_HEADER "\xc0\x0c" A_IN), &query), -EBADMSG);
	ck_assert_int_eq(dns_query_parse(BYTES(RESPONSE_HEADER("\x00") QUESTION), &query),
			 -EBADMSG);
}

static void expect_chain(const struct buffer *records)
{
	struct reader reader = reader_of(records->data, records->size);
	struct dns_record record;

	ck_assert(dns_record_next(&reader, &record));
	ck_assert_int_eq(record.type, DNS_CNAME);
	ck_assert_mem_eq(record.data, "\x03zdn\x04test", record.size);
	ck_assert(dns_record_next(&reader, &record));
	ck_assert_mem_eq(record.data, "\xc0\x00\x02\x01", IPV4_ADDRESS_SIZE);
	ck_assert(!dns_record_next(&reader, &record));
}

UNIT_TEST(a_chain_is_followed_and_strangers_are_left_out)
{
	static const char response[] = RESPONSE_HEADER("\x03") QUESTION
		"\x03zdn\xc0\x10" A_IN TTL "\x00\x04\xc0\x00\x02\x01"
		"\x05other\xc0\x10" A_IN TTL "\x00\x04\xc0\x00\x02\x02"
		"\xc0\x0c" CNAME_IN TTL "\x00\x02\xc0\x1a";
	AUTO(buffer_fini) struct buffer records = { 0 };
	AUTO(buffer_fini) struct buffer reply = { 0 };
	struct dns_query query;

	ck_assert_int_eq(dns_response_parse(&question, BYTES(response), &records), DNS_NOERROR);
	expect_chain(&records);

	ck_assert_int_eq(dns_query_parse(BYTES(QUERY_HEADER QUESTION), &query), 0);
	dns_reply_build(&query, DNS_NOERROR, reader_of(records.data, records.size), 512, &reply);
	buffer_clear(&records);
	ck_assert_int_eq(dns_response_parse(&question, reply.data, reply.size, &records),
			 DNS_NOERROR);
	expect_chain(&records);

	size_t limit = reply.size - 1;
	buffer_clear(&reply);
	dns_reply_build(&query, DNS_NOERROR, reader_of(records.data, records.size), limit, &reply);
	ck_assert_int_eq(dns_response_parse(&question, reply.data, reply.size, &records),
			 -EMSGSIZE);
}

UNIT_TEST(loops_and_forgeries_yield_no_records)
{
	static const char cname_loop[] =
		RESPONSE_HEADER("\x01") QUESTION "\xc0\x0c" CNAME_IN TTL "\x00\x02\xc0\x0c";
	static const char pointer_loop[] =
		RESPONSE_HEADER("\x01") QUESTION "\xc0\x1a" A_IN TTL "\x00\x04\xc0\x00\x02\x01";
	static const char another_name[] = RESPONSE_HEADER("\x00") "\x03xxx\x04test\x00" A_IN;
	struct buffer records = { 0 };

	ck_assert_int_eq(dns_response_parse(&question, BYTES(cname_loop), &records), DNS_SERVFAIL);
	ck_assert_int_eq(dns_response_parse(&question, BYTES(pointer_loop), &records), -EBADMSG);
	ck_assert_int_eq(dns_response_parse(&question, BYTES(another_name), &records), -EBADMSG);
	ck_assert_uint_eq(records.size, 0);
}
