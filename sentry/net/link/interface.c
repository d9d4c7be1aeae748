#include "net/link/interface.h"

#include <errno.h>
#include <linux/if.h>
#include <linux/rtnetlink.h>

#include "net/tunable.h"

#define FIRST_OTHER_INDEX (LOOPBACK_INDEX + 1)
#define LOOPBACK_MTU 65536
#define ETHERNET_MTU_MIN 576
#define LINK_LOCAL_BITS 10

/* A subnet with a longer prefix has no broadcast address. */
#define BROADCAST_PREFIX_MAX 30

#define LOOPBACK_CONFIG                                                                         \
	{                                                                                       \
		.name = "lo", .index = LOOPBACK_INDEX, .mtu = LOOPBACK_MTU, .address_count = 2, \
		.addresses = { { IPV4_ADDRESS(127, 0, 0, 1), 8 },                               \
			       { { .bytes = { [15] = 1 } }, IP_ADDRESS_BITS } },                \
	}

static struct interface loopback = {
	.member = LIST_INIT(all_interfaces),
	.described = LOOPBACK_CONFIG,
	.config = LOOPBACK_CONFIG,
};
static struct interface others[INTERFACES_MAX];
struct list all_interfaces = LIST_INIT(loopback.member);

static bool is_present(const struct interface *interface)
{
	return list_is_linked(&interface->member);
}

struct interface *interface_place(uint32_t index)
{
	if (index == LOOPBACK_INDEX)
		return &loopback;
	return index - FIRST_OTHER_INDEX < INTERFACES_MAX ? &others[index - FIRST_OTHER_INDEX]
							  : NULL;
}

static void show_described(struct interface *interface)
{
	const struct interface_config *described = &interface->described;
	struct interface_config *config = &interface->config;
	uint32_t index = config->index;

	*config = *described;
	config->index = index;
	config->mtu = interface == &loopback ? described->mtu : MIN(described->mtu, UINT16_MAX);
	if (!interface->v6_disabled)
		return;
	config->address_count = config->route_count = 0;
	for (uint32_t i = 0; i < described->address_count; i++)
		if (ip_is_v4(&described->addresses[i].address))
			config->addresses[config->address_count++] = described->addresses[i];
	for (uint32_t i = 0; i < described->route_count; i++)
		if (ip_is_v4(&described->routes[i].destination))
			config->routes[config->route_count++] = described->routes[i];
}

void interface_disable_v6(struct interface *interface, bool disabled)
{
	interface->v6_disabled = disabled;
	show_described(interface);
}

static struct interface *empty_place_named(const char *name)
{
	for (size_t i = 0; i < INTERFACES_MAX; i++)
		if (!is_present(&others[i]) &&
		    strncmp(others[i].described.name, name, INTERFACE_NAME_SIZE) == 0)
			return &others[i];
	return NULL;
}

struct interface *interface_expect(const char *name)
{
	struct interface *place = empty_place_named(name);

	if (place || strlen(name) >= INTERFACE_NAME_SIZE || !(place = empty_place_named("")))
		return place;
	*place = (struct interface){ .config.index = FIRST_OTHER_INDEX + (uint32_t)(place - others),
				     .v6_disabled = tunables.v6_disabled_by_default };
	memcpy(place->described.name, name, strlen(name));
	return place;
}

static void insert_in_order(struct interface *interface)
{
	list_append(&all_interfaces, &interface->member);
	for (struct interface *later = interface + 1; later < others + INTERFACES_MAX; later++) {
		if (!is_present(later))
			continue;
		list_remove(&later->member);
		list_append(&all_interfaces, &later->member);
	}
}

struct interface *interface_describe(const struct interface_config *config)
{
	if (config->mtu < ETHERNET_MTU_MIN || config->address_count > INTERFACE_ADDRESSES_MAX ||
	    config->route_count > INTERFACE_ROUTES_MAX ||
	    config->neighbour_count > INTERFACE_NEIGHBOURS_MAX ||
	    !memchr(config->name, '\0', sizeof(config->name)))
		return NULL;

	struct interface *interface =
		interface_by_host_index(config->index) ?: interface_expect(config->name);
	if (!interface)
		return NULL;
	interface->described = *config;
	show_described(interface);
	if (!is_present(interface))
		insert_in_order(interface);
	return interface;
}

void interface_remove(struct interface *interface)
{
	list_remove(&interface->member);
	interface->described = (struct interface_config){ 0 };
}

struct interface *interface_by_host_index(uint32_t index)
{
	for (size_t i = 0; i < INTERFACES_MAX; i++)
		if (is_present(&others[i]) && others[i].described.index == index)
			return &others[i];
	return NULL;
}

struct interface *interface_by_index(uint32_t index)
{
	struct interface *interface = interface_place(index);

	return interface && is_present(interface) ? interface : NULL;
}

struct interface *interface_by_name(const char *name)
{
	list_for_each(struct interface, interface, &all_interfaces, member)
		if (strncmp(interface->config.name, name, INTERFACE_NAME_SIZE) == 0)
			return interface;
	return NULL;
}

unsigned interface_flags(const struct interface *interface)
{
	return IFF_UP | IFF_RUNNING | IFF_LOWER_UP |
	       (interface_is_loopback(interface) ? IFF_LOOPBACK : IFF_BROADCAST | IFF_MULTICAST);
}

struct interface *interface_owning(const struct ip_address *address)
{
	if (ip_is_loopback(address) && ip_is_v4(address))
		return &loopback;
	list_for_each(struct interface, interface, &all_interfaces, member)
		for (uint32_t i = 0; i < interface->config.address_count; i++)
			if (ip_equal(&interface->config.addresses[i].address, address))
				return interface;
	return NULL;
}

static unsigned prefix_bits(const struct ip_address *address, unsigned length)
{
	return ip_is_v4(address) ? IPV4_MAPPED_BITS + length : length;
}

static bool prefix_covers(const struct ip_address *prefix, unsigned length,
			  const struct ip_address *address)
{
	return ip_is_v4(prefix) == ip_is_v4(address) &&
	       ip_in_prefix(address, prefix, prefix_bits(prefix, length));
}

struct ip_address prefix_netmask(const struct ip_address *address, unsigned length)
{
	struct ip_address ones = ipv4_broadcast;

	if (!ip_is_v4(address))
		memset(&ones, UINT8_MAX, sizeof(ones));
	return ip_mask(&ones, prefix_bits(address, length));
}

struct ip_address prefix_broadcast(const struct interface_address *prefix)
{
	struct ip_address mask = prefix_netmask(&prefix->address, prefix->prefix_length);
	struct ip_address last = prefix->address;

	for (size_t i = IPV4_MAPPED_OFFSET; i < sizeof(last.bytes); i++)
		last.bytes[i] |= (uint8_t)~mask.bytes[i];
	return last;
}

bool interface_is_broadcast(const struct ip_address *address)
{
	if (!ip_is_v4(address))
		return false;
	list_for_each(struct interface, interface, &all_interfaces, member) {
		for (uint32_t i = 0; i < interface->config.address_count; i++) {
			const struct interface_address *own = &interface->config.addresses[i];
			struct ip_address last = prefix_broadcast(own);

			if (own->prefix_length <= BROADCAST_PREFIX_MAX && ip_equal(&last, address))
				return true;
		}
	}
	return ip_equal(address, &ipv4_broadcast);
}

const struct interface_address *interface_address(const struct interface *interface, int family)
{
	for (uint32_t i = 0; i < interface->config.address_count; i++)
		if (ip_family(&interface->config.addresses[i].address) == family)
			return &interface->config.addresses[i];
	return NULL;
}

uint8_t address_scope(const struct ip_address *address)
{
	static const struct ip_address link_local = { .bytes = { 0xfe, 0x80 } };

	if (ip_is_loopback(address))
		return RT_SCOPE_HOST;
	return ip_in_prefix(address, &link_local, LINK_LOCAL_BITS) ? RT_SCOPE_LINK
								   : RT_SCOPE_UNIVERSE;
}

/* Takes an address of the destination's scope, and for choice one on the next hop's subnet. */
static bool choose_source(struct route *route, const struct ip_address *destination)
{
	const struct interface_config *config = &route->interface->config;
	bool found = false;

	for (uint32_t i = config->address_count; i-- > 0;) {
		const struct interface_address *own = &config->addresses[i];

		if (ip_is_v4(&own->address) != ip_is_v4(destination) ||
		    address_scope(&own->address) != address_scope(destination))
			continue;
		route->source = own->address;
		found = true;
		if (prefix_covers(&own->address, own->prefix_length, &route->next_hop))
			break;
	}
	return found;
}

static void route_locally(const struct ip_address *destination, struct route *route)
{
	bool v4_loopback = ip_is_v4(destination) && ip_is_loopback(destination);

	*route = (struct route){
		.interface = &loopback,
		.source = v4_loopback ? ipv4_loopback : *destination,
		.next_hop = *destination,
		.mtu = LOOPBACK_MTU,
	};
}

int route_find(const struct ip_address *destination, struct route *route)
{
	int longest = -1;

	if (interface_owning(destination)) {
		route_locally(destination, route);
		return 0;
	}
	list_for_each(struct interface, interface, &all_interfaces, member) {
		for (uint32_t i = 0; i < interface->config.route_count; i++) {
			const struct interface_route *entry = &interface->config.routes[i];

			if (entry->prefix_length <= longest ||
			    !prefix_covers(&entry->destination, entry->prefix_length, destination))
				continue;
			longest = entry->prefix_length;
			route->interface = interface;
			route->mtu = MIN(interface->config.mtu,
					 MAX(entry->mtu ?: UINT32_MAX, ETHERNET_MTU_MIN));
			route->next_hop =
				ip_is_unspecified(&entry->gateway) ? *destination : entry->gateway;
		}
	}
	return longest >= 0 && choose_source(route, destination) ? 0 : -ENETUNREACH;
}
