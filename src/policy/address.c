#include "policy/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

static const struct ip_address any_v4 = IP_V4(0, 0, 0, 0);
static const struct ip_address any_v6;

struct ip_address ip_address_from_v4(const void *bytes)
{
	struct ip_address address = any_v4;

	memcpy(address.bytes + IP_V4_OFFSET, bytes, IP_V4_SIZE);
	return address;
}

bool ip_address_is_v4(const struct ip_address *address)
{
	return memcmp(address->bytes, any_v4.bytes, IP_V4_OFFSET) == 0;
}

bool ip_address_equal(const struct ip_address *a, const struct ip_address *b)
{
	return memcmp(a->bytes, b->bytes, IP_ADDRESS_SIZE) == 0;
}

bool ip_address_is_any(const struct ip_address *address)
{
	return ip_address_equal(address, &any_v4) || ip_address_equal(address, &any_v6);
}

bool ip_address_is_loopback(const struct ip_address *address)
{
	if (ip_address_is_v4(address))
		return address->bytes[IP_V4_OFFSET] == IN_LOOPBACKNET;
	return memcmp(address->bytes, &in6addr_loopback, IP_ADDRESS_SIZE) == 0;
}

bool ip_range_contains(const struct ip_range *range, const struct ip_address *address)
{
	size_t whole = range->prefix / 8;
	unsigned int rest = range->prefix % 8;

	if (memcmp(range->base.bytes, address->bytes, whole) != 0)
		return false;
	return !rest || (range->base.bytes[whole] ^ address->bytes[whole]) >> (8 - rest) == 0;
}

bool ip_range_covers(const struct ip_range *outer, const struct ip_range *inner)
{
	return outer->prefix <= inner->prefix && ip_range_contains(outer, &inner->base);
}

bool ip_endpoint_equal(const struct ip_endpoint *a, const struct ip_endpoint *b)
{
	return a->port == b->port && ip_address_equal(&a->address, &b->address);
}

socklen_t ip_endpoint_to_sockaddr(const struct ip_endpoint *endpoint, union ip_sockaddr *out)
{
	memset(out, 0, sizeof(*out));
	if (ip_address_is_v4(&endpoint->address)) {
		out->v4.sin_family = AF_INET;
		out->v4.sin_port = htons(endpoint->port);
		memcpy(&out->v4.sin_addr, endpoint->address.bytes + IP_V4_OFFSET, IP_V4_SIZE);
		return sizeof(out->v4);
	}
	out->v6.sin6_family = AF_INET6;
	out->v6.sin6_port = htons(endpoint->port);
	memcpy(&out->v6.sin6_addr, endpoint->address.bytes, IP_ADDRESS_SIZE);
	return sizeof(out->v6);
}

bool ip_endpoint_from_sockaddr(const struct sockaddr *address, struct ip_endpoint *out)
{
	const struct sockaddr_in *v4 = (const void *)address;
	const struct sockaddr_in6 *v6 = (const void *)address;

	switch (address->sa_family) {
	case AF_INET:
		out->address = ip_address_from_v4(&v4->sin_addr);
		out->port = ntohs(v4->sin_port);
		return true;
	case AF_INET6:
		memcpy(out->address.bytes, &v6->sin6_addr, IP_ADDRESS_SIZE);
		out->port = ntohs(v6->sin6_port);
		return true;
	default:
		return false;
	}
}

bool ip_address_parse(const char *text, size_t length, struct ip_address *out)
{
	bool bracketed = length > 2 && text[0] == '[' && text[length - 1] == ']';
	char copy[INET6_ADDRSTRLEN];
	struct ip_address parsed;

	if (bracketed) {
		text++;
		length -= 2;
	}
	if (length >= sizeof(copy) || memchr(text, '\0', length))
		return false;
	memcpy(copy, text, length);
	copy[length] = '\0';

	if (!bracketed && inet_pton(AF_INET, copy, parsed.bytes) == 1)
		*out = ip_address_from_v4(parsed.bytes);
	else if (inet_pton(AF_INET6, copy, parsed.bytes) == 1)
		*out = parsed;
	else
		return false;
	return true;
}

bool ip_port_parse(const char *text, size_t length, uint16_t *out)
{
	unsigned int port = 0;

	for (size_t i = 0; i < length; i++) {
		if (text[i] < '0' || text[i] > '9')
			return false;
		port = port * 10 + (unsigned int)(text[i] - '0');
		if (port > UINT16_MAX)
			return false;
	}
	if (!port)
		return false;
	*out = (uint16_t)port;
	return true;
}

bool ip_endpoint_parse(const char *text, size_t length, uint16_t default_port,
		       struct ip_endpoint *out)
{
	struct ip_endpoint parsed = { .port = default_port };

	if (!ip_address_parse(text, length, &parsed.address)) {
		const char *colon = memrchr(text, ':', length);
		if (!colon)
			return false;

		size_t host = (size_t)(colon - text);
		if (text[0] != '[' && memchr(text, ':', host))
			return false;
		if (!ip_address_parse(text, host, &parsed.address) ||
		    !ip_port_parse(colon + 1, length - host - 1, &parsed.port))
			return false;
	}
	*out = parsed;
	return true;
}

char *ip_address_format(const struct ip_address *address, char text[IP_TEXT_SIZE])
{
	if (ip_address_is_v4(address))
		inet_ntop(AF_INET, address->bytes + IP_V4_OFFSET, text, IP_TEXT_SIZE);
	else
		inet_ntop(AF_INET6, address->bytes, text, IP_TEXT_SIZE);
	return text;
}

char *ip_endpoint_format(const struct ip_endpoint *endpoint, char text[IP_TEXT_SIZE])
{
	char host[IP_TEXT_SIZE];

	if (!endpoint->port)
		return ip_address_format(&endpoint->address, text);
	snprintf(text, IP_TEXT_SIZE,
		 ip_address_is_v4(&endpoint->address) ? "%.46s:%u" : "[%.46s]:%u",
		 ip_address_format(&endpoint->address, host), endpoint->port);
	return text;
}
