/* The interfaces and routes that guests see. The warden describes them, and again when they
 * change. An interface's structure is never freed, so a pointer to it is always safe. */
#pragma once

#include "base/list.h"
#include "base/loop.h"
#include "protocol/interface.h"

#define LOOPBACK_INDEX 1
#define DEFAULT_HOP_LIMIT 64
#define INTERFACE_QUEUE_LENGTH 1000

struct interface_traffic {
	uint64_t packets, bytes, errors, dropped;
};

struct interface {
	struct list member;
	struct interface_config described; /* by the warden */
	struct interface_config config; /* what guests see of that, with an index of their own */
	bool v6_disabled;
	struct interface_traffic received, sent;
	struct watch port; /* the packet socket, if the packet link runs here */
};

struct route {
	struct interface *interface;
	struct ip_address source, next_hop;
	size_t mtu;
};

/* By `member`, in the order of their indexes. */
extern struct list all_interfaces;

/* Adds an interface, or changes the one with this index on the host. Returns NULL if the
 * description is unsound or there is no room. */
struct interface *interface_describe(const struct interface_config *config);
void interface_remove(struct interface *interface);

/* Keeps a place for an interface that is yet to be described, so that it can have settings. */
struct interface *interface_expect(const char *name);

/* Hides or shows its IPv6 addresses and routes. */
void interface_disable_v6(struct interface *interface, bool disabled);

/* The place for a guest's index, even if it is empty; NULL if there is no such place. */
struct interface *interface_place(uint32_t index);

struct interface *interface_by_host_index(uint32_t index);
struct interface *interface_by_index(uint32_t index);
struct interface *interface_by_name(const char *name);

static inline bool interface_is_loopback(const struct interface *interface)
{
	return interface->config.index == LOOPBACK_INDEX;
}

/* The IFF_* bits. */
unsigned interface_flags(const struct interface *interface);

/* The interface that has this address, or NULL. All of 127.0.0.0/8 is on `lo`. */
struct interface *interface_owning(const struct ip_address *address);

/* Whether this is 255.255.255.255, or the broadcast address of one of our subnets. */
bool interface_is_broadcast(const struct ip_address *address);

static inline bool address_is_group(const struct ip_address *address)
{
	return ip_is_multicast(address) || interface_is_broadcast(address);
}

/* The first address of a family, or NULL. */
const struct interface_address *interface_address(const struct interface *interface, int family);

/* The mask and the last address of the subnet that a prefix names. */
struct ip_address prefix_netmask(const struct ip_address *address, unsigned length);
struct ip_address prefix_broadcast(const struct interface_address *prefix);

/* RT_SCOPE_HOST, RT_SCOPE_LINK or RT_SCOPE_UNIVERSE. */
uint8_t address_scope(const struct ip_address *address);

/* Returns 0 or -ENETUNREACH. The sandbox's own addresses go by `lo`. */
int route_find(const struct ip_address *destination, struct route *route);

static inline void interface_count(struct interface_traffic *traffic, size_t size)
{
	traffic->packets++;
	traffic->bytes += size;
}

/* Whether the host's stack answers for this port. */
static inline bool port_is_hosts(uint16_t port)
{
	return port >= INTERFACE_HOST_PORT_FIRST && port <= INTERFACE_HOST_PORT_LAST;
}
