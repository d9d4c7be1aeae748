/*
 * The guest's DNS server, whichever one it thinks it is talking to.
 *
 * A name that the asker's rules do not permit is refused here, at once. For the others the warden
 * asks upstream. Addresses that the rules would not open are taken out of its answer, and the rest
 * are leased to the name before the guest sees them.
 */
#include <stdio.h>

#include "base/auto.h"
#include "base/hash.h"
#include "kernel/charge.h"
#include "kernel/tally.h"
#include "net/egress/egress.h"
#include "net/link/packet.h"
#include "policy/dns.h"

enum {
	ADDRESSES_RECORDED_MAX = 64,
	LOOKUPS_PER_SESSION = 8,
	QUERY_SIZE_MAX = 4096,
	ALIAS_TTL = 3600,
};

/* DNS over TCP. */
struct session {
	struct flow *flow;
	struct origin origin;
	struct list lookups;
	unsigned waiting;
	struct timer resume;
};

struct lookup {
	struct hash_link by_id;
	uint64_t id;
	struct dns_query query;
	struct origin origin;
	struct ip_endpoint asker, server;
	bool over_stream;
	struct session *session; /* NULL once it has gone */
	struct list sibling;
};

/* The addresses of one audit record. */
struct address_list {
	char texts[ADDRESSES_RECORDED_MAX][IP_TEXT_SIZE];
	const char *items[ADDRESSES_RECORDED_MAX];
	size_t count;
	char rule[VERDICT_TEXT_SIZE];
};

static struct hash lookups;
static uint64_t next_id;

static void session_reply(struct session *session, const struct buffer *reply);

static void lookup_record(const struct lookup *lookup, enum dns_status status, bool denied,
			  const struct address_list *addresses)
{
	char type[DNS_TYPE_TEXT_SIZE];

	audit_dns(&(struct audit_dns){
		.container = lookup->origin.container,
		.exec = lookup->origin.exec,
		.call = tally_name(lookup->origin.tally),
		.pid = lookup->origin.pid,
		.name = lookup->query.name,
		.query = dns_type_format(lookup->query.type, type),
		.status = dns_status_name(status),
		.addresses = addresses->items,
		.address_count = addresses->count,
		.denied = denied,
		.rule = addresses->rule,
	});
}

static struct verdict lookup_check(const struct lookup *lookup, const struct ip_address *address)
{
	const struct egress_target target = { .name = lookup->query.name, .address = address };

	return egress_check(lookup->origin.scope, &egress.view, &target);
}

/* Then the warden answers with a placeholder, and asks when the guest connects to it. */
static bool lookup_leads_to_question(const struct lookup *lookup)
{
	return egress.setup.asks && lookup->query.ordinary &&
	       egress_may_ask(lookup->origin.scope, &egress.view,
			      &(struct egress_target){ .name = lookup->query.name });
}

static void refusal_report(const struct lookup *lookup, const struct verdict *verdict,
			   const struct ip_address *address, char rule[VERDICT_TEXT_SIZE])
{
	const struct egress_target target = { .name = lookup->query.name, .address = address };
	const char *hopeless = egress_hopeless_cause(verdict, rule);

	verdict_format(verdict, rule);
	if (lookup->query.type != DNS_A && lookup->query.type != DNS_AAAA)
		return;
	egress_report_refusal(&target, verdict->narrowed ? rule : hopeless);
	egress_tally_refusal(&lookup->origin, &target, verdict->narrowed, hopeless);
}

static void address_list_add(struct address_list *list, const struct ip_address *address)
{
	if (list->count == ADDRESSES_RECORDED_MAX)
		return;
	list->items[list->count] = ip_format(address, list->texts[list->count]);
	list->count++;
}

/* Copies to `kept` the records that the guest may see, and audits the outcome. */
static void records_filter(const struct lookup *lookup, enum dns_status status,
			   struct reader records, struct buffer *kept)
{
	struct address_list opened = { .count = 0 };
	struct address_list withheld = { .count = 0 };
	struct verdict verdict = lookup_check(lookup, NULL);
	bool is_undecided = lookup_leads_to_question(lookup);
	struct dns_record record;
	struct ip_address address;

	verdict_format(&verdict, opened.rule);
	if (is_undecided)
		snprintf(opened.rule, sizeof(opened.rule), "--ask decides");
	while (dns_record_next(&records, &record)) {
		if (dns_record_address(&record, &address)) {
			verdict = lookup_check(lookup, &address);
			if (!verdict_allows(&verdict) &&
			    !(is_undecided && ip_range_contains(&egress_placeholders, &address))) {
				refusal_report(lookup, &verdict, &address, withheld.rule);
				address_list_add(&withheld, &address);
				continue;
			}
			if (lease_add(&egress.view.leases, lookup->query.name, &address) < 0)
				continue;
			address_list_add(&opened, &address);
		}
		dns_record_pack(kept, &record);
	}
	if (opened.count || !withheld.count)
		lookup_record(lookup, status, false, &opened);
	if (withheld.count)
		lookup_record(lookup, status, true, &withheld);
}

static void lookup_free(struct lookup *lookup)
{
	if (lookup->session)
		lookup->session->waiting--;
	list_remove(&lookup->sibling);
	hash_remove(&lookups, &lookup->by_id);
	origin_fini(&lookup->origin);
	charged_free(lookup);
}

/* Frees the lookup. */
static void lookup_reply(struct lookup *lookup, enum dns_status status,
			 const struct buffer *records)
{
	size_t limit = lookup->over_stream ? DNS_MESSAGE_MAX : lookup->query.datagram_max;
	AUTO(buffer_fini) struct buffer reply = { 0 };

	dns_reply_build(&lookup->query, status, reader_of(records->data, records->size), limit,
			&reply);
	if (lookup->session)
		session_reply(lookup->session, &reply);
	else if (!lookup->over_stream && !reply.failed)
		link_deliver(&(struct datagram){ .protocol = IPPROTO_UDP,
						 .source = lookup->server,
						 .destination = lookup->asker,
						 .data = reply.data,
						 .size = reply.size });
	lookup_free(lookup);
}

static void lookup_answer(struct lookup *lookup, enum dns_status status, struct reader records)
{
	AUTO(buffer_fini) struct buffer kept = { 0 };

	records_filter(lookup, status, records, &kept);
	lookup_reply(lookup, status, &kept);
}

static void lookup_refuse(struct lookup *lookup, const struct verdict *verdict)
{
	struct address_list none = { .rule = "not a plain query for a host name" };

	if (lookup->query.ordinary)
		refusal_report(lookup, verdict, NULL, none.rule);
	lookup_record(lookup, DNS_NXDOMAIN, true, &none);
	lookup_reply(lookup, DNS_NXDOMAIN, &(struct buffer){ 0 });
}

static int lookup_forward(struct lookup *lookup)
{
	AUTO(buffer_fini) struct buffer body = { 0 };

	buffer_pack_string(&body, lookup->query.name);
	if (body.failed || lookups.count >= RELAY_LOOKUPS_MAX)
		return -ENOBUFS;
	lookup->id = next_id++;
	hash_add(&lookups, &lookup->by_id, hash_number(lookup->id));
	return warden_tell(
		&(struct relay_header){ .kind = RELAY_LOOKUP,
					.id = lookup->id,
					.protocol = lookup->over_stream ? IPPROTO_TCP : IPPROTO_UDP,
					.peer = lookup->server,
					.value = lookup->query.type },
		body.data, body.size);
}

/* Takes over the lookup. */
static void lookup_start(struct lookup *lookup)
{
	const struct dns_record alias = { DNS_A, ALIAS_TTL, ip_wire_bytes(&zone_host_alias),
					  IPV4_ADDRESS_SIZE };
	struct verdict verdict = lookup_check(lookup, NULL);
	bool is_undecided = lookup_leads_to_question(lookup);
	AUTO(buffer_fini) struct buffer records = { 0 };

	if (!is_undecided && (!lookup->query.ordinary || !verdict_allows(&verdict))) {
		lookup_refuse(lookup, &verdict);
	} else if (is_undecided ? lookup->query.type != DNS_A
				: verdict.rule->kind == RULE_HOST ||
					  !dns_type_is_forwarded(lookup->query.type)) {
		if (lookup->query.type == DNS_A)
			dns_record_pack(&records, &alias);
		lookup_answer(lookup, DNS_NOERROR, reader_of(records.data, records.size));
	} else if (lookup_forward(lookup) < 0) {
		lookup_answer(lookup, DNS_SERVFAIL, reader_of(NULL, 0));
	}
}

/* NULL if the message is to be dropped. */
static struct lookup *lookup_new(const void *message, size_t size)
{
	struct lookup *lookup = charged_alloc(sizeof(*lookup));

	if (lookup && dns_query_parse(message, size, &lookup->query) < 0) {
		packet_counters.udp_malformed++;
		charged_free(TAKE(lookup));
	}
	return lookup;
}

void resolver_on_answer(struct relay_message *message)
{
	uint64_t id = message->header.id;

	hash_for_each_match(struct lookup, lookup, &lookups, by_id, hash_number(id)) {
		if (lookup->id == id) {
			lookup_answer(lookup, (enum dns_status)message->header.value,
				      message->body);
			return;
		}
	}
}

void resolver_on_malformed(UNUSED struct relay_message *message)
{
	packet_counters.udp_malformed++;
}

static int resolver_send(const struct datagram *datagram, struct task *task)
{
	struct lookup *lookup = lookup_new(datagram->data, datagram->size);

	if (!lookup)
		return 0;
	if (origin_init(&lookup->origin, task) < 0) {
		lookup_free(lookup);
		return -ENOBUFS;
	}
	lookup->asker = datagram->source;
	lookup->server = datagram->destination;
	lookup_start(lookup);
	return 0;
}

static void session_end(struct session *session, int error)
{
	struct flow *flow = session->flow;

	list_for_each_safe(struct lookup, lookup, &session->lookups, sibling) {
		list_remove(&lookup->sibling);
		lookup->session = NULL;
	}
	timer_cancel(&session->resume);
	origin_fini(&session->origin);
	charged_free(session);
	flow_detach(flow, error);
}

/* Starts the next query. Returns -EAGAIN if it is not all there. */
static int session_take_query(struct session *session)
{
	struct flow *flow = session->flow;
	char message[QUERY_SIZE_MAX];
	uint16_t length;

	if (ring_peek(&flow->send, 0, &length, sizeof(length)) < sizeof(length))
		return -EAGAIN;
	length = ntohs(length);
	if (length > sizeof(message))
		return -ECONNRESET;
	if (ring_peek(&flow->send, sizeof(length), message, length) < length)
		return -EAGAIN;
	flow_sent(flow, sizeof(length) + length);

	struct lookup *lookup = lookup_new(message, length);
	if (!lookup || origin_copy(&lookup->origin, &session->origin) < 0) {
		charged_free(lookup);
		return -ECONNRESET;
	}
	lookup->over_stream = true;
	lookup->server = flow->remote;
	lookup->session = session;
	list_append(&session->lookups, &lookup->sibling);
	session->waiting++;
	lookup_start(lookup);
	return 0;
}

static void session_advance(struct flow *flow)
{
	struct session *session = flow->link_state;
	int result = 0;

	while (!result && session->waiting < LOOKUPS_PER_SESSION && flow_receive_room(flow))
		result = session_take_query(session);
	if (result && result != -EAGAIN) {
		session_end(session, result);
	} else if (result && !session->waiting && flow_send_shut(flow)) {
		flow_receive_end(flow);
		session_end(session, 0);
	}
}

static void session_resumed(struct timer *timer)
{
	session_advance(container_of(timer, struct session, resume)->flow);
}

static void session_reply(struct session *session, const struct buffer *reply)
{
	struct ring *ring = &session->flow->receive;
	uint16_t length = htons((uint16_t)reply->size);

	if (!reply->failed && ring_place(ring, sizeof(length), reply->data, reply->size) == 0 &&
	    ring_place(ring, 0, &length, sizeof(length)) == 0)
		flow_received(session->flow, sizeof(length) + reply->size);
	timer_arm(&session->resume, 0, session_resumed);
}

static void session_close(struct flow *flow, UNUSED bool reset)
{
	session_end(flow->link_state, 0);
}

static int resolver_connect(struct flow *flow, struct task *task)
{
	static const struct flow_ops ops = {
		.transmit = session_advance,
		.drained = session_advance,
		.close = session_close,
	};
	struct session *session = charged_alloc(sizeof(*session));

	if (!session || origin_init(&session->origin, task) < 0) {
		charged_free(session);
		return -ENOBUFS;
	}
	session->flow = flow;
	list_init(&session->lookups);
	flow->ops = &ops;
	flow->link_state = session;
	flow_established(flow);
	return 0;
}

const struct link resolver_link = {
	.name = "resolver",
	.connect = resolver_connect,
	.send = resolver_send,
};
