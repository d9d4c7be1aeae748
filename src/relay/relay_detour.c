/*
 * Connections that take more than a connect(): those that wait for --ask, go by the proxy, or are
 * to a placeholder, whose name has yet to be looked up. Each has a fiber until it is made, and then
 * becomes a stream like any other.
 */
#include <stdio.h>

#include "base/auto.h"
#include "base/waitq.h"
#include "relay/conduit.h"
#include "relay/relay_core.h"
#include "relay/upstream.h"

#define CONNECT_PATIENCE (30 * NS_PER_SECOND) /* for each of a name's addresses */

enum {
	DETOURS_MAX = 1024,
	ADDRESSES_TRIED_MAX = 8,
};

struct detour {
	struct list link;
	struct relay_header request;
	struct buffer body; /* the request's, which begins with the container's id */
	char name[HOSTNAME_SIZE]; /* if the peer is a placeholder */
	bool is_abandoned;
};

struct lookup {
	struct fiber *fiber;
	bool is_answered;
	struct buffer records;
};

static struct list detours = LIST_INIT(detours);
static unsigned detour_count;

bool relay_has_detours(void)
{
	return relay.ask || proxy_is_set();
}

static struct verdict check(const struct detour *detour)
{
	const struct ip_endpoint *peer = &detour->request.peer;
	const struct egress_view *view = relay_view();

	return view ? egress_check(&relay.scope, view,
				   &(struct egress_target){ IPPROTO_TCP, peer->port, NULL,
							    &peer->address })
		    : (struct verdict){ .cause = VERDICT_NO_RULE };
}

static void ask(const struct detour *detour, const struct verdict *verdict)
{
	const struct ip_endpoint *peer = &detour->request.peer;
	struct egress_target target = { IPPROTO_TCP, peer->port, NULL, &peer->address };
	char text[RULE_TEXT_SIZE];
	struct rule rule;

	if (!relay.ask || !egress_may_ask(&relay.scope, &relay.view, &target))
		return;
	target.name = verdict->name;
	if (!egress_suggest(&relay.view.host, &target, &rule))
		return;
	rule.port = peer->port;

	struct reader body = reader_of(detour->body.data, detour->body.size);
	relay.ask(reader_string(&body), rule_format(&rule, text));
}

static void lookup_answered(const struct upstream_request *request, UNUSED enum dns_status status,
			    const struct buffer *records)
{
	struct lookup *lookup = (struct lookup *)(uintptr_t)request->id;

	buffer_add(&lookup->records, records->data, records->size);
	lookup->is_answered = true;
	fiber_wake(lookup->fiber);
}

static void look_up(const char *name, uint16_t type, struct buffer *records)
{
	struct lookup lookup = { .fiber = fiber_current() };
	struct upstream_request request = { .id = (uintptr_t)&lookup,
					    .question.type = type,
					    .answered = lookup_answered };

	snprintf(request.question.name, sizeof(request.question.name), "%s", name);
	if (upstream_ask(&request) < 0)
		return;
	while (!lookup.is_answered)
		fiber_suspend();
	*records = lookup.records;
}

static int dial(const struct detour *detour, const struct ip_address *address)
{
	const struct ip_endpoint peer = { *address, detour->request.peer.port };
	struct verdict verdict = { 0 };
	AUTO(close) int fd = relay_dial(IPPROTO_TCP, &peer, detour->request.owner, &verdict);

	return fd < 0 ? fd : conduit_await_connection(fd, clock_now() + CONNECT_PATIENCE) ?: fd_take(&fd);
}

/* Returns the socket, or the last address's error, or `result` if there is no address. */
static int dial_each(const struct detour *detour, uint16_t type, int result)
{
	AUTO(buffer_fini) struct buffer answer = { 0 };
	struct dns_record record;
	struct ip_address address;
	unsigned tried = 0;

	look_up(detour->name, type, &answer);
	for (struct reader records = reader_of(answer.data, answer.size);
	     result < 0 && !detour->is_abandoned && tried < ADDRESSES_TRIED_MAX &&
	     dns_record_next(&records, &record);) {
		if (!dns_record_address(&record, &address))
			continue;
		tried++;
		result = lease_add(&relay.view.leases, detour->name, &address)
				 ?: dial(detour, &address);
	}
	return result;
}

static int dial_by_name(const struct detour *detour)
{
	int result = dial_each(detour, DNS_A, -ENOENT);

	if (result < 0)
		result = dial_each(detour, DNS_AAAA, result);
	if (result == -ENOENT || result == -EACCES)
		relay_report_failure("%s is allowed, but %s", detour->name,
				     result == -ENOENT ? "has no address"
						       : "its address is internal or denied");
	return result == -ENOENT ? -EHOSTUNREACH : result;
}

static int travel(const struct detour *detour, struct verdict *verdict)
{
	const struct ip_endpoint *peer = &detour->request.peer;
	const char *name = detour->name[0] ? detour->name : NULL;

	*verdict = check(detour);
	if (!verdict_allows(verdict)) {
		ask(detour, verdict);
		*verdict = check(detour);
	}
	if (!verdict_allows(verdict) || detour->is_abandoned)
		return -EACCES;

	AUTO(close)
	int fd = proxy_carries(name, name ? NULL : &peer->address, peer->port)
			 ? proxy_connect(name, peer, detour->request.owner)
		 : name ? dial_by_name(detour)
			: dial(detour, &peer->address);

	/* The rules may have changed meanwhile. */
	*verdict = check(detour);
	return fd < 0 ? fd : verdict_allows(verdict) ? fd_take(&fd) : -EACCES;
}

static void detour_free(struct detour *detour)
{
	list_remove(&detour->link);
	detour_count--;
	buffer_fini(&detour->body);
	free(detour);
}

static void detour_run(void *argument)
{
	struct detour *detour = argument;
	struct verdict verdict = { 0 };
	int fd = travel(detour, &verdict);

	if (!detour->is_abandoned)
		relay_stream_adopt(&detour->request,
				   reader_of(detour->body.data, detour->body.size), fd, &verdict);
	else if (fd >= 0)
		close(fd);
	detour_free(detour);
}

static struct detour *detour_find(uint64_t id)
{
	list_for_each(struct detour, detour, &detours, link)
		if (detour->request.id == id && !detour->is_abandoned)
			return detour;
	return NULL;
}

int detour_start(const struct relay_header *request, struct reader body)
{
	const struct ip_address *address = &request->peer.address;

	if (relay.link == RELAY_LINK_NONE)
		return -ENETUNREACH;
	/* To a proxy, these would mean its own machine. */
	if (ip_is_loopback(address) || ip_is_unspecified(address) || detour_find(request->id))
		return -EACCES;

	struct detour *detour = detour_count < DETOURS_MAX ? calloc(1, sizeof(*detour)) : NULL;
	if (!detour)
		return -ENOBUFS;
	detour_count++;
	list_append(&detours, &detour->link);
	detour->request = *request;
	buffer_add(&detour->body, body.next, body.left);
	snprintf(detour->name, sizeof(detour->name), "%s", placeholder_name(address) ?: "");
	if (!detour->body.failed && fiber_start(detour_run, detour))
		return 0;
	detour_free(detour);
	return -ENOBUFS;
}

void detour_abandon(uint64_t id)
{
	struct detour *detour = detour_find(id);

	if (detour)
		detour->is_abandoned = true;
}

void detours_abandon(void)
{
	list_for_each(struct detour, detour, &detours, link)
		detour->is_abandoned = true;
}
