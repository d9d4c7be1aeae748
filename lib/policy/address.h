/* Address ranges, and addresses as people write them in settings. The parsers take counted text,
 * and leave `out` alone when they return false. */
#pragma once

#include <stddef.h>

#include "base/ip.h"

enum {
	PORT_HTTP = 80,
	PORT_HTTPS = 443,
};

struct ip_range {
	struct ip_address base;
	uint8_t prefix; /* out of 128, for IPv4 too */
};

/* An IPv6 range holds no IPv4 address, even where it spans their mapped form. */
static inline bool ip_range_contains(const struct ip_range *range, const struct ip_address *address)
{
	return ip_is_v4(address) == ip_is_v4(&range->base) &&
	       ip_in_prefix(address, &range->base, range->prefix);
}

static inline bool ip_range_covers(const struct ip_range *outer, const struct ip_range *inner)
{
	return outer->prefix <= inner->prefix && ip_range_contains(outer, &inner->base);
}

/* Dotted quad, or IPv6 with or without brackets. */
bool ip_address_parse(const char *text, size_t length, struct ip_address *out);

/* 1 to 65535, in decimal. */
bool ip_port_parse(const char *text, size_t length, uint16_t *out);

/* ADDRESS, ADDRESS:PORT or [ADDRESS]:PORT. */
bool ip_endpoint_parse(const char *text, size_t length, uint16_t default_port,
		       struct ip_endpoint *out);
