/* IP addresses and endpoints.
 *
 * One type serves both families: an IPv4 address is kept in its mapped form, ::ffff:a.b.c.d. So
 * an address has one spelling, whichever kind of socket it came from. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define IP_ADDRESS_BITS 128
#define IPV4_ADDRESS_SIZE 4
#define IPV4_MAPPED_OFFSET 12
#define IPV4_MAPPED_BITS 96

/* Room for the text of any address or endpoint, with its terminator. */
#define IP_TEXT_SIZE (INET6_ADDRSTRLEN + sizeof("[]:65535"))

struct ip_address {
	uint8_t bytes[16];
};

struct ip_endpoint {
	struct ip_address address;
	uint16_t port; /* in host order */
};

union ip_sockaddr {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

#define IPV4_ADDRESS(a, b, c, d)                           \
	{                                                  \
		.bytes = { [10] = 0xff, 0xff, a, b, c, d } \
	}

extern const struct ip_address ipv4_any, ipv4_loopback, ipv4_broadcast, ipv6_any, ipv6_loopback;

static inline bool ip_equal(const struct ip_address *a, const struct ip_address *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

static inline bool ip_endpoint_equal(const struct ip_endpoint *a, const struct ip_endpoint *b)
{
	return a->port == b->port && ip_equal(&a->address, &b->address);
}

static inline bool ip_is_v4(const struct ip_address *address)
{
	return memcmp(address, &ipv4_any, IPV4_MAPPED_OFFSET) == 0;
}

static inline int ip_family(const struct ip_address *address)
{
	return ip_is_v4(address) ? AF_INET : AF_INET6;
}

bool ip_is_unspecified(const struct ip_address *address);
bool ip_is_loopback(const struct ip_address *address);
bool ip_is_multicast(const struct ip_address *address);

/* Whether the first `bits` of 128 agree. Add IPV4_MAPPED_BITS to an IPv4 prefix length. */
bool ip_in_prefix(const struct ip_address *address, const struct ip_address *prefix, unsigned bits);

/* Clears all but the first `bits` of 128. */
struct ip_address ip_mask(const struct ip_address *address, unsigned bits);

/* To and from the 4 or 16 bytes that travel on the wire. */
struct ip_address ip_from_wire(int family, const void *bytes);
const uint8_t *ip_wire_bytes(const struct ip_address *address);
size_t ip_wire_size(const struct ip_address *address);

/* Reads a dotted quad or an IPv6 address without brackets. Returns 0 or -EINVAL. */
int ip_parse(const char *text, struct ip_address *address);

/* Both return `text`. An endpoint reads 192.0.2.1:80 or [2001:db8::1]:80. */
char *ip_format(const struct ip_address *address, char text[static IP_TEXT_SIZE]);
char *ip_endpoint_format(const struct ip_endpoint *endpoint, char text[static IP_TEXT_SIZE]);

/* Spells an endpoint for a socket of `family`, and returns the length. */
socklen_t ip_endpoint_to_sockaddr(const struct ip_endpoint *endpoint, int family,
				  union ip_sockaddr *sockaddr);

/* The family must be AF_INET or AF_INET6. */
struct ip_endpoint ip_endpoint_from_sockaddr(const union ip_sockaddr *sockaddr);
