/* The layers of the packet link, as they see one another.
 *
 *	ethernet.c	frames to and from the host's packet socket
 *	admission.c	frames that wait for the warden to admit their peer
 *	neighbour.c	who has which hardware address; arp.c and ndp.c speak for it
 *	network.c	routing, fragmenting and path MTU; ipv4.c and ipv6.c hold the headers
 *	fragment.c	reassembly
 *	icmp.c, udp.c, tcp*.c
 *
 * A frame is handled to its end as it arrives, and nothing here suspends. Received bytes are the
 * network's: they are read through a bounded reader, and what is malformed is counted and dropped.
 */
#pragma once

#include <linux/if_ether.h>
#include <linux/virtio_net.h>
#include <sys/uio.h>

#include "base/buffer.h"
#include "net/link/interface.h"
#include "net/link/link.h"

#define IP_PACKET_MAX 65535
#define IPV4_MTU_MIN 576
#define IPV6_MTU_MIN 1280
#define FRAGMENT_UNIT 8

/* Room for an IP header, a fragment header and the largest TCP header. */
#define FRAME_HEADERS_MAX 128

/* What /proc/net/snmp shows. */
struct packet_counters {
	uint64_t ip_received, ip_malformed, ip_not_ours, ip_unknown_protocol, ip_sent;
	uint64_t reassembled, reassembly_failed, fragments_sent;
	uint64_t icmp_received, icmp_malformed, icmp_sent;
	uint64_t udp_received, udp_no_port, udp_malformed, udp_sent;
	uint64_t tcp_opened, tcp_accepted, tcp_received, tcp_sent, tcp_retransmitted;
	uint64_t tcp_malformed, tcp_resets_sent;
};

extern struct packet_counters packet_counters;

/* A received IP packet. */
struct packet {
	struct interface *interface;
	struct ip_address source, destination;
	int protocol;
	uint8_t hop_limit, traffic_class;
	struct reader whole; /* from the IP header on */
	struct reader payload;
	bool checksum_trusted; /* the host has checked it, or never filled it in */
	size_t segment_size; /* not 0: several datagrams of this size share the header */

	bool is_fragment, more_fragments;
	uint32_t fragment_id;
	size_t fragment_offset;
};

/* An IP packet to send. */
struct outgoing {
	struct ip_address source, destination;
	int protocol;
	uint8_t hop_limit, traffic_class;
	bool dont_fragment;
	void *header; /* the protocol's, of an even size; its checksum field is 0 */
	size_t header_size, checksum_offset;
	struct iovec payload[RING_SPANS];
	size_t segment_size; /* TCP only: the host cuts the payload into segments of this size */
};

/* One piece of an outgoing packet. */
struct slice {
	uint32_t id;
	size_t offset, size;
	bool is_fragment, more;
};

/* Whom a frame is for, as an egress rule sees it. The protocol is 0 if it is not IP. */
struct frame_peer {
	int protocol;
	struct ip_endpoint endpoint;
};

/* A frame to send, without its Ethernet header. */
struct frame {
	struct virtio_net_hdr offload;
	uint16_t ethertype;
	struct iovec parts[2 + RING_SPANS];
	struct frame_peer peer;
};

struct frame_copy {
	struct list member;
	struct frame frame;
	struct interface *interface; /* these two once they are known */
	uint8_t mac[ETH_ALEN];
	uint8_t bytes[];
};

size_t frame_size_of(const struct frame *frame);

/* Appends a charged copy to `queue`, or returns NULL. */
struct frame_copy *frame_copy_new(const struct frame *frame, struct list *queue);
void frame_copy_free(struct frame_copy *copy);

/* Starts to read frames from `fd`, a packet socket whose frames carry a virtio header. */
int ethernet_start(struct interface *interface, int fd);
void ethernet_stop(struct interface *interface);
void ethernet_input(struct interface *interface, const void *bytes, size_t size);
void ethernet_output(struct interface *interface, const uint8_t mac[static ETH_ALEN],
		     const struct frame *frame);

/* One attempt at that, which counts no failure. Returns 0 or a negative errno. */
int ethernet_send(struct interface *interface, const uint8_t mac[static ETH_ALEN],
		  const struct frame *frame);

/* Whether frames to the peer are held; and holding one more, if there is room. */
bool admission_is_pending(const struct frame_peer *peer);
bool admission_await(struct interface *interface, const uint8_t mac[static ETH_ALEN],
		     const struct frame *frame);
void admissions_forget(const struct interface *interface);

/* Sends a frame to the next hop, holding a copy while its hardware address is sought. */
void neighbour_output(struct interface *interface, const struct ip_address *next_hop,
		      const struct frame *frame);

/* Notes where `address` is. Unless `create` is set, only if we have asked before. */
void neighbour_learn(struct interface *interface, const struct ip_address *address,
		     const uint8_t mac[static ETH_ALEN], bool create);
void neighbours_forget(const struct interface *interface);

void arp_input(struct interface *interface, struct reader message);
void arp_solicit(struct interface *interface, const struct ip_address *target);
void ndp_input(const struct packet *packet);
void ndp_solicit(struct interface *interface, const struct ip_address *target);

/* Fill in `packet` from `packet->whole`. A `quoted` packet, inside an ICMP error, may be cut. */
bool ipv4_parse(struct packet *packet, bool quoted);
bool ipv6_parse(struct packet *packet, bool quoted);

/* Write the IP header of one slice, and return its size. */
size_t ipv4_build(void *header, const struct outgoing *outgoing, const struct slice *slice);
size_t ipv6_build(void *header, const struct outgoing *outgoing, const struct slice *slice);

/* `packet` has its interface, its bytes and what the host said of them. */
void ip_input(struct packet *packet, int family);

/* Hands a whole packet to its protocol. */
void ip_deliver(const struct packet *packet);

/* Returns 0, -ENETUNREACH or -EMSGSIZE. Success does not mean arrival. */
int ip_output(struct outgoing *outgoing);

/* The same, by a given route. */
int ip_output_on(const struct route *route, struct outgoing *outgoing);

bool ip_checksum_ok(const struct packet *packet);
size_t ip_header_size(const struct ip_address *address);

/* The largest packet that reaches `destination` whole, as far as we know. */
size_t path_mtu(const struct ip_address *destination);
void path_mtu_lower(const struct ip_address *destination, size_t mtu);

void fragment_input(const struct packet *packet);

void icmp_input(const struct packet *packet);
int icmp_send_echo(const struct datagram *datagram);
void icmp_refuse_port(const struct packet *packet);

/* Tells whoever sent the IP packet in `quoted` that it failed. `mtu` goes with -EMSGSIZE. */
void icmp_report(struct reader quoted, int family, int error, size_t mtu);

void udp_input(const struct packet *packet);
int udp_output(const struct datagram *datagram);

void tcp_input(const struct packet *packet);
int tcp_connect(struct flow *flow, struct task *task);
void tcp_reset_all(void);

/* The network says that the segment which began at `sequence` met with `error`. */
void tcp_report(const struct ip_endpoint *local, const struct ip_endpoint *remote,
		uint32_t sequence, int error, size_t mtu);

static inline struct outgoing outgoing_from(const struct datagram *datagram)
{
	return (struct outgoing){
		.source = datagram->source.address,
		.destination = datagram->destination.address,
		.protocol = datagram->protocol,
		.hop_limit = datagram->hop_limit,
		.traffic_class = datagram->traffic_class,
		.dont_fragment = datagram->dont_fragment,
	};
}

static inline struct datagram datagram_from(const struct packet *packet, int protocol)
{
	return (struct datagram){
		.protocol = protocol,
		.source.address = packet->source,
		.destination.address = packet->destination,
		.hop_limit = packet->hop_limit,
		.traffic_class = packet->traffic_class,
	};
}
