/* Reads what an engine has set up in a container's network namespace.
 *
 * Addresses come first, since they tell which of the namespace's links matter: a kernel with
 * tunnel modules loaded puts a dozen idle devices in every namespace. */
#include <linux/if_arp.h>
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>

#include "base/auto.h"
#include "relay/netlink_client.h"
#include "relay/packet.h"

static bool is_ip(int family)
{
	return family == AF_INET || family == AF_INET6;
}

static struct interface_config *find(struct interface_set *set, uint32_t index)
{
	for (uint32_t i = 0; i < set->count; i++)
		if (set->interfaces[i].index == index)
			return &set->interfaces[i];
	return NULL;
}

static int visit_address(const struct nlmsghdr *header, void *context)
{
	struct interface_set *set = context;
	struct ip_address address;
	struct ifaddrmsg fixed;

	netlink_fixed(header, &fixed, sizeof(fixed));
	if (!is_ip(fixed.ifa_family) || fixed.ifa_scope == RT_SCOPE_HOST)
		return 0;
	if (!netlink_find_address(header, sizeof(fixed), IFA_LOCAL, fixed.ifa_family, &address) &&
	    !netlink_find_address(header, sizeof(fixed), IFA_ADDRESS, fixed.ifa_family, &address))
		return 0;

	struct interface_config *interface = find(set, fixed.ifa_index);
	if (!interface) {
		if (set->count == INTERFACES_MAX)
			return -E2BIG;
		interface = &set->interfaces[set->count++];
		interface->index = fixed.ifa_index;
	}
	if (interface->address_count == INTERFACE_ADDRESSES_MAX)
		return -E2BIG;
	interface->addresses[interface->address_count++] =
		(struct interface_address){ address, fixed.ifa_prefixlen };
	return 0;
}

static int visit_link(const struct nlmsghdr *header, void *context)
{
	struct interface_set *set = context;
	struct ifinfomsg fixed;

	netlink_fixed(header, &fixed, sizeof(fixed));

	struct interface_config *interface = find(set, (uint32_t)fixed.ifi_index);
	if (!interface)
		return 0;
	if (fixed.ifi_type != ARPHRD_ETHER || !(fixed.ifi_flags & IFF_UP)) {
		size_t after = (size_t)(&set->interfaces[--set->count] - interface);

		memmove(interface, interface + 1, after * sizeof(*interface));
		return 0;
	}
	netlink_find(header, sizeof(fixed), IFLA_IFNAME, interface->name,
		     sizeof(interface->name) - 1);
	netlink_find(header, sizeof(fixed), IFLA_ADDRESS, interface->mac, sizeof(interface->mac));
	netlink_find(header, sizeof(fixed), IFLA_MTU, &interface->mtu, sizeof(interface->mtu));
	return 0;
}

/* A route's metrics are attributes within an attribute. */
static uint32_t route_mtu(const struct nlmsghdr *header)
{
	struct reader route = netlink_attributes(header, sizeof(struct rtmsg));
	struct reader mtu = netlink_attribute(netlink_attribute(route, RTA_METRICS), RTAX_MTU);

	return reader_u32(&mtu);
}

static int visit_route(const struct nlmsghdr *header, void *context)
{
	struct rtmsg fixed;
	uint32_t index = 0;

	netlink_fixed(header, &fixed, sizeof(fixed));
	netlink_find(header, sizeof(fixed), RTA_OIF, &index, sizeof(index));

	struct interface_config *interface = find(context, index);
	if (!interface || !is_ip(fixed.rtm_family) || fixed.rtm_table != RT_TABLE_MAIN ||
	    fixed.rtm_type != RTN_UNICAST)
		return 0;
	if (interface->route_count == INTERFACE_ROUTES_MAX)
		return -E2BIG;

	struct interface_route *route = &interface->routes[interface->route_count++];
	route->destination = fixed.rtm_family == AF_INET ? ipv4_any : ipv6_any;
	route->gateway = route->destination;
	route->prefix_length = fixed.rtm_dst_len;
	route->mtu = route_mtu(header);
	netlink_find_address(header, sizeof(fixed), RTA_DST, fixed.rtm_family, &route->destination);
	netlink_find_address(header, sizeof(fixed), RTA_GATEWAY, fixed.rtm_family, &route->gateway);
	return 0;
}

static int visit_neighbour(const struct nlmsghdr *header, void *context)
{
	struct interface_neighbour found;
	struct ndmsg fixed;

	netlink_fixed(header, &fixed, sizeof(fixed));

	struct interface_config *interface = find(context, (uint32_t)fixed.ndm_ifindex);
	if (!interface || !is_ip(fixed.ndm_family) || !(fixed.ndm_state & NUD_PERMANENT))
		return 0;
	if (!netlink_find_address(header, sizeof(fixed), NDA_DST, fixed.ndm_family,
				  &found.address) ||
	    netlink_find(header, sizeof(fixed), NDA_LLADDR, found.mac, sizeof(found.mac)) < 0)
		return 0;
	if (interface->neighbour_count == INTERFACE_NEIGHBOURS_MAX)
		return -E2BIG;
	interface->neighbours[interface->neighbour_count++] = found;
	return 0;
}

int packet_survey(struct interface_set *set, struct error *error)
{
	static const struct {
		uint16_t type;
		netlink_visit_fn *visit;
		const char *noun;
	} steps[] = {
		{ RTM_GETADDR, visit_address, "interfaces or addresses" },
		{ RTM_GETLINK, visit_link, "links" },
		{ RTM_GETROUTE, visit_route, "routes" },
		{ RTM_GETNEIGH, visit_neighbour, "permanent neighbours" },
	};
	const struct rtgenmsg all = { .rtgen_family = AF_UNSPEC };
	AUTO(close) int fd = netlink_open(NETLINK_ROUTE, 0);

	if (fd < 0)
		return error_wrap(error, fd, "network namespace: netlink");
	memset(set, 0, sizeof(*set));
	for (size_t i = 0; i < ARRAY_SIZE(steps); i++) {
		int status =
			netlink_dump(fd, steps[i].type, &all, sizeof(all), steps[i].visit, set);

		if (status == -E2BIG)
			return error_set(error, status, "network namespace: too many %s",
					 steps[i].noun);
		if (status < 0)
			return error_wrap(error, status, "network namespace: %s", steps[i].noun);
		if (set->count == 0)
			break;
	}
	return 0;
}
