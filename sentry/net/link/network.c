/* The network layer, for both families: which packets are ours, and how ours leave. The sandbox
 * is a host, and forwards nothing. */
#include <errno.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>

#include "base/checksum.h"
#include "base/hash.h"
#include "net/link/packet.h"

#define PATHS 64
#define PATH_LIFETIME (600 * NS_PER_SECOND)

struct path {
	struct ip_address destination;
	size_t mtu;
	int64_t expires_at;
};

/* A path that loses its slot is simply discovered again. */
static struct path paths[PATHS];

static struct path *path_slot(const struct ip_address *destination)
{
	return &paths[hash_bytes(destination, sizeof(*destination), 0) % PATHS];
}

static size_t route_mtu(const struct route *route, const struct ip_address *destination)
{
	const struct path *path = path_slot(destination);

	if (path->mtu && ip_equal(&path->destination, destination) &&
	    clock_now() < path->expires_at)
		return path->mtu;
	return route->mtu;
}

size_t path_mtu(const struct ip_address *destination)
{
	struct route route;

	return route_find(destination, &route) == 0 ? route_mtu(&route, destination) : IPV4_MTU_MIN;
}

void path_mtu_lower(const struct ip_address *destination, size_t mtu)
{
	mtu = MAX(mtu, ip_is_v4(destination) ? IPV4_MTU_MIN : IPV6_MTU_MIN);
	if (mtu < path_mtu(destination))
		*path_slot(destination) =
			(struct path){ *destination, mtu, clock_now() + PATH_LIFETIME };
}

size_t ip_header_size(const struct ip_address *address)
{
	return ip_is_v4(address) ? sizeof(struct iphdr) : sizeof(struct ip6_hdr);
}

static uint64_t pseudo_sum(const struct ip_address *source, const struct ip_address *destination,
			   int protocol, size_t size)
{
	return protocol == IPPROTO_ICMP ? 0 : checksum_pseudo(source, destination, protocol, size);
}

bool ip_checksum_ok(const struct packet *packet)
{
	const struct reader *payload = &packet->payload;

	if (packet->checksum_trusted)
		return true;

	uint64_t sum =
		pseudo_sum(&packet->source, &packet->destination, packet->protocol, payload->left);
	return checksum_finish(checksum_add(sum, payload->next, payload->left)) == 0;
}

void ip_deliver(const struct packet *packet)
{
	if (packet->protocol == IPPROTO_TCP)
		tcp_input(packet);
	else if (packet->protocol == IPPROTO_UDP)
		udp_input(packet);
	else if (packet->protocol == (ip_is_v4(&packet->source) ? IPPROTO_ICMP : IPPROTO_ICMPV6))
		icmp_input(packet);
	else
		packet_counters.ip_unknown_protocol++;
}

/* No packet from outside may claim to come from the sandbox, or reach its loopback. */
static bool is_for_us(const struct packet *packet)
{
	const struct ip_address *to = &packet->destination;

	if (interface_owning(&packet->source) || ip_is_multicast(&packet->source) ||
	    ip_is_loopback(&packet->source) || ip_is_loopback(to))
		return false;
	if (interface_owning(to))
		return !interface_is_broadcast(&packet->source);
	return packet->protocol != IPPROTO_TCP && address_is_group(to);
}

void ip_input(struct packet *packet, int family)
{
	packet_counters.ip_received++;
	if (!(family == AF_INET ? ipv4_parse : ipv6_parse)(packet, false))
		packet_counters.ip_malformed++;
	else if (!is_for_us(packet))
		packet_counters.ip_not_ours++;
	else if (packet->is_fragment)
		fragment_input(packet);
	else
		ip_deliver(packet);
}

static struct frame_peer peer_of(const struct outgoing *outgoing)
{
	struct reader ports = reader_of(outgoing->header, outgoing->header_size);

	if (outgoing->protocol != IPPROTO_TCP && outgoing->protocol != IPPROTO_UDP)
		return (struct frame_peer){ IPPROTO_ICMP, { outgoing->destination, 0 } };
	reader_be16(&ports);
	return (struct frame_peer){ outgoing->protocol,
				    { outgoing->destination, reader_be16(&ports) } };
}

/* Sends the part of the protocol's header and payload that `slice` names. */
static void send_slice(const struct route *route, const struct outgoing *outgoing,
		       const struct slice *slice, struct virtio_net_hdr offload)
{
	bool v4 = ip_is_v4(&outgoing->destination);
	uint8_t header[FRAME_HEADERS_MAX];
	struct frame frame = {
		.offload = offload,
		.ethertype = v4 ? ETH_P_IP : ETH_P_IPV6,
		.parts = { { header, (v4 ? ipv4_build : ipv6_build)(header, outgoing, slice) },
			   { outgoing->header, outgoing->header_size },
			   outgoing->payload[0],
			   outgoing->payload[1] },
		.peer = peer_of(outgoing),
	};
	size_t skip = slice->offset;
	size_t left = slice->size;

	for (size_t i = 1; i < ARRAY_SIZE(frame.parts); i++) {
		struct iovec *part = &frame.parts[i];
		size_t skipped = MIN(skip, part->iov_len);

		if (skipped > 0)
			part->iov_base = (uint8_t *)part->iov_base + skipped;
		part->iov_len = MIN(left, part->iov_len - skipped);
		skip -= skipped;
		left -= part->iov_len;
	}
	packet_counters.ip_sent++;
	neighbour_output(route->interface, &route->next_hop, &frame);
}

static void store_checksum(struct outgoing *outgoing, uint16_t checksum)
{
	memcpy((uint8_t *)outgoing->header + outgoing->checksum_offset, &checksum,
	       sizeof(checksum));
}

/* Leaves the checksum, and the cutting into segments, to the host. */
static struct virtio_net_hdr offload_tcp(struct outgoing *outgoing, uint64_t sum, size_t size)
{
	size_t start = ETH_HLEN + ip_header_size(&outgoing->destination);
	struct virtio_net_hdr offload = {
		.flags = VIRTIO_NET_HDR_F_NEEDS_CSUM,
		.hdr_len = (uint16_t)(start + outgoing->header_size),
		.csum_start = (uint16_t)start,
		.csum_offset = (uint16_t)outgoing->checksum_offset,
	};

	if (size - outgoing->header_size > outgoing->segment_size) {
		offload.gso_type = ip_is_v4(&outgoing->destination) ? VIRTIO_NET_HDR_GSO_TCPV4
								    : VIRTIO_NET_HDR_GSO_TCPV6;
		offload.gso_size = (uint16_t)outgoing->segment_size;
	}
	store_checksum(outgoing, checksum_fold(sum));
	return offload;
}

/* Unpredictable, so that nobody off the path can slip a fragment into a packet of ours. */
static uint32_t next_id(void)
{
	static uint64_t count;

	return (uint32_t)hash_number(count++);
}

static void send_fragments(const struct route *route, const struct outgoing *outgoing, size_t size,
			   size_t room)
{
	struct slice slice = { .id = next_id(), .is_fragment = true };

	if (!ip_is_v4(&outgoing->destination))
		room -= sizeof(struct ip6_frag);
	for (; slice.offset < size; slice.offset += slice.size) {
		slice.size = MIN(align_down(room, FRAGMENT_UNIT), size - slice.offset);
		slice.more = slice.offset + slice.size < size;
		packet_counters.fragments_sent++;
		send_slice(route, outgoing, &slice, (struct virtio_net_hdr){ 0 });
	}
}

int ip_output_on(const struct route *route, struct outgoing *outgoing)
{
	const struct iovec *payload = outgoing->payload;
	size_t size = outgoing->header_size + payload[0].iov_len + payload[1].iov_len;
	uint64_t sum =
		pseudo_sum(&outgoing->source, &outgoing->destination, outgoing->protocol, size);
	struct slice whole = { .id = next_id(), .size = size };

	if (outgoing->protocol == IPPROTO_TCP) {
		send_slice(route, outgoing, &whole, offload_tcp(outgoing, sum, size));
		return 0;
	}

	/* To UDP, a checksum of 0 means none; all ones is the same number. */
	sum = checksum_add(sum, outgoing->header, outgoing->header_size);
	sum = checksum_add(sum, payload[0].iov_base, payload[0].iov_len);
	store_checksum(outgoing, checksum_finish(sum) ?: UINT16_MAX);

	size_t room = route_mtu(route, &outgoing->destination) - ip_header_size(&outgoing->source);
	if (size <= room)
		send_slice(route, outgoing, &whole, (struct virtio_net_hdr){ 0 });
	else if (outgoing->dont_fragment)
		return -EMSGSIZE;
	else
		send_fragments(route, outgoing, size, room);
	return 0;
}

int ip_output(struct outgoing *outgoing)
{
	struct route route;

	if (route_find(&outgoing->destination, &route) < 0 ||
	    interface_is_loopback(route.interface))
		return -ENETUNREACH;
	if (address_is_group(&outgoing->destination))
		route.next_hop = outgoing->destination;
	return ip_output_on(&route, outgoing);
}
