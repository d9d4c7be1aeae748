/*
 * DNS messages, without I/O.
 *
 * No message is ever passed on. A guest's query is cut down to a name and a type, from which a new
 * one is built for the upstream; so its id, letter case, options and padding cannot carry data out.
 * The upstream's response is cut down to the records that answer that name, from which the guest's
 * reply is built.
 *
 * c-ares 1.18 can neither read a query nor write a reply, which is most of this.
 */
#pragma once

#include "base/buffer.h"
#include "base/ip.h"
#include "policy/hostname.h"

enum {
	DNS_NAME_MAX = 255,
	DNS_QUESTION_MAX = DNS_NAME_MAX + 4,
	DNS_DATAGRAM_MAX = 1232,
	DNS_MESSAGE_MAX = 65535,
	DNS_RECORDS_SIZE_MAX = 32768,
	DNS_TYPE_TEXT_SIZE = 16,
};

enum dns_type {
	DNS_A = 1,
	DNS_NS = 2,
	DNS_CNAME = 5,
	DNS_SOA = 6,
	DNS_PTR = 12,
	DNS_MX = 15,
	DNS_TXT = 16,
	DNS_AAAA = 28,
	DNS_SRV = 33,
	DNS_OPT = 41,
	DNS_HTTPS = 65,
	DNS_ANY = 255,
};

enum dns_status {
	DNS_NOERROR = 0,
	DNS_SERVFAIL = 2,
	DNS_NXDOMAIN = 3,
};

struct dns_query {
	uint16_t id;
	uint16_t type;
	bool recursive;
	bool extended; /* it came with EDNS */
	bool ordinary; /* a standard Internet query, for a name that a rule could hold */
	uint16_t datagram_max; /* the largest reply that the asker takes over UDP */
	char name[HOSTNAME_SIZE]; /* normalized; unless `ordinary`, only fit for a log */
	uint16_t question_size;
	uint8_t question[DNS_QUESTION_MAX]; /* as sent, to be echoed */
};

/* An answer is a list of these, packed in a buffer. Each is owned by the target of the CNAME before
 * it, or by the name that was asked. Names in `data` are not compressed. */
struct dns_record {
	uint16_t type;
	uint32_t ttl;
	const uint8_t *data;
	size_t size;
};

void dns_record_pack(struct buffer *records, const struct dns_record *record);
/* Returns false at the end. */
bool dns_record_next(struct reader *records, struct dns_record *record);
/* Returns false unless it is an A or AAAA record. */
bool dns_record_address(const struct dns_record *record, struct ip_address *address);

/* Whether queries of a type go upstream. The others are answered with no records. */
bool dns_type_is_forwarded(uint16_t type);

const char *dns_type_format(uint16_t type, char text[DNS_TYPE_TEXT_SIZE]);
const char *dns_status_name(enum dns_status status);

/* Returns 0 or -EBADMSG. */
int dns_query_parse(const void *message, size_t size, struct dns_query *out);

/* Appends the reply to `query`. If the records pass `limit`, it is marked as truncated. */
void dns_reply_build(const struct dns_query *query, enum dns_status status, struct reader records,
		     size_t limit, struct buffer *out);

/* What is asked of the upstream. */
struct dns_question {
	uint16_t id;
	uint16_t type;
	char name[HOSTNAME_SIZE]; /* normalized */
};

void dns_question_build(const struct dns_question *question, struct buffer *out);

/* Appends the records that answer `question`, following CNAMEs, and returns the status. Returns
 * -EMSGSIZE if the response was truncated, and -EBADMSG if it is malformed or another's. */
int dns_response_parse(const struct dns_question *question, const void *message, size_t size,
		       struct buffer *records);
