/* Which frames pass the fence. `nft list table netdev picket` shows the result.
 *
 * Every field is read at a fixed offset, so IP options and extension headers, which could send a
 * packet on to another address, match nothing. TCP may not be fragmented, since a later fragment
 * could rewrite its flags. */
#include "relay/fence_rules.h"

#include <netinet/icmp6.h>
#include <netinet/if_ether.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <stdio.h>
/* After those, whose names they would define again. */
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>

#include "base/clock.h"
#include "policy/zone.h"
#include "relay/fence.h"

/* For how long a caller may be answered. A TCP handshake earns what Linux's own tracking gives. */
#define CALL_LIFE (180 * NS_PER_SECOND)
#define CONNECTION_LIFE (5L * 24 * 3600 * NS_PER_SECOND)

#define FIELD_OF(base, type, member) \
	((struct nft_field){ base, offsetof(type, member), sizeof(((type *)NULL)->member) })
#define IPV4(member) FIELD_OF(NFT_PACKET, struct iphdr, member)
#define IPV6(member) FIELD_OF(NFT_PACKET, struct ip6_hdr, member)
#define ARP(member) FIELD_OF(NFT_PACKET, struct ether_arp, member)
#define ETHERNET(member) FIELD_OF(NFT_FRAME, struct ether_header, member)

enum {
	NAME_SIZE = 24,
	IPV4_WITHOUT_OPTIONS = 0x45,
	IPV6_FRAGMENT_OFFSET = 0xfff8,
	TCP_FLAGS_OFFSET = 13,
	NDP_HOP_LIMIT = 255,
	NDP_SIZE = 32, /* with one hardware address */
	SOLICITED_NODE_PREFIX_SIZE = 13,

	/* The numbers by which nft(8) knows the types of a key's fields. */
	TYPE_BITS = 6,
	TYPE_IPV4 = 7,
	TYPE_IPV6 = 8,
	TYPE_PROTOCOL = 12,
	TYPE_PORT = 13,
};

/* A key is the peer's address, and then these. */
enum key_part {
	PROTOCOL = 1 << 0,
	PEER_PORT = 1 << 1,
	OWN_PORT = 1 << 2,
};

enum set {
	OWN,
	/* The warden fills these, */
	ADMITTED,
	ADMITTED_ECHO,
	ADMITTED_FRAGMENTS,
	/* and arriving packets these. */
	CALLERS,
	CALLERS_TCP,
	CALLERS_UDP,
	SET_COUNT
};

static const struct {
	const char *name;
	unsigned parts;
} sets[SET_COUNT] = {
	[OWN] = { "own", 0 },
	[ADMITTED] = { "admitted", PROTOCOL | PEER_PORT },
	[ADMITTED_ECHO] = { "admitted_echo", 0 },
	[ADMITTED_FRAGMENTS] = { "admitted_fragments", 0 },
	[CALLERS] = { "callers", 0 },
	/* Without the peer's port, so that a busy client takes one place. */
	[CALLERS_TCP] = { "callers_tcp", OWN_PORT },
	[CALLERS_UDP] = { "callers_udp", PEER_PORT | OWN_PORT },
};

enum direction {
	OUT,
	IN
};

/* A kind of packet, and the chain that judges it. */
struct scene {
	struct nft_batch *batch;
	enum direction direction;
	bool is_v4;
	bool has_fragment_header; /* IPv6's */
};

static const char *name_in(char name[static NAME_SIZE], const char *stem, bool is_v4)
{
	snprintf(name, NAME_SIZE, "%s%d", stem, is_v4 ? 4 : 6);
	return name;
}

#define NAME(stem, is_v4) name_in((char[NAME_SIZE]){ 0 }, stem, is_v4)

static struct nft_field address_field(bool is_v4, bool is_source)
{
	if (is_v4)
		return is_source ? IPV4(saddr) : IPV4(daddr);
	return is_source ? IPV6(ip6_src) : IPV6(ip6_dst);
}

static struct nft_field protocol_field(const struct scene *scene)
{
	if (scene->has_fragment_header)
		return (struct nft_field){ NFT_PACKET, sizeof(struct ip6_hdr), 1 };
	return scene->is_v4 ? IPV4(protocol) : IPV6(ip6_nxt);
}

static struct nft_field transport_field(const struct scene *scene, unsigned offset, unsigned size)
{
	unsigned start = scene->is_v4 ? sizeof(struct iphdr) : sizeof(struct ip6_hdr);

	if (scene->has_fragment_header)
		start += sizeof(struct ip6_frag);
	return (struct nft_field){ NFT_PACKET, start + offset, size };
}

static struct nft_field port_field(const struct scene *scene, bool is_source)
{
	return transport_field(scene, is_source ? 0 : sizeof(in_port_t), sizeof(in_port_t));
}

static struct nft_field fragment_field(const struct scene *scene)
{
	const struct nft_field v6 = { NFT_PACKET,
				      sizeof(struct ip6_hdr) +
					      offsetof(struct ip6_frag, ip6f_offlg),
				      sizeof(uint16_t) };

	return scene->is_v4 ? IPV4(frag_off) : v6;
}

static void load_key(const struct scene *scene, enum set set)
{
	bool peer_is_source = scene->direction == IN;

	nft_key(scene->batch, address_field(scene->is_v4, peer_is_source));
	if (sets[set].parts & PROTOCOL)
		nft_key(scene->batch, protocol_field(scene));
	if (sets[set].parts & PEER_PORT)
		nft_key(scene->batch, port_field(scene, peer_is_source));
	if (sets[set].parts & OWN_PORT)
		nft_key(scene->batch, port_field(scene, !peer_is_source));
}

static void match_peer(const struct scene *scene, enum set set)
{
	load_key(scene, set);
	nft_match_set(scene->batch, NAME(sets[set].name, scene->is_v4));
}

static void remember_peer(const struct scene *scene, enum set set, int64_t life, bool renews)
{
	load_key(scene, set);
	nft_remember(scene->batch, NAME(sets[set].name, scene->is_v4), life, renews);
}

static void pass(const struct scene *scene)
{
	nft_verdict(scene->batch, NF_ACCEPT, NULL);
}

/* `protocol` is as in a rule, where IPPROTO_ICMP stands for both families'. */
static void rule_for_any_part(const struct scene *scene, int protocol)
{
	nft_rule(scene->batch, NAME(scene->direction == IN ? "in" : "out", scene->is_v4));
	if (scene->has_fragment_header)
		nft_match(scene->batch, IPV6(ip6_nxt), IPPROTO_FRAGMENT);
	nft_match(scene->batch, protocol_field(scene),
		  protocol == IPPROTO_ICMP && !scene->is_v4 ? IPPROTO_ICMPV6 : protocol);
}

/* The same, for packets that hold the protocol's header. */
static void rule_for(const struct scene *scene, int protocol)
{
	rule_for_any_part(scene, protocol);
	if (scene->has_fragment_header)
		nft_match_bits(scene->batch, fragment_field(scene), IPV6_FRAGMENT_OFFSET, 0);
	else if (scene->is_v4)
		nft_match_bits(scene->batch, fragment_field(scene),
			       protocol == IPPROTO_TCP ? IP_MF | IP_OFFMASK : IP_OFFMASK, 0);
}

static void rule_for_tcp(const struct scene *scene, unsigned flags_seen, unsigned flags_set)
{
	rule_for(scene, IPPROTO_TCP);
	nft_match_bits(scene->batch, transport_field(scene, TCP_FLAGS_OFFSET, 1), flags_seen,
		       flags_set);
}

static void rule_for_icmp(const struct scene *scene, unsigned v4_type, unsigned v6_type)
{
	rule_for(scene, IPPROTO_ICMP);
	nft_match(scene->batch, transport_field(scene, 0, 1), scene->is_v4 ? v4_type : v6_type);
}

static void rule_for_ndp(const struct scene *scene, unsigned type)
{
	rule_for_icmp(scene, 0, type);
	nft_match(scene->batch, IPV6(ip6_hlim), NDP_HOP_LIMIT);
}

static void let_out_tcp(const struct scene *scene)
{
	rule_for(scene, IPPROTO_TCP);
	match_peer(scene, ADMITTED);
	pass(scene);

	/* To a caller, anything but the segment that opens a connection. */
	rule_for_tcp(scene, TH_SYN | TH_ACK | TH_RST, TH_ACK);
	match_peer(scene, CALLERS_TCP);
	remember_peer(scene, CALLERS_TCP, CONNECTION_LIFE, true);
	pass(scene);
	rule_for_tcp(scene, TH_ACK, TH_ACK);
	match_peer(scene, CALLERS_TCP);
	pass(scene);
	rule_for_tcp(scene, TH_SYN | TH_RST, TH_RST);
	match_peer(scene, CALLERS_TCP);
	pass(scene);
}

/* Either way, a datagram keeps a call alive. */
static void pass_known_udp(const struct scene *scene)
{
	rule_for(scene, IPPROTO_UDP);
	match_peer(scene, ADMITTED);
	pass(scene);
	rule_for(scene, IPPROTO_UDP);
	match_peer(scene, CALLERS_UDP);
	remember_peer(scene, CALLERS_UDP, CALL_LIFE, true);
	remember_peer(scene, CALLERS, CALL_LIFE, true);
	pass(scene);
}

static void let_out_datagrams(const struct scene *scene)
{
	pass_known_udp(scene);

	rule_for_icmp(scene, ICMP_ECHO, ICMP6_ECHO_REQUEST);
	match_peer(scene, ADMITTED_ECHO);
	pass(scene);
	rule_for_icmp(scene, ICMP_ECHOREPLY, ICMP6_ECHO_REPLY);
	match_peer(scene, CALLERS);
	pass(scene);
	rule_for_icmp(scene, ICMP_DEST_UNREACH, ICMP6_DST_UNREACH);
	match_peer(scene, CALLERS);
	pass(scene);
}

static void let_out_later_fragments(const struct scene *scene, int protocol, enum set set)
{
	rule_for_any_part(scene, protocol);
	nft_match_any_bit(scene->batch, fragment_field(scene),
			  scene->is_v4 ? IP_OFFMASK : IPV6_FRAGMENT_OFFSET);
	match_peer(scene, set);
	pass(scene);
}

static void rule_for_advertisement(const struct scene *scene)
{
	rule_for_ndp(scene, ND_NEIGHBOR_ADVERT);
	nft_match(scene->batch, IPV6(ip6_plen), NDP_SIZE);
	nft_key(scene->batch,
		transport_field(scene, offsetof(struct nd_neighbor_advert, nd_na_target),
				sizeof(struct in6_addr)));
	nft_match_set(scene->batch, NAME(sets[OWN].name, false));
}

static void let_out_neighbour_discovery(const struct scene *scene)
{
	static const struct ip_address all_nodes = { { 0xff, 0x02, [15] = 1 } };
	static const struct ip_address solicited_node = { { 0xff, 0x02, [11] = 1, 0xff } };
	struct nft_field group_prefix = IPV6(ip6_dst);

	group_prefix.size = SOLICITED_NODE_PREFIX_SIZE;
	rule_for_ndp(scene, ND_NEIGHBOR_SOLICIT);
	nft_match(scene->batch, IPV6(ip6_plen), NDP_SIZE);
	nft_match_bytes(scene->batch, group_prefix, &solicited_node, NULL);
	pass(scene);
	rule_for_advertisement(scene);
	nft_match_bytes(scene->batch, IPV6(ip6_dst), &all_nodes, NULL);
	pass(scene);
	rule_for_advertisement(scene);
	match_peer(scene, CALLERS);
	pass(scene);
}

/* A source address is easily forged, and must never open the metadata service. */
static void screen_source(const struct ip_address *value, const struct ip_address *mask,
			  void *batch)
{
	bool is_v4 = ip_is_v4(value);

	nft_rule(batch, NAME("screen", is_v4));
	nft_match_bytes(batch, address_field(is_v4, true), ip_wire_bytes(value),
			is_v4 ? NULL : mask);
	nft_verdict(batch, NF_ACCEPT, NULL);
}

static void screen(const struct scene *scene)
{
	nft_verdict(scene->batch, NFT_JUMP, NAME("screen", scene->is_v4));
}

static void note_tcp_callers(const struct scene *scene)
{
	/* Nearly every packet ends here. */
	rule_for_tcp(scene, TH_ACK, TH_ACK);
	pass(scene);
	rule_for_tcp(scene, TH_SYN | TH_ACK, TH_SYN);
	screen(scene);
	rule_for_tcp(scene, TH_SYN | TH_ACK, TH_SYN);
	remember_peer(scene, CALLERS_TCP, CALL_LIFE, false);
}

static void note_datagram_callers(const struct scene *scene)
{
	/* An admitted peer's answer is no call: it must not outlast the admission. */
	pass_known_udp(scene);
	rule_for(scene, IPPROTO_UDP);
	screen(scene);
	rule_for(scene, IPPROTO_UDP);
	remember_peer(scene, CALLERS_UDP, CALL_LIFE, true);
	remember_peer(scene, CALLERS, CALL_LIFE, true);

	rule_for(scene, IPPROTO_ICMP);
	screen(scene);
	rule_for_icmp(scene, ICMP_ECHO, ICMP6_ECHO_REQUEST);
	remember_peer(scene, CALLERS, CALL_LIFE, true);
}

static void add_set(struct nft_batch *batch, enum set set, bool is_v4)
{
	uint32_t type = is_v4 ? TYPE_IPV4 : TYPE_IPV6;
	size_t size = address_field(is_v4, true).size;

	for (unsigned part = PROTOCOL; part <= OWN_PORT; part <<= 1) {
		if (sets[set].parts & part) {
			type = type << TYPE_BITS | (part == PROTOCOL ? TYPE_PROTOCOL : TYPE_PORT);
			size += sizeof(uint32_t);
		}
	}
	nft_set_add(batch, NAME(sets[set].name, is_v4), type, size, set >= CALLERS);
}

/* The kernel's idea of the protocol comes from the sender too, and says where the packet begins. */
static void rule_for_ethertype(struct nft_batch *batch, const char *chain, uint16_t type)
{
	nft_rule(batch, chain);
	nft_match_meta(batch, NFT_META_PROTOCOL, &(uint16_t){ htons(type) }, sizeof(type));
	nft_match(batch, ETHERNET(ether_type), type);
}

static void rule_for_family(struct nft_batch *batch, const char *chain, bool is_v4)
{
	rule_for_ethertype(batch, chain, is_v4 ? ETHERTYPE_IP : ETHERTYPE_IPV6);
	if (is_v4)
		nft_match(batch, (struct nft_field){ NFT_PACKET, 0, 1 }, IPV4_WITHOUT_OPTIONS);
}

static void add_family(struct nft_batch *batch, bool is_v4)
{
	struct scene out = { batch, OUT, is_v4, false }, in = { batch, IN, is_v4, false };

	for (enum set set = 0; set < SET_COUNT; set++)
		add_set(batch, set, is_v4);
	nft_chain_add(batch, NAME("out", is_v4), NULL, 0);
	nft_chain_add(batch, NAME("in", is_v4), NULL, 0);
	nft_chain_add(batch, NAME("screen", is_v4), NULL, 0);

	rule_for_family(batch, "out", is_v4);
	nft_key(batch, address_field(is_v4, true));
	nft_match_set(batch, NAME(sets[OWN].name, is_v4));
	nft_verdict(batch, NFT_JUMP, NAME("out", is_v4));
	let_out_tcp(&out);
	let_out_datagrams(&out);
	note_tcp_callers(&in);
	note_datagram_callers(&in);
	if (!is_v4) {
		let_out_neighbour_discovery(&out);
		rule_for_ndp(&in, ND_NEIGHBOR_SOLICIT);
		remember_peer(&in, CALLERS, CALL_LIFE, true);
		out.has_fragment_header = in.has_fragment_header = true;
		let_out_datagrams(&out);
		note_datagram_callers(&in);
	}
	let_out_later_fragments(&out, IPPROTO_UDP, ADMITTED_FRAGMENTS);
	let_out_later_fragments(&out, IPPROTO_UDP, CALLERS);
	let_out_later_fragments(&out, IPPROTO_ICMP, ADMITTED_ECHO);
	let_out_later_fragments(&out, IPPROTO_ICMP, CALLERS);
}

void fence_rules_add(struct nft_batch *batch)
{
	nft_chain_add(batch, "out", NULL, 0);
	/* A frame that passes may go on through a lower device, such as a VLAN's. */
	nft_rule(batch, "out");
	nft_clear_mark(batch);
	add_family(batch, true);
	add_family(batch, false);
	zone_for_each_metadata(screen_source, batch);

	rule_for_ethertype(batch, "out", ETHERTYPE_ARP);
	nft_match(batch, ARP(arp_hln), ETH_ALEN);
	nft_match(batch, ARP(arp_pln), IPV4_ADDRESS_SIZE);
	nft_key(batch, ARP(arp_spa));
	nft_match_set(batch, NAME(sets[OWN].name, true));
	nft_verdict(batch, NF_ACCEPT, NULL);
	nft_rule(batch, "out");
	nft_verdict(batch, NF_DROP, NULL);
}

static void rule_for_sentry(struct nft_batch *batch, const char *chain)
{
	nft_rule(batch, chain);
	nft_match_meta(batch, NFT_META_MARK, &(uint32_t){ FENCE_MARK }, sizeof(uint32_t));
}

void fence_rules_add_egress(struct nft_batch *batch, const char *chain,
			    const struct interface_config *interface)
{
	if (interface) {
		rule_for_sentry(batch, chain);
		nft_match_bytes(batch, ETHERNET(ether_shost), interface->mac, NULL);
		nft_verdict(batch, NFT_GOTO, "out");
	}
	rule_for_sentry(batch, chain);
	nft_verdict(batch, NF_DROP, NULL);
}

void fence_rules_add_ingress(struct nft_batch *batch, const char *chain)
{
	rule_for_family(batch, chain, true);
	nft_verdict(batch, NFT_GOTO, NAME("in", true));
	rule_for_family(batch, chain, false);
	nft_verdict(batch, NFT_GOTO, NAME("in", false));
}

static void add_element(struct nft_batch *batch, enum set set, int protocol,
			const struct ip_endpoint *peer)
{
	uint8_t key[sizeof(peer->address) + 2 * sizeof(uint32_t)] = { 0 };
	size_t size = ip_wire_size(&peer->address);

	memcpy(key, ip_wire_bytes(&peer->address), size);
	if (set == ADMITTED) {
		key[size] = (uint8_t)protocol;
		memcpy(key + size + sizeof(uint32_t), &(in_port_t){ htons(peer->port) },
		       sizeof(in_port_t));
		size += 2 * sizeof(uint32_t);
	}
	nft_element_add(batch, NAME(sets[set].name, ip_is_v4(&peer->address)), key, size);
}

static void clear(struct nft_batch *batch, enum set set)
{
	nft_set_clear(batch, NAME(sets[set].name, true));
	nft_set_clear(batch, NAME(sets[set].name, false));
}

void fence_rules_set_addresses(struct nft_batch *batch, const struct interface_set *interfaces)
{
	clear(batch, OWN);
	for (uint32_t i = 0; i < interfaces->count; i++) {
		const struct interface_config *interface = &interfaces->interfaces[i];

		for (uint32_t j = 0; j < interface->address_count; j++)
			add_element(batch, OWN, 0,
				    &(struct ip_endpoint){ interface->addresses[j].address, 0 });
	}
}

void fence_rules_admit(struct nft_batch *batch, int protocol, const struct ip_endpoint *peer)
{
	add_element(batch, protocol == IPPROTO_ICMP ? ADMITTED_ECHO : ADMITTED, protocol, peer);
	if (protocol == IPPROTO_UDP)
		add_element(batch, ADMITTED_FRAGMENTS, protocol, peer);
}

void fence_rules_revoke_all(struct nft_batch *batch)
{
	clear(batch, ADMITTED);
	clear(batch, ADMITTED_ECHO);
	clear(batch, ADMITTED_FRAGMENTS);
}
