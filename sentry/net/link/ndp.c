/* IPv6 neighbour discovery (RFC 4861): solicitations and advertisements. Routers and redirects
 * are ignored, since addresses and routes are the engine's to set. */
#include <netinet/icmp6.h>

#include "net/link/packet.h"

/* Only a packet from this link can still have it. */
#define NDP_HOP_LIMIT 255
#define OPTION_UNIT 8

/* A solicited-node group takes this many bytes from the end of its address. */
#define GROUP_SUFFIX 3

struct ndp_message {
	struct nd_neighbor_advert fixed; /* a solicitation has the same layout */
	struct nd_opt_hdr option;
	uint8_t mac[ETH_ALEN];
};

static const struct ip_address all_nodes = { .bytes = { 0xff, 0x02, [15] = 1 } };

static void ndp_send(const struct route *route, uint8_t type, uint32_t flags,
		     const struct ip_address *target)
{
	struct ndp_message message = {
		.fixed.nd_na_type = type,
		.option = { type == ND_NEIGHBOR_SOLICIT ? ND_OPT_SOURCE_LINKADDR
							: ND_OPT_TARGET_LINKADDR,
			    1 },
	};
	struct outgoing outgoing = {
		.source = route->source,
		.destination = route->next_hop,
		.protocol = IPPROTO_ICMPV6,
		.hop_limit = NDP_HOP_LIMIT,
		.header = &message,
		.header_size = sizeof(message),
		.checksum_offset = offsetof(struct icmp6_hdr, icmp6_cksum),
	};

	message.fixed.nd_na_flags_reserved = flags;
	memcpy(&message.fixed.nd_na_target, target, sizeof(*target));
	memcpy(message.mac, route->interface->config.mac, ETH_ALEN);
	ip_output_on(route, &outgoing);
}

void ndp_solicit(struct interface *interface, const struct ip_address *target)
{
	const struct interface_address *own = interface_address(interface, AF_INET6);
	struct ip_address group = { .bytes = { 0xff, 0x02, [11] = 1, 0xff } };
	size_t suffix = sizeof(group) - GROUP_SUFFIX;

	if (!own)
		return;
	memcpy(group.bytes + suffix, target->bytes + suffix, GROUP_SUFFIX);
	ndp_send(&(struct route){ interface, own->address, group, IPV6_MTU_MIN },
		 ND_NEIGHBOR_SOLICIT, 0, target);
}

static const uint8_t *find_mac(struct reader options, uint8_t wanted)
{
	while (options.left > 0) {
		uint8_t type = reader_u8(&options);
		size_t size = (size_t)reader_u8(&options) * OPTION_UNIT;

		if (size == 0)
			return NULL;

		const uint8_t *value = reader_take(&options, size - sizeof(struct nd_opt_hdr));
		if (!value || type == wanted)
			return value;
	}
	return NULL;
}

static void answer(const struct packet *packet, const struct ip_address *target, const uint8_t *mac)
{
	struct route route = { packet->interface, *target, packet->source, IPV6_MTU_MIN };
	uint32_t flags = ND_NA_FLAG_OVERRIDE;

	if (ip_is_unspecified(&packet->source)) {
		route.next_hop = all_nodes;
	} else {
		flags |= ND_NA_FLAG_SOLICITED;
		if (mac)
			neighbour_learn(packet->interface, &packet->source, mac, true);
	}
	ndp_send(&route, ND_NEIGHBOR_ADVERT, flags, target);
}

void ndp_input(const struct packet *packet)
{
	struct reader bytes = packet->payload;
	struct nd_neighbor_advert fixed;

	if (!reader_copy(&bytes, &fixed, sizeof(fixed)) || fixed.nd_na_code != 0 ||
	    packet->hop_limit != NDP_HOP_LIMIT) {
		packet_counters.icmp_malformed++;
		return;
	}

	struct ip_address target = ip_from_wire(AF_INET6, &fixed.nd_na_target);
	if (ip_is_v4(&target))
		return;
	if (fixed.nd_na_type == ND_NEIGHBOR_ADVERT) {
		const uint8_t *mac = find_mac(bytes, ND_OPT_TARGET_LINKADDR);

		if (mac)
			neighbour_learn(packet->interface, &target, mac, false);
	} else if (interface_owning(&target) == packet->interface) {
		answer(packet, &target, find_mac(bytes, ND_OPT_SOURCE_LINKADDR));
	}
}
