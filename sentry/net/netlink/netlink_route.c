/* Routing netlink: links, addresses and routes. */
#include "net/netlink/netlink.h"

#include <linux/if_arp.h>
#include <linux/rtnetlink.h>

#include "net/link/interface.h"

/* Message types come in fours: new, delete, get, set. */
#define OPERATIONS 4
#define FOREVER UINT32_MAX

static void add_statistics(struct netlink_message *message, const struct interface *interface)
{
	struct rtnl_link_stats64 wide = {
		.rx_packets = interface->received.packets,
		.tx_packets = interface->sent.packets,
		.rx_bytes = interface->received.bytes,
		.tx_bytes = interface->sent.bytes,
		.rx_errors = interface->received.errors,
		.rx_dropped = interface->received.dropped,
		.tx_dropped = interface->sent.dropped,
	};
	uint32_t narrow[sizeof(struct rtnl_link_stats) / sizeof(uint32_t)];

	/* The two structs list the same counters in the same order. */
	for (size_t i = 0; i < ARRAY_SIZE(narrow); i++)
		memcpy(&narrow[i], (const char *)&wide + i * sizeof(uint64_t), sizeof(narrow[i]));
	netlink_add(message, IFLA_STATS64, &wide, sizeof(wide));
	netlink_add(message, IFLA_STATS, narrow, sizeof(narrow));
}

static void reply_link(struct netlink_request *request, const struct interface *interface)
{
	const struct interface_config *config = &interface->config;
	bool loopback = interface_is_loopback(interface);
	struct ifinfomsg fixed = {
		.ifi_type = loopback ? ARPHRD_LOOPBACK : ARPHRD_ETHER,
		.ifi_index = (int)config->index,
		.ifi_flags = interface_flags(interface),
	};
	uint8_t broadcast[INTERFACE_MAC_SIZE];
	struct netlink_message message;

	memset(broadcast, loopback ? 0 : UINT8_MAX, sizeof(broadcast));
	netlink_begin(&message, RTM_NEWLINK, 0, &fixed, sizeof(fixed));
	netlink_add_string(&message, IFLA_IFNAME, config->name);
	netlink_add_u32(&message, IFLA_TXQLEN, INTERFACE_QUEUE_LENGTH);
	netlink_add_u8(&message, IFLA_OPERSTATE, loopback ? IF_OPER_UNKNOWN : IF_OPER_UP);
	netlink_add_u8(&message, IFLA_LINKMODE, IF_LINK_MODE_DEFAULT);
	netlink_add_u32(&message, IFLA_MTU, config->mtu);
	netlink_add_u32(&message, IFLA_GROUP, 0);
	netlink_add_string(&message, IFLA_QDISC, "noqueue");
	netlink_add(&message, IFLA_ADDRESS, config->mac, sizeof(config->mac));
	netlink_add(&message, IFLA_BROADCAST, broadcast, sizeof(broadcast));
	add_statistics(&message, interface);
	netlink_reply(request, &message);
}

static int get_links(struct netlink_request *request)
{
	char name[INTERFACE_NAME_SIZE] = "";
	struct ifinfomsg wanted;

	if (request->dump) {
		list_for_each(struct interface, interface, &all_interfaces, member)
			reply_link(request, interface);
		return 0;
	}
	netlink_fixed(request->header, &wanted, sizeof(wanted));
	netlink_find(request->header, sizeof(wanted), IFLA_IFNAME, name, sizeof(name) - 1);
	if (wanted.ifi_index <= 0 && !name[0])
		return -EINVAL;

	const struct interface *interface = wanted.ifi_index > 0
						    ? interface_by_index(wanted.ifi_index)
						    : interface_by_name(name);
	if (!interface)
		return -ENODEV;
	reply_link(request, interface);
	return 0;
}

static void reply_address(struct netlink_request *request, const struct interface *interface,
			  const struct interface_address *own)
{
	struct ifaddrmsg fixed = { ip_family(&own->address), own->prefix_length, IFA_F_PERMANENT,
				   address_scope(&own->address), interface->config.index };
	struct ifa_cacheinfo lifetime = { .ifa_prefered = FOREVER, .ifa_valid = FOREVER };
	struct ip_address broadcast = prefix_broadcast(own);
	struct netlink_message message;

	netlink_begin(&message, RTM_NEWADDR, 0, &fixed, sizeof(fixed));
	netlink_add_address(&message, IFA_ADDRESS, &own->address);
	if (ip_is_v4(&own->address)) {
		netlink_add_address(&message, IFA_LOCAL, &own->address);
		if (!interface_is_loopback(interface) && interface_is_broadcast(&broadcast))
			netlink_add_address(&message, IFA_BROADCAST, &broadcast);
		netlink_add_string(&message, IFA_LABEL, interface->config.name);
	}
	netlink_add_u32(&message, IFA_FLAGS, IFA_F_PERMANENT);
	netlink_add(&message, IFA_CACHEINFO, &lifetime, sizeof(lifetime));
	netlink_reply(request, &message);
}

static void dump_addresses(struct netlink_request *request, int family)
{
	list_for_each(struct interface, interface, &all_interfaces, member)
		for (uint32_t i = 0; i < interface->config.address_count; i++)
			if (ip_family(&interface->config.addresses[i].address) == family)
				reply_address(request, interface, &interface->config.addresses[i]);
}

static void reply_route(struct netlink_request *request, const struct interface *interface,
			const struct interface_route *entry, const struct ip_address *source)
{
	bool direct = ip_is_unspecified(&entry->gateway);
	struct rtmsg fixed = {
		.rtm_family = ip_family(&entry->destination),
		.rtm_dst_len = entry->prefix_length,
		.rtm_table = RT_TABLE_MAIN,
		.rtm_protocol = direct && request->dump ? RTPROT_KERNEL : RTPROT_BOOT,
		.rtm_scope = direct && request->dump && ip_is_v4(&entry->destination)
				     ? RT_SCOPE_LINK
				     : RT_SCOPE_UNIVERSE,
		.rtm_type = interface_is_loopback(interface) ? RTN_LOCAL : RTN_UNICAST,
	};
	struct netlink_message message;

	netlink_begin(&message, RTM_NEWROUTE, 0, &fixed, sizeof(fixed));
	netlink_add_u32(&message, RTA_TABLE, RT_TABLE_MAIN);
	if (entry->prefix_length > 0)
		netlink_add_address(&message, RTA_DST, &entry->destination);
	if (!direct)
		netlink_add_address(&message, RTA_GATEWAY, &entry->gateway);
	if (source)
		netlink_add_address(&message, RTA_PREFSRC, source);
	netlink_add_u32(&message, RTA_OIF, interface->config.index);
	netlink_reply(request, &message);
}

static void dump_routes(struct netlink_request *request, int family)
{
	list_for_each(struct interface, interface, &all_interfaces, member) {
		const struct interface_address *own = interface_address(interface, family);

		for (uint32_t i = 0; i < interface->config.route_count; i++) {
			const struct interface_route *entry = &interface->config.routes[i];
			bool has_source = own && ip_equal(&entry->gateway, &ipv4_any);

			if (ip_family(&entry->destination) == family)
				reply_route(request, interface, entry,
					    has_source ? &own->address : NULL);
		}
	}
}

static int get_route(struct netlink_request *request, int family)
{
	struct interface_route entry = { 0 };
	struct route route;

	if (!netlink_find_address(request->header, sizeof(struct rtmsg), RTA_DST, family,
				  &entry.destination))
		return -EINVAL;
	if (route_find(&entry.destination, &route) < 0)
		return -ENETUNREACH;
	entry.prefix_length = ip_wire_size(&entry.destination) * CHAR_BIT;
	if (!ip_equal(&route.next_hop, &entry.destination))
		entry.gateway = route.next_hop;
	reply_route(request, route.interface, &entry, &route.source);
	return 0;
}

static int dump(struct netlink_request *request, int family,
		void (*dump_family)(struct netlink_request *, int))
{
	if (family != AF_INET6)
		dump_family(request, AF_INET);
	if (family != AF_INET)
		dump_family(request, AF_INET6);
	return 0;
}

int netlink_serve_route(struct netlink_request *request)
{
	uint16_t type = request->header->nlmsg_type;
	struct rtgenmsg wanted;

	netlink_fixed(request->header, &wanted, sizeof(wanted));
	if (type > RTM_MAX)
		return -EOPNOTSUPP;
	if (type % OPERATIONS != RTM_GETLINK % OPERATIONS)
		return -EPERM;
	if (type == RTM_GETLINK)
		return get_links(request);
	if (!request->dump)
		return type == RTM_GETROUTE ? get_route(request, wanted.rtgen_family) : -EOPNOTSUPP;
	if (type == RTM_GETADDR)
		return dump(request, wanted.rtgen_family, dump_addresses);

	/* There are no rules, queueing disciplines or the like, so their lists are empty. */
	return type == RTM_GETROUTE ? dump(request, wanted.rtgen_family, dump_routes) : 0;
}
