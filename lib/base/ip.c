#include "base/ip.h"

#include <arpa/inet.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>

#define IPV4_MULTICAST_BITS 4
#define IPV6_MULTICAST_BYTE 0xff

const struct ip_address ipv4_any = IPV4_ADDRESS(0, 0, 0, 0);
const struct ip_address ipv4_loopback = IPV4_ADDRESS(127, 0, 0, 1);
const struct ip_address ipv4_broadcast = IPV4_ADDRESS(255, 255, 255, 255);
const struct ip_address ipv6_any;
const struct ip_address ipv6_loopback = { .bytes = { [15] = 1 } };

bool ip_is_unspecified(const struct ip_address *address)
{
	return ip_equal(address, &ipv4_any) || ip_equal(address, &ipv6_any);
}

bool ip_is_loopback(const struct ip_address *address)
{
	if (ip_is_v4(address))
		return address->bytes[IPV4_MAPPED_OFFSET] == IN_LOOPBACKNET;
	return ip_equal(address, &ipv6_loopback);
}

bool ip_is_multicast(const struct ip_address *address)
{
	static const struct ip_address class_d = IPV4_ADDRESS(224, 0, 0, 0);

	return address->bytes[0] == IPV6_MULTICAST_BYTE ||
	       ip_in_prefix(address, &class_d, IPV4_MAPPED_BITS + IPV4_MULTICAST_BITS);
}

struct ip_address ip_mask(const struct ip_address *address, unsigned bits)
{
	struct ip_address masked = *address;
	size_t whole = bits / CHAR_BIT;

	if (bits >= IP_ADDRESS_BITS)
		return masked;
	masked.bytes[whole] &= (uint8_t) ~(UINT8_MAX >> (bits % CHAR_BIT));
	memset(masked.bytes + whole + 1, 0, sizeof(masked.bytes) - whole - 1);
	return masked;
}

bool ip_in_prefix(const struct ip_address *address, const struct ip_address *prefix, unsigned bits)
{
	struct ip_address left = ip_mask(address, bits);
	struct ip_address right = ip_mask(prefix, bits);

	return ip_equal(&left, &right);
}

struct ip_address ip_from_wire(int family, const void *bytes)
{
	struct ip_address address = ipv4_any;

	if (family == AF_INET)
		memcpy(address.bytes + IPV4_MAPPED_OFFSET, bytes, IPV4_ADDRESS_SIZE);
	else
		memcpy(address.bytes, bytes, sizeof(address.bytes));
	return address;
}

const uint8_t *ip_wire_bytes(const struct ip_address *address)
{
	return address->bytes + (ip_is_v4(address) ? IPV4_MAPPED_OFFSET : 0);
}

size_t ip_wire_size(const struct ip_address *address)
{
	return ip_is_v4(address) ? IPV4_ADDRESS_SIZE : sizeof(address->bytes);
}

int ip_parse(const char *text, struct ip_address *address)
{
	int family = strchr(text, ':') ? AF_INET6 : AF_INET;
	struct in6_addr wire;

	if (inet_pton(family, text, &wire) != 1)
		return -EINVAL;
	*address = ip_from_wire(family, &wire);
	return 0;
}

char *ip_format(const struct ip_address *address, char text[static IP_TEXT_SIZE])
{
	inet_ntop(ip_family(address), ip_wire_bytes(address), text, INET6_ADDRSTRLEN);
	return text;
}

char *ip_endpoint_format(const struct ip_endpoint *endpoint, char text[static IP_TEXT_SIZE])
{
	char address[IP_TEXT_SIZE];

	snprintf(text, IP_TEXT_SIZE, ip_is_v4(&endpoint->address) ? "%.*s:%u" : "[%.*s]:%u",
		 INET6_ADDRSTRLEN, ip_format(&endpoint->address, address), endpoint->port);
	return text;
}

socklen_t ip_endpoint_to_sockaddr(const struct ip_endpoint *endpoint, int family,
				  union ip_sockaddr *sockaddr)
{
	const uint8_t *bytes = endpoint->address.bytes;

	memset(sockaddr, 0, sizeof(*sockaddr));
	if (family == AF_INET) {
		sockaddr->v4.sin_family = AF_INET;
		sockaddr->v4.sin_port = htons(endpoint->port);
		memcpy(&sockaddr->v4.sin_addr, bytes + IPV4_MAPPED_OFFSET, IPV4_ADDRESS_SIZE);
		return sizeof(sockaddr->v4);
	}
	sockaddr->v6.sin6_family = AF_INET6;
	sockaddr->v6.sin6_port = htons(endpoint->port);
	memcpy(&sockaddr->v6.sin6_addr, bytes, sizeof(sockaddr->v6.sin6_addr));
	return sizeof(sockaddr->v6);
}

struct ip_endpoint ip_endpoint_from_sockaddr(const union ip_sockaddr *sockaddr)
{
	if (sockaddr->any.sa_family == AF_INET)
		return (struct ip_endpoint){ ip_from_wire(AF_INET, &sockaddr->v4.sin_addr),
					     ntohs(sockaddr->v4.sin_port) };
	return (struct ip_endpoint){ ip_from_wire(AF_INET6, &sockaddr->v6.sin6_addr),
				     ntohs(sockaddr->v6.sin6_port) };
}
