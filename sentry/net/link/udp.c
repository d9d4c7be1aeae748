/* UDP on the wire (RFC 768). */
#include <netinet/udp.h>

#include "net/link/packet.h"
#include "net/link/shaper.h"

int udp_output(const struct datagram *datagram)
{
	struct outgoing outgoing = outgoing_from(datagram);
	struct udphdr header = {
		.source = htons(datagram->source.port),
		.dest = htons(datagram->destination.port),
		.len = htons((uint16_t)(sizeof(header) + datagram->size)),
	};

	outgoing.header = &header;
	outgoing.header_size = sizeof(header);
	outgoing.checksum_offset = offsetof(struct udphdr, check);
	outgoing.payload[0] = (struct iovec){ (void *)datagram->data, datagram->size };
	packet_counters.udp_sent++;
	return ip_output(&outgoing);
}

/* Trims the packet to the length that its header gives, and checks it. */
static bool udp_parse(struct packet *packet, struct udphdr *header)
{
	struct reader bytes = packet->payload;

	if (!reader_copy(&bytes, header, sizeof(*header)) || ntohs(header->len) < sizeof(*header) ||
	    ntohs(header->len) > packet->payload.left)
		return false;
	packet->payload.left = ntohs(header->len);
	if (header->check == 0 ? !ip_is_v4(&packet->source) : !ip_checksum_ok(packet))
		return false;
	return reader_take(&packet->payload, sizeof(*header));
}

void udp_input(const struct packet *received)
{
	struct datagram datagram = datagram_from(received, IPPROTO_UDP);
	struct packet packet = *received;
	struct udphdr header;

	if (!udp_parse(&packet, &header)) {
		packet_counters.udp_malformed++;
		return;
	}
	datagram.source.port = ntohs(header.source);
	datagram.destination.port = ntohs(header.dest);
	if (port_is_hosts(datagram.destination.port) || !shaper_allows(SHAPER_IN))
		return;

	do {
		datagram.size = MIN(packet.segment_size ?: SIZE_MAX, packet.payload.left);
		datagram.data = reader_take(&packet.payload, datagram.size);
		if (link_deliver(&datagram) < 0) {
			packet_counters.udp_no_port++;
			icmp_refuse_port(received);
			return;
		}
		packet_counters.udp_received++;
		shaper_spend(SHAPER_IN, datagram.size);
	} while (packet.payload.left > 0);
}
