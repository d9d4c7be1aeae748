/* ICMP for both families (RFC 792, RFC 4443): echo, and the errors that the network sends about
 * our packets. The two versions share a layout and differ in their numbers. */
#include <errno.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "net/link/packet.h"
#include "net/link/shaper.h"

#define ERROR_INTERVAL NS_PER_MS
#define ERROR_BURST 50

static int icmp_send(struct outgoing outgoing, struct icmphdr header)
{
	header.checksum = 0;
	outgoing.protocol = ip_is_v4(&outgoing.destination) ? IPPROTO_ICMP : IPPROTO_ICMPV6;
	outgoing.header = &header;
	outgoing.header_size = sizeof(header);
	outgoing.checksum_offset = offsetof(struct icmphdr, checksum);
	packet_counters.icmp_sent++;
	return ip_output(&outgoing);
}

int icmp_send_echo(const struct datagram *datagram)
{
	struct reader message = reader_of(datagram->data, datagram->size);
	struct outgoing outgoing = outgoing_from(datagram);
	struct icmphdr header;

	if (!reader_copy(&message, &header, sizeof(header)))
		return -EINVAL;
	outgoing.payload[0] = (struct iovec){ (void *)message.next, message.left };
	return icmp_send(outgoing, header);
}

static void reply(const struct packet *packet, struct icmphdr header, struct reader body)
{
	struct outgoing outgoing = {
		.source = packet->destination,
		.destination = packet->source,
		.payload = { { (void *)body.next, body.left } },
	};

	if (interface_owning(&packet->destination))
		icmp_send(outgoing, header);
}

static bool may_send_error(void)
{
	static int64_t used_until;
	int64_t now = clock_now();

	if (used_until > now)
		return false;
	used_until = MAX(used_until, now - ERROR_BURST * ERROR_INTERVAL) + ERROR_INTERVAL;
	return true;
}

void icmp_refuse_port(const struct packet *packet)
{
	bool v4 = ip_is_v4(&packet->source);
	struct icmphdr header = {
		.type = v4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH,
		.code = v4 ? ICMP_PORT_UNREACH : ICMP6_DST_UNREACH_NOPORT,
	};
	size_t room = IPV4_MTU_MIN - ip_header_size(&packet->source) - sizeof(header);

	if (!packet->is_fragment && may_send_error())
		reply(packet, header, reader_of(packet->whole.next, MIN(room, packet->whole.left)));
}

void icmp_report(struct reader quoted, int family, int error, size_t mtu)
{
	struct packet packet = { .whole = quoted };
	struct icmphdr echo;

	/* Every protocol's first eight bytes are quoted, which is the size of an ICMP header. */
	if (!(family == AF_INET ? ipv4_parse : ipv6_parse)(&packet, true) ||
	    packet.fragment_offset != 0 || packet.payload.left < sizeof(echo) ||
	    !interface_owning(&packet.source) || interface_owning(&packet.destination))
		return;

	struct datagram sent = datagram_from(&packet, packet.protocol);
	if (packet.protocol == IPPROTO_ICMP || packet.protocol == IPPROTO_ICMPV6) {
		memcpy(&echo, packet.payload.next, sizeof(echo));
		sent.protocol = IPPROTO_ICMP;
		sent.source.port = ntohs(echo.un.echo.id);
	} else {
		sent.source.port = reader_be16(&packet.payload);
		sent.destination.port = reader_be16(&packet.payload);
	}

	if (sent.protocol == IPPROTO_TCP) {
		tcp_report(&sent.source, &sent.destination, reader_be32(&packet.payload), error,
			   mtu);
	} else if (sent.protocol == IPPROTO_UDP || sent.protocol == IPPROTO_ICMP) {
		if (error == -EMSGSIZE)
			path_mtu_lower(&packet.destination, mtu);
		if (sent.protocol == IPPROTO_UDP)
			reader_be32(&packet.payload); /* the length and the checksum */
		sent.data = packet.payload.next;
		sent.size = packet.payload.left;
		link_bounce(&sent, error);
	}
}

static void deliver_reply(const struct packet *packet, const struct icmphdr *header)
{
	struct datagram datagram = datagram_from(packet, IPPROTO_ICMP);

	datagram.destination.port = ntohs(header->un.echo.id);
	datagram.data = packet->payload.next;
	datagram.size = packet->payload.left;
	if (shaper_allows(SHAPER_IN) && link_deliver(&datagram) == 0)
		shaper_spend(SHAPER_IN, datagram.size);
}

static int unreachable_v4(uint8_t code)
{
	switch (code) {
	case ICMP_NET_UNREACH:
	case ICMP_NET_UNKNOWN:
	case ICMP_NET_ANO:
	case ICMP_NET_UNR_TOS:
		return -ENETUNREACH;
	case ICMP_PROT_UNREACH:
		return -ENOPROTOOPT;
	case ICMP_PORT_UNREACH:
		return -ECONNREFUSED;
	case ICMP_FRAG_NEEDED:
		return -EMSGSIZE;
	default:
		return -EHOSTUNREACH;
	}
}

static int unreachable_v6(uint8_t code)
{
	switch (code) {
	case ICMP6_DST_UNREACH_NOROUTE:
		return -ENETUNREACH;
	case ICMP6_DST_UNREACH_NOPORT:
		return -ECONNREFUSED;
	case ICMP6_DST_UNREACH_ADDR:
	case ICMP6_DST_UNREACH_BEYONDSCOPE:
		return -EHOSTUNREACH;
	default:
		return -EACCES;
	}
}

static void input_v4(const struct packet *packet, struct icmphdr header, struct reader body)
{
	switch (header.type) {
	case ICMP_ECHO:
		header.type = ICMP_ECHOREPLY;
		reply(packet, header, body);
		break;
	case ICMP_ECHOREPLY:
		deliver_reply(packet, &header);
		break;
	case ICMP_DEST_UNREACH:
		icmp_report(body, AF_INET, unreachable_v4(header.code), ntohs(header.un.frag.mtu));
		break;
	case ICMP_TIME_EXCEEDED:
		icmp_report(body, AF_INET, -EHOSTUNREACH, 0);
		break;
	default:
		break;
	}
}

static void input_v6(const struct packet *packet, struct icmphdr header, struct reader body)
{
	switch (header.type) {
	case ICMP6_ECHO_REQUEST:
		header.type = ICMP6_ECHO_REPLY;
		reply(packet, header, body);
		break;
	case ICMP6_ECHO_REPLY:
		deliver_reply(packet, &header);
		break;
	case ICMP6_DST_UNREACH:
		icmp_report(body, AF_INET6, unreachable_v6(header.code), 0);
		break;
	case ICMP6_PACKET_TOO_BIG:
		icmp_report(body, AF_INET6, -EMSGSIZE, ntohl(header.un.gateway));
		break;
	case ICMP6_TIME_EXCEEDED:
		icmp_report(body, AF_INET6, -EHOSTUNREACH, 0);
		break;
	case ND_NEIGHBOR_SOLICIT:
	case ND_NEIGHBOR_ADVERT:
		ndp_input(packet);
		break;
	default:
		break;
	}
}

void icmp_input(const struct packet *packet)
{
	struct reader body = packet->payload;
	struct icmphdr header;

	packet_counters.icmp_received++;
	if (!reader_copy(&body, &header, sizeof(header)) || !ip_checksum_ok(packet))
		packet_counters.icmp_malformed++;
	else if (ip_is_v4(&packet->source))
		input_v4(packet, header, body);
	else
		input_v6(packet, header, body);
}
