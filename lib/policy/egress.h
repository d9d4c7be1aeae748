/*
 * The one egress check. The sentry asks it about every lookup, connection and datagram on either
 * link; the warden asks again before it acts; `picket policy check` asks it and acts on nothing.
 * It does no I/O.
 */
#pragma once

#include "policy/lease.h"
#include "policy/scope.h"
#include "policy/zone.h"

enum {
	VERDICT_TEXT_SIZE = RULE_TEXT_SIZE + 8
};

/* What a checker knows of the world. All zeroes is a good start. */
struct egress_view {
	struct zone_host host;
	struct lease_table leases;
	struct strv search; /* the domains under which a short name is looked up */
};

/* Where traffic would go. Whatever is left out is not asked about: a lookup has only a name. */
struct egress_target {
	int protocol; /* 0 leaves out the port too */
	uint16_t port;
	const char *name; /* normalized */
	const struct ip_address *address;
};

enum verdict_cause {
	VERDICT_ALLOWED,
	VERDICT_NO_RULE,
	VERDICT_INTERNAL, /* no rule names a range inside the internal one */
	VERDICT_METADATA,
	VERDICT_DENIED, /* by `rule` */
};

/* Its pointers last until the scope or the leases change. */
struct verdict {
	enum verdict_cause cause;
	const struct rule *rule; /* the narrowest scope's that allows it, or the denial */
	const char *name; /* the target's name, or one that was looked up for its address */
	bool by_name; /* allowed only for its name, so the names that it sends must be checked */
	bool is_screened; /* a denial or a request rule may be for a name that it sends */
	/* Request rules apply to its name; or, if it has none, to some name of its address. Only
	 * the broker may then talk to that host. */
	bool is_judged;
	bool narrowed; /* refused by an exec's rules alone */
};

static inline bool verdict_allows(const struct verdict *verdict)
{
	return verdict->cause == VERDICT_ALLOWED;
}

/* A target with an address and no name is tried under each name leased for that address. */
struct verdict egress_check(const struct egress_scope *scope, const struct egress_view *view,
			    const struct egress_target *target);

/* The addresses that stand for names which have not been looked up, under --proxy and --ask. */
extern const struct ip_range egress_placeholders;

/* Whether only a rule of the container's is lacking, and the operator may be asked for one. */
bool egress_may_ask(const struct egress_scope *scope, const struct egress_view *view,
		    const struct egress_target *target);

/* Checks a TLS server name or HTTP host, normalized or an address, sent on a connection to `peer`.
 * A short name stands for the one to which the search list expands it, if that led to `peer`. */
struct verdict egress_check_sent_name(const struct egress_scope *scope,
				      const struct egress_view *view,
				      const struct ip_endpoint *peer, const char *name);

/* The name for which a lookup returned `address`, if the guest may mean that by `name`: itself, or
 * what the search list makes of it. Otherwise NULL. */
const char *egress_name_at(const struct egress_view *view, const struct ip_address *address,
			   const char *name);

/* Whether a connection to `peer` that asks for `name` must go through the broker. `name` is
 * normalized, an address, or empty. */
bool egress_needs_broker(const struct egress_scope *scope, const struct egress_view *view,
			 const struct ip_endpoint *peer, const char *name);

/* Whether the rule speaks of the target, whatever it says of it or its requests. */
bool egress_rule_applies(const struct rule *rule, const struct zone_host *host,
			 const struct egress_target *target);

/* Whom an open connection is for, kept so that it can be judged again when the rules change. */
struct egress_site {
	/* Empty unless a name opened it: that name, until the connection sends one. */
	char name[HOSTNAME_SIZE];
	bool is_sent, is_mixed;
	bool is_brokered; /* or will be if it must, so request rules need not cut it */
};

void egress_site_init(struct egress_site *site, const struct verdict *verdict);
void egress_site_note_sent(struct egress_site *site, const char *name);

/* Whether a TCP connection may go on. Where only a name opens its address, it must be known to
 * serve that one site alone. */
bool egress_still_allows(const struct egress_scope *scope, const struct egress_view *view,
			 const struct ip_endpoint *peer, const struct egress_site *site);

/* "allow RULE", "deny RULE", or why nothing does. Returns `text`. */
char *verdict_format(const struct verdict *verdict, char text[VERDICT_TEXT_SIZE]);

/* Makes the narrowest rule that permits `target`. Returns false if no rule can. */
bool egress_suggest(const struct zone_host *host, const struct egress_target *target,
		    struct rule *out);

/* "tcp", "udp" or "icmp". */
const char *egress_protocol_name(int protocol);

void egress_view_fini(struct egress_view *view);
