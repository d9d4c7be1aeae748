/*
 * The egress policy in the sentry, and the links that lead to the warden.
 *
 *	egress.c	   the gate: checks each destination, picks its link, inspects names
 *	egress_datagram.c  which datagrams belong together, for replies and for flow records
 *	refusal.c	   what a call's result says of a refusal
 *	resolver.c	   the link that answers DNS
 *	relay.c		   the channel to the warden
 *	relay_link.c	   the link that runs over it
 *	relay_socket.c	   the host's UNIX sockets
 *	relay_trust.c	   the broker's CA, for guests
 *
 * Only these files include this one. */
#pragma once

#include "net/link/link.h"
#include "policy/egress.h"
#include "protocol/audit.h"
#include "protocol/relay.h"

struct egress {
	struct relay_channel channel;
	struct relay_setup setup;
	struct egress_view view;
	struct buffer authority; /* the broker's certificate; empty without a broker */
	bool is_authority_late; /* containers were started without it */
};

extern struct egress egress;
extern const struct gate egress_gate;
extern const struct link relay_link, resolver_link;

/* Who began some traffic, which may outlive them. All zeroes stands for a peer outside. */
struct origin {
	struct egress_scope *scope;
	char *container;
	int pid;
	uint32_t exec;
	struct tally *tally; /* if that exec is a call */
};

/* Both return 0 or -ENOMEM. */
int origin_init(struct origin *origin, struct task *task);
int origin_copy(struct origin *origin, const struct origin *from);
void origin_fini(struct origin *origin);

/* What the log will say of a connection, or of a run of datagrams, when it ends. */
struct passage {
	struct origin origin;
	char name[HOSTNAME_SIZE];
	char rule[VERDICT_TEXT_SIZE];
	bool denied;
};

void passage_judge(struct passage *passage, const struct verdict *verdict);
/* `counts` gives the protocol, the direction and the bytes. */
void passage_record(const struct passage *passage, const struct ip_endpoint *peer,
		    struct audit_flow counts);

/* The rules that bind a task. The scope lasts as long as its process. */
struct egress_scope *egress_scope_of(const struct task *task);

/* The link for traffic that the policy has let through. */
const struct link *egress_link_to(int protocol, const struct ip_endpoint *peer);

/* Makes the body of a flow's RELAY_CONNECT. */
void egress_describe_flow(const struct flow *flow, struct buffer *body);

/* The broker has refused a request on the flow. The arguments are tally_refuse()'s. */
void egress_tally_request(const struct flow *flow, const char *subject, bool has_fix,
			  const char *advice);

/* Why no further rule would allow what was refused, in `text`; or NULL if one might. */
const char *egress_hopeless_cause(const struct verdict *verdict, const char *text);

/* The warden has made the flow's connection, or given up on it. */
void egress_flow_answered(struct flow *flow);

/* Resets the connections that the rules no longer allow. */
void egress_cut_revoked(void);

/* Tells the warden, for its summary. `cause` is NULL where a rule could allow the target. */
void egress_report_refusal(const struct egress_target *target, const char *cause);

/* The same for the result of the origin's call. `narrowed` is as in struct verdict. */
void egress_tally_refusal(const struct origin *origin, const struct egress_target *target,
			  bool narrowed, const char *cause);

/* Counts datagrams, and passes them to their link. */
extern const struct link conversation_link;
void conversation_datagram_arrived(const struct datagram *datagram);
void conversations_end(int protocol, const struct ip_endpoint *local);
/* Whether the datagram would answer a peer that wrote first. */
bool conversation_is_inbound(const struct gate_request *request);

static inline int warden_tell(const struct relay_header *header, const void *body, size_t size)
{
	return relay_channel_send(&egress.channel, header, body, size, -1);
}

relay_handler relay_on_connected, relay_on_accepted, relay_on_ended, relay_on_was_reset;
relay_handler relay_on_request_refused;
relay_handler relay_on_arrival, relay_on_bounce, resolver_on_answer, resolver_on_malformed;

relay_handler relay_on_socket_opened;
SUSPENDS int relay_socket_open(struct task *task, const char *path);
void relay_socket_refused(struct task *task, const char *path);

/* The warden has gone: fail whatever waits for it. */
void relay_link_fail(void);

SUSPENDS int relay_trust_install(struct task *task);
