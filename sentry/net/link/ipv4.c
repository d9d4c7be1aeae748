/* The IPv4 header (RFC 791). Options are skipped on the way in and never sent. */
#include <netinet/ip.h>

#include "base/checksum.h"
#include "net/link/packet.h"

#define HEADER_UNIT 4

bool ipv4_parse(struct packet *packet, bool quoted)
{
	struct reader bytes = packet->whole;
	struct iphdr header;

	if (!reader_copy(&bytes, &header, sizeof(header)) || header.version != IPVERSION)
		return false;

	size_t header_size = (size_t)header.ihl * HEADER_UNIT;
	size_t total = ntohs(header.tot_len);
	if (quoted)
		total = MIN(total, packet->whole.left);
	if (header_size < sizeof(header) || total < header_size || total > packet->whole.left)
		return false;
	if (!quoted && checksum_finish(checksum_add(0, packet->whole.next, header_size)) != 0)
		return false;

	uint16_t fragment = ntohs(header.frag_off);
	reader_take(&bytes, header_size - sizeof(header));
	packet->whole.left = total;
	packet->payload = reader_slice(&bytes, total - header_size);
	packet->source = ip_from_wire(AF_INET, &header.saddr);
	packet->destination = ip_from_wire(AF_INET, &header.daddr);
	packet->protocol = header.protocol;
	packet->hop_limit = header.ttl;
	packet->traffic_class = header.tos;
	packet->is_fragment = fragment & (IP_MF | IP_OFFMASK);
	packet->more_fragments = fragment & IP_MF;
	packet->fragment_id = header.id;
	packet->fragment_offset = (size_t)(fragment & IP_OFFMASK) * FRAGMENT_UNIT;
	return true;
}

size_t ipv4_build(void *space, const struct outgoing *outgoing, const struct slice *slice)
{
	unsigned flags = (slice->more ? IP_MF : 0) | (outgoing->dont_fragment ? IP_DF : 0);
	struct iphdr header = {
		.version = IPVERSION,
		.ihl = sizeof(header) / HEADER_UNIT,
		.tos = outgoing->traffic_class,
		.tot_len = htons((uint16_t)(sizeof(header) + slice->size)),
		.id = htons((uint16_t)slice->id),
		.frag_off = htons((uint16_t)(flags | slice->offset / FRAGMENT_UNIT)),
		.ttl = outgoing->hop_limit ?: DEFAULT_HOP_LIMIT,
		.protocol = (uint8_t)outgoing->protocol,
	};

	memcpy(&header.saddr, ip_wire_bytes(&outgoing->source), IPV4_ADDRESS_SIZE);
	memcpy(&header.daddr, ip_wire_bytes(&outgoing->destination), IPV4_ADDRESS_SIZE);
	header.check = checksum_finish(checksum_add(0, &header, sizeof(header)));
	memcpy(space, &header, sizeof(header));
	return sizeof(header);
}
