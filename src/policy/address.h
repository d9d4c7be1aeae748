/*
 * IP addresses, ranges and endpoints, as plain values.
 *
 * Every address is 16 bytes. IPv4 is kept in its mapped form (::ffff:a.b.c.d), so that the two
 * spellings of one address can never get two verdicts.
 */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	IP_ADDRESS_SIZE = 16,
	IP_ADDRESS_BITS = 128,
	IP_V4_SIZE = 4,
	IP_V4_OFFSET = IP_ADDRESS_SIZE - IP_V4_SIZE,
	IP_V4_PREFIX = IP_V4_OFFSET * 8,
	/* Room for any text made here, with brackets, a prefix or port, and the NUL. */
	IP_TEXT_SIZE = 64,
};

struct ip_address {
	uint8_t bytes[IP_ADDRESS_SIZE];
};

struct ip_range {
	struct ip_address base;
	uint8_t prefix; /* out of 128, for IPv4 too */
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

/* An initializer for a struct ip_address. */
#define IP_V4(a, b, c, d)                             \
	{                                             \
		{                                     \
			[10] = 0xff, 0xff, a, b, c, d \
		}                                     \
	}

/* Reads four bytes in network order. */
struct ip_address ip_address_from_v4(const void *bytes);
bool ip_address_is_v4(const struct ip_address *address);
bool ip_address_equal(const struct ip_address *a, const struct ip_address *b);
/* 0.0.0.0 or :: */
bool ip_address_is_any(const struct ip_address *address);
/* 127.0.0.0/8 or ::1 */
bool ip_address_is_loopback(const struct ip_address *address);

bool ip_range_contains(const struct ip_range *range, const struct ip_address *address);
bool ip_range_covers(const struct ip_range *outer, const struct ip_range *inner);
bool ip_endpoint_equal(const struct ip_endpoint *a, const struct ip_endpoint *b);

/* Makes an AF_INET address for IPv4, else an AF_INET6 one. Returns its length. */
socklen_t ip_endpoint_to_sockaddr(const struct ip_endpoint *endpoint, union ip_sockaddr *out);
/* `address` must be whole for its family. Returns false for a family that is not IP. */
bool ip_endpoint_from_sockaddr(const struct sockaddr *address, struct ip_endpoint *out);

/* The parsers take counted text, and leave `out` alone when they return false. */

/* Dotted quad, or IPv6 with or without brackets. */
bool ip_address_parse(const char *text, size_t length, struct ip_address *out);
/* 1 to 65535, in decimal. */
bool ip_port_parse(const char *text, size_t length, uint16_t *out);
/* ADDRESS, ADDRESS:PORT or [ADDRESS]:PORT. */
bool ip_endpoint_parse(const char *text, size_t length, uint16_t default_port,
		       struct ip_endpoint *out);

/* The formatters return `text`. */
char *ip_address_format(const struct ip_address *address, char text[IP_TEXT_SIZE]);
/* Leaves out a port of 0. */
char *ip_endpoint_format(const struct ip_endpoint *endpoint, char text[IP_TEXT_SIZE]);
