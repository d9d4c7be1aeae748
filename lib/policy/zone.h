/*
 * Which side of the fence an address is on. An IPv6 address that carries an IPv4 one (NAT64, 6to4,
 * Teredo and the like) is in the zone of the address that it carries.
 */
#pragma once

#include "policy/address.h"

enum zone {
	ZONE_PUBLIC,
	ZONE_INTERNAL, /* opens only to a rule that names a range inside it */
	ZONE_METADATA, /* never opens */
};

/* The host's own addresses, which are internal wherever they lie. */
struct zone_host {
	struct ip_address *addresses;
	size_t count;
};

/* What host.internal resolves to. It is internal, and never appears on a wire. */
extern const struct ip_address zone_host_alias;

enum zone zone_of(const struct zone_host *host, const struct ip_address *address);

/* Whether naming `range` opens the internal `address`: it holds it, and nothing public. */
bool zone_opened_by(const struct zone_host *host, const struct ip_range *range,
		    const struct ip_address *address);

/* The IPv4 address that this one carries; or itself, if it carries none. */
struct ip_address zone_unwrap(const struct ip_address *address);

/* Whether a rule's range, or its name, is a cloud metadata service's. */
bool zone_range_is_metadata(const struct ip_range *range);
bool zone_name_is_metadata(const char *name);

/* Visits each form of each metadata address: all that agree with `value` in the bits of `mask`. */
void zone_for_each_metadata(void (*visit)(const struct ip_address *value,
					  const struct ip_address *mask, void *context),
			    void *context);

/* Returns 0 or -ENOMEM. */
int zone_host_add(struct zone_host *host, const struct ip_address *address);
/* Replaces `host` with the addresses of the caller's network namespace. Not for the sentry. */
int zone_host_load(struct zone_host *host);
void zone_host_fini(struct zone_host *host);
