/* The IPv6 header and its extensions (RFC 8200). */
#include <netinet/ip6.h>

#include "net/link/packet.h"

#define VERSION 6U
#define VERSION_SHIFT 28
#define CLASS_SHIFT 20
#define EXTENSION_UNIT 8

static bool skip_extension(struct packet *packet)
{
	struct ip6_rthdr start; /* every extension begins with its first two members */

	if (!reader_copy(&packet->payload, &start, sizeof(start)))
		return false;
	if (packet->protocol == IPPROTO_ROUTING && start.ip6r_segleft != 0)
		return false;
	packet->protocol = start.ip6r_nxt;
	return reader_take(&packet->payload,
			   (size_t)(start.ip6r_len + 1) * EXTENSION_UNIT - sizeof(start));
}

static bool parse_extensions(struct packet *packet)
{
	struct ip6_frag fragment;

	while (packet->protocol == IPPROTO_HOPOPTS || packet->protocol == IPPROTO_ROUTING ||
	       packet->protocol == IPPROTO_DSTOPTS)
		if (!skip_extension(packet))
			return false;
	if (packet->protocol != IPPROTO_FRAGMENT)
		return true;

	if (!reader_copy(&packet->payload, &fragment, sizeof(fragment)))
		return false;
	packet->protocol = fragment.ip6f_nxt;
	packet->fragment_id = fragment.ip6f_ident;
	packet->fragment_offset = ntohs(fragment.ip6f_offlg & IP6F_OFF_MASK);
	packet->more_fragments = fragment.ip6f_offlg & IP6F_MORE_FRAG;
	packet->is_fragment = packet->more_fragments || packet->fragment_offset != 0;
	return true;
}

bool ipv6_parse(struct packet *packet, bool quoted)
{
	struct reader bytes = packet->whole;
	struct ip6_hdr header;

	if (!reader_copy(&bytes, &header, sizeof(header)) ||
	    ntohl(header.ip6_flow) >> VERSION_SHIFT != VERSION)
		return false;

	size_t size = ntohs(header.ip6_plen);
	if (quoted)
		size = MIN(size, bytes.left);
	if (size > bytes.left)
		return false;
	packet->whole.left = sizeof(header) + size;
	packet->payload = reader_slice(&bytes, size);
	packet->source = ip_from_wire(AF_INET6, &header.ip6_src);
	packet->destination = ip_from_wire(AF_INET6, &header.ip6_dst);
	packet->protocol = header.ip6_nxt;
	packet->hop_limit = header.ip6_hlim;
	packet->traffic_class = (uint8_t)(ntohl(header.ip6_flow) >> CLASS_SHIFT);

	/* A mapped address on the wire would pass for an IPv4 one. */
	if (ip_is_v4(&packet->source) || ip_is_v4(&packet->destination))
		return false;
	return parse_extensions(packet);
}

size_t ipv6_build(void *space, const struct outgoing *outgoing, const struct slice *slice)
{
	struct {
		struct ip6_hdr header;
		struct ip6_frag fragment;
	} both = { 0 };
	size_t extension = slice->is_fragment ? sizeof(both.fragment) : 0;

	both.header.ip6_flow =
		htonl(VERSION << VERSION_SHIFT | (uint32_t)outgoing->traffic_class << CLASS_SHIFT);
	both.header.ip6_plen = htons((uint16_t)(extension + slice->size));
	both.header.ip6_nxt = slice->is_fragment ? IPPROTO_FRAGMENT : (uint8_t)outgoing->protocol;
	both.header.ip6_hlim = outgoing->hop_limit ?: DEFAULT_HOP_LIMIT;
	memcpy(&both.header.ip6_src, &outgoing->source, sizeof(outgoing->source));
	memcpy(&both.header.ip6_dst, &outgoing->destination, sizeof(outgoing->destination));
	both.fragment.ip6f_nxt = (uint8_t)outgoing->protocol;
	both.fragment.ip6f_offlg =
		htons((uint16_t)slice->offset) | (slice->more ? IP6F_MORE_FRAG : 0);
	both.fragment.ip6f_ident = slice->id;
	memcpy(space, &both, sizeof(both.header) + extension);
	return sizeof(both.header) + extension;
}
