/* A container's network interface, as the warden found it and as the sentry shows it to guests.
 * Plain data: it travels in a message as it stands. */
#pragma once

#include <stdint.h>

#include "base/ip.h"

#define INTERFACE_NAME_SIZE 16
#define INTERFACE_MAC_SIZE 6
#define INTERFACE_ADDRESSES_MAX 8
#define INTERFACE_ROUTES_MAX 32
#define INTERFACE_NEIGHBOURS_MAX 8

/* The most interfaces that a sandbox has, not counting `lo`. */
#define INTERFACES_MAX 16

/* Where Linux picks ports for sockets that did not choose one. */
#define EPHEMERAL_PORT_FIRST 32768
#define EPHEMERAL_PORT_LAST 60999

/* Under the packet link, the host's stack in the container's namespace keeps these ports for the
 * warden's own connections. The sentry leaves them alone. */
#define INTERFACE_HOST_PORT_FIRST 61440
#define INTERFACE_HOST_PORT_LAST 63487

/* The socket option that tells where a connection was going before NAT: SO_ORIGINAL_DST at SOL_IP,
 * and IP6T_SO_ORIGINAL_DST at SOL_IPV6. Their headers clash with the C library's. */
#define IP_ORIGINAL_DESTINATION 80

/* Prefix lengths are as the family counts them: at most 32 for IPv4. */
struct interface_address {
	struct ip_address address;
	uint8_t prefix_length;
};

struct interface_route {
	struct ip_address destination;
	struct ip_address gateway; /* unspecified when the destination is on the link */
	uint8_t prefix_length;
	uint32_t mtu; /* 0: the interface's */
};

/* A neighbour that the engine has made permanent. */
struct interface_neighbour {
	struct ip_address address;
	uint8_t mac[INTERFACE_MAC_SIZE];
};

struct interface_config {
	char name[INTERFACE_NAME_SIZE];
	uint8_t mac[INTERFACE_MAC_SIZE];
	uint32_t index; /* the host's */
	uint32_t mtu;
	uint32_t address_count, route_count, neighbour_count;
	struct interface_address addresses[INTERFACE_ADDRESSES_MAX];
	struct interface_route routes[INTERFACE_ROUTES_MAX];
	struct interface_neighbour neighbours[INTERFACE_NEIGHBOURS_MAX];
};

struct interface_set {
	uint32_t count;
	struct interface_config interfaces[INTERFACES_MAX];
};
