/*
 * The gate. Whatever a guest sends beyond the sandbox, on either link, has passed route() here.
 *
 * Port 53 of every address is the resolver's. For the rest, the verdict is that of the calling
 * process's scope. A connection that only a name opened stays under inspection, so that it cannot
 * be used for another site at the same address. Request rules are the warden's to enforce, so a
 * connection that they may bear on takes the relay link.
 */
#include "net/egress/egress.h"

#include <stdio.h>

#include "base/auto.h"
#include "kernel/charge.h"
#include "kernel/container.h"
#include "kernel/scope.h"
#include "kernel/tally.h"
#include "kernel/task.h"
#include "policy/inspect.h"
#include "policy/network.h"

/* The gate's state of an outbound flow. */
struct outbound {
	struct list link;
	struct egress_site site;
	struct passage passage;
	struct inspector inspector;
	struct flow *flow;
	size_t charged; /* for what the inspector has collected */
	bool is_asked; /* about, by the warden: no rule allowed it when it began */
	bool is_judged, is_screened; /* as in its first verdict */
	const char *hopeless; /* as egress_hopeless_cause() gives it, of the latest name */
};

static struct list outbounds = LIST_INIT(outbounds);

struct egress_scope *egress_scope_of(const struct task *task)
{
	const struct scope *scope = task->process->scope;

	if (scope->no_network)
		return NULL;
	while (scope && !scope->egress.data)
		scope = scope->parent;
	return scope ? scope->egress.data : NULL;
}

int origin_copy(struct origin *origin, const struct origin *from)
{
	size_t size = strlen(from->container) + 1;
	char *container = charged_alloc(size);

	if (!container)
		return -ENOMEM;
	*origin = (struct origin){ egress_scope_get(from->scope),
				   memcpy(container, from->container, size), from->pid, from->exec,
				   tally_get(from->tally) };
	return 0;
}

static struct origin origin_borrow(struct task *task)
{
	return (struct origin){ egress_scope_of(task), task_container(task)->id, task_pid(task),
				task->process->scope->exec_id, task->process->scope->tally };
}

int origin_init(struct origin *origin, struct task *task)
{
	const struct origin borrowed = origin_borrow(task);

	return origin_copy(origin, &borrowed);
}

void origin_fini(struct origin *origin)
{
	egress_scope_put(origin->scope);
	charged_free(origin->container);
	tally_put(origin->tally);
	*origin = (struct origin){ 0 };
}

void passage_judge(struct passage *passage, const struct verdict *verdict)
{
	snprintf(passage->name, sizeof(passage->name), "%s", verdict->name ?: "");
	verdict_format(verdict, passage->rule);
	passage->denied = !verdict_allows(verdict);
}

void passage_record(const struct passage *passage, const struct ip_endpoint *peer,
		    struct audit_flow counts)
{
	char address[IP_TEXT_SIZE];

	counts.container = passage->origin.container;
	counts.exec = passage->origin.exec;
	counts.call = tally_name(passage->origin.tally);
	counts.pid = passage->origin.pid;
	counts.address = ip_format(&peer->address, address);
	counts.port = peer->port;
	counts.name = passage->name[0] ? passage->name : NULL;
	counts.rule = passage->rule[0] ? passage->rule : NULL;
	counts.denied = passage->denied;
	audit_flow(&counts);
}

void egress_report_refusal(const struct egress_target *target, const char *cause)
{
	AUTO(buffer_fini) struct buffer body = { 0 };
	struct relay_header header = {
		.kind = RELAY_REFUSED,
		.protocol = (uint32_t)target->protocol,
		.peer = { target->address ? *target->address : ipv6_any, target->port },
		.value = target->address != NULL,
	};

	buffer_pack_string(&body, target->name);
	buffer_pack_string(&body, cause);
	if (!body.failed && !relay_channel_is_congested(&egress.channel))
		warden_tell(&header, body.data, body.size);
}

const struct link *egress_link_to(int protocol, const struct ip_endpoint *peer)
{
	if (egress.setup.link != RELAY_LINK_PACKET || ip_equal(&peer->address, &zone_host_alias))
		return &relay_link;
	for (size_t i = 0; i < RELAY_SECRETS_MAX && egress.setup.secret_ports[i]; i++)
		if (protocol == IPPROTO_TCP && egress.setup.secret_ports[i] == peer->port)
			return &relay_link;
	return &packet_link;
}

static struct egress_target target_of(const struct gate_request *request)
{
	return (struct egress_target){ request->protocol, request->destination.port, NULL,
				       &request->destination.address };
}

static int refuse(const struct gate_request *request, const struct verdict *verdict)
{
	struct egress_target target = target_of(request);
	struct task *task = request->task;
	struct passage passage = { .origin = origin_borrow(task) };

	passage_judge(&passage, verdict);
	audit_deny(task, "%s", passage.rule);
	passage_record(&passage, &request->destination,
		       (struct audit_flow){ .protocol = egress_protocol_name(request->protocol) });
	target.name = verdict->name;

	const char *hopeless = egress_hopeless_cause(verdict, passage.rule);
	egress_tally_refusal(&passage.origin, &target, verdict->narrowed, hopeless);
	egress_report_refusal(&target, verdict->narrowed ? passage.rule : hopeless);
	return -EACCES;
}

static bool name_permitted(struct inspector *inspector)
{
	struct outbound *outbound = container_of(inspector, struct outbound, inspector);
	struct verdict verdict =
		egress_check_sent_name(outbound->passage.origin.scope, &egress.view,
				       &outbound->flow->remote, inspector->name);

	verdict.name = inspector->name;
	egress_site_note_sent(&outbound->site, inspector->name);
	passage_judge(&outbound->passage, &verdict);
	outbound->hopeless = egress_hopeless_cause(&verdict, outbound->passage.rule);
	/* It took the packet link before there were request rules. */
	if (!outbound->site.is_brokered &&
	    egress_needs_broker(outbound->passage.origin.scope, &egress.view,
				&outbound->flow->remote, inspector->name)) {
		inspector->fault = "this host has request rules now; connect again";
		return false;
	}
	return verdict_allows(&verdict);
}

static int outbound_admit(const struct gate_request *request, const struct verdict *verdict,
			  const struct link *link)
{
	struct outbound *outbound = charged_alloc(sizeof(*outbound));

	if (!outbound || origin_init(&outbound->passage.origin, request->task) < 0) {
		charged_free(outbound);
		return -ENOBUFS;
	}
	passage_judge(&outbound->passage, verdict);
	outbound->is_asked = !verdict_allows(verdict);
	audit_allow(request->task, "%s",
		    outbound->is_asked ? "--ask decides" : outbound->passage.rule);
	outbound->inspector.permits = name_permitted;
	outbound->inspector.port = request->destination.port;
	outbound->inspector.needs_name = verdict->by_name;
	outbound->is_judged = verdict->is_judged;
	outbound->is_screened = verdict->is_screened;
	outbound->flow = request->flow;
	egress_site_init(&outbound->site, verdict);
	outbound->site.is_brokered = link == &relay_link;
	list_append(&outbounds, &outbound->link);
	request->flow->gate_state = outbound;
	request->flow->inspected = verdict->by_name || verdict->is_screened || verdict->is_judged;
	return 0;
}

/* getaddrinfo() and ping connect a UDP socket only to learn which source address a destination
 * would get. That sends nothing, and what is sent later is checked in its turn. */
static bool is_source_probe(const struct gate_request *request, const struct egress_scope *scope)
{
	struct egress_target target = { .address = &request->destination.address };

	if (!request->connecting || request->protocol != IPPROTO_UDP)
		return false;

	struct verdict any = egress_check(scope, &egress.view, &target);
	target.protocol = IPPROTO_ICMP;

	struct verdict echo = egress_check(scope, &egress.view, &target);
	return (any.name && (verdict_allows(&any) || egress.setup.asks)) || verdict_allows(&echo);
}

static int route(const struct gate_request *request, const struct link **link)
{
	const struct egress_scope *scope = egress_scope_of(request->task);
	const struct egress_target target = target_of(request);
	bool stream = request->protocol == IPPROTO_TCP;

	if (request->protocol != IPPROTO_ICMP && request->destination.port == DNS_PORT) {
		*link = &resolver_link;
		return 0;
	}
	*link = stream ? egress_link_to(IPPROTO_TCP, &request->destination) : &conversation_link;
	if (!stream && scope && conversation_is_inbound(request))
		return 0;
	if (request->local)
		return -ECONNREFUSED;

	struct verdict verdict = egress_check(scope, &egress.view, &target);
	if (!verdict_allows(&verdict) && egress.setup.asks &&
	    egress_may_ask(scope, &egress.view, &target)) {
		verdict.by_name =
			verdict.name != NULL; /* as the rule will be, if there is to be one */
		return outbound_admit(request, &verdict, *link);
	}
	if (!verdict_allows(&verdict))
		return is_source_probe(request, scope) ? 0 : refuse(request, &verdict);
	if (stream && (verdict.is_judged || (verdict.is_screened && egress.authority.size)))
		*link = &relay_link;
	return stream ? outbound_admit(request, &verdict, *link) : 0;
}

/* The container's own rules are left out: the warden has them, and knows when they change. */
static void levels_describe(const struct egress_scope *scope, struct buffer *body)
{
	char text[RULE_TEXT_SIZE];

	for (const struct egress_scope *done = NULL, *level; done != scope; done = level) {
		for (level = scope; level->parent != done;)
			level = level->parent;
		if (done)
			buffer_pack_u32(body, (uint32_t)level->rules.count);
		for (size_t i = 0; done && i < level->rules.count; i++)
			buffer_pack_string(body, rule_encode(&level->rules.rules[i], text));
	}
}

void egress_describe_flow(const struct flow *flow, struct buffer *body)
{
	const struct outbound *outbound = flow->gate_state;
	const struct origin *origin = &outbound->passage.origin;

	buffer_pack_string(body, origin->container);
	buffer_pack_string(body, tally_name(origin->tally));
	buffer_pack_u32(body, origin->exec);
	buffer_pack_u32(body, (uint32_t)origin->pid);
	if (outbound->is_judged || outbound->is_screened)
		levels_describe(origin->scope, body);
}

void egress_tally_request(const struct flow *flow, const char *subject, bool has_fix,
			  const char *advice)
{
	const struct outbound *outbound = flow->gate_state;

	/* Half a rule would be a wrong one. */
	if (strlen(advice) >= CALL_TEXT_SIZE)
		advice = has_fix ? "the rule that the response names" : "a --deny rule";
	if (outbound)
		tally_refuse(outbound->passage.origin.tally, REFUSAL_NETWORK, subject, has_fix,
			     "%s", advice);
}

static int inspection_refuse(struct outbound *outbound, struct task *task)
{
	const struct inspector *inspector = &outbound->inspector;
	const struct ip_endpoint *peer = &outbound->flow->remote;
	struct egress_target target = { IPPROTO_TCP, peer->port, outbound->passage.name, NULL };
	struct passage *passage = &outbound->passage;
	struct ip_address literal;

	passage->denied = true;
	if (inspector->fault)
		snprintf(passage->rule, sizeof(passage->rule), "%s", inspector->fault);
	if (inspector->is_nameless) {
		passage->name[0] = '\0';
		target.name = NULL;
		target.address = &peer->address;
	} else if (ip_parse(target.name, &literal) == 0) {
		target.name = NULL;
		target.address = &literal;
	}
	audit_deny(task, "%s", passage->rule);
	egress_tally_refusal(&passage->origin, &target, false,
			     inspector->fault ?: outbound->hopeless);
	egress_report_refusal(&target, inspector->fault ?: outbound->hopeless);
	return -EACCES;
}

static bool inspection_charge(struct outbound *outbound)
{
	size_t held = outbound->inspector.text.capacity;

	charge_release(outbound->charged);
	outbound->charged = charge_take(held) ? held : 0;
	return outbound->charged == held;
}

static int inspect(struct flow *flow, struct task *task)
{
	struct outbound *outbound = flow->gate_state;
	struct inspector *inspector = &outbound->inspector;
	size_t seen = flow->cleared + inspector->held;
	struct iovec spans[RING_SPANS];
	int count = ring_spans(&flow->send, seen, flow->send.length - seen, spans);

	for (int i = 0; i < count; i++) {
		if (inspector_feed(inspector, spans[i].iov_base, spans[i].iov_len) == 0)
			continue;
		if (!outbound->is_judged || inspector->is_tls)
			return inspection_refuse(outbound, task);
		/* The broker refuses this one, with a response that says why. */
		flow->cleared = flow->send.length;
		flow->inspected = false;
		return 0;
	}
	if (!inspection_charge(outbound))
		return -ENOBUFS;
	flow->cleared = flow->send.length - inspector->held;
	flow->inspected = !inspector_is_done(inspector);
	return 0;
}

/* The answer shows in the rules. */
static void take_answer(struct outbound *outbound)
{
	const struct ip_endpoint *peer = &outbound->flow->remote;
	struct egress_target target = { IPPROTO_TCP, peer->port, NULL, &peer->address };
	struct passage *passage = &outbound->passage;
	struct verdict verdict = egress_check(passage->origin.scope, &egress.view, &target);

	outbound->is_asked = false;
	passage_judge(passage, &verdict);
	if (verdict_allows(&verdict))
		return;
	target.name = verdict.name;
	target.address = verdict.name ? NULL : target.address;
	egress_tally_refusal(&passage->origin, &target, false, NULL);
	egress_report_refusal(&target, NULL);
}

void egress_flow_answered(struct flow *flow)
{
	struct outbound *outbound = flow->gate_state;

	if (outbound && outbound->is_asked)
		take_answer(outbound);
}

static void flow_ended(struct flow *flow)
{
	static const struct passage from_outside;
	struct outbound *outbound = flow->gate_state;

	if (outbound || flow->inbound)
		passage_record(outbound ? &outbound->passage : &from_outside, &flow->remote,
			       (struct audit_flow){ .protocol = egress_protocol_name(IPPROTO_TCP),
						    .inbound = flow->inbound,
						    .bytes_sent = flow->bytes_sent,
						    .bytes_received = flow->bytes_received });
	if (!outbound)
		return;
	list_remove(&outbound->link);
	charge_release(outbound->charged);
	inspector_fini(&outbound->inspector);
	origin_fini(&outbound->passage.origin);
	charged_free(outbound);
}

/* Datagrams need nothing of the kind, since each is checked as it is sent. */
void egress_cut_revoked(void)
{
	list_for_each_safe(struct outbound, outbound, &outbounds, link) {
		struct passage *passage = &outbound->passage;
		struct flow *flow = outbound->flow;

		if (!flow->ops || egress_still_allows(passage->origin.scope, &egress.view,
						      &flow->remote, &outbound->site))
			continue;
		passage->denied = true;
		snprintf(passage->rule, sizeof(passage->rule), "its rule was revoked");
		flow_abort(flow, -ECONNRESET);
	}
}

static void port_tell(enum relay_kind kind, int protocol, const struct ip_endpoint *local)
{
	enum relay_link link = egress.setup.link;

	if (protocol == IPPROTO_TCP ? link != RELAY_LINK_HOST
				    : protocol == IPPROTO_UDP && link == RELAY_LINK_NAMESPACE)
		warden_tell(&(struct relay_header){ .kind = kind,
						    .protocol = (uint32_t)protocol,
						    .guest = *local },
			    NULL, 0);
}

static void port_opened(int protocol, const struct ip_endpoint *local)
{
	port_tell(RELAY_LISTEN, protocol, local);
}

static void port_closed(int protocol, const struct ip_endpoint *local)
{
	port_tell(RELAY_UNLISTEN, protocol, local);
	if (protocol != IPPROTO_TCP)
		conversations_end(protocol, local);
}

static int ask_admission(int protocol, const struct ip_endpoint *peer)
{
	return warden_tell(&(struct relay_header){ .kind = RELAY_ADMIT,
						   .protocol = (uint32_t)protocol,
						   .peer = *peer },
			   NULL, 0);
}

const struct gate egress_gate = {
	.route = route,
	.inspect = inspect,
	.flow_ended = flow_ended,
	.datagram_arrived = conversation_datagram_arrived,
	.port_opened = port_opened,
	.port_closed = port_closed,
	.ask_admission = ask_admission,
	.open_socket = relay_socket_open,
	.socket_refused = relay_socket_refused,
};
