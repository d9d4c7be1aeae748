/* A packet link whose wire is a socket pair, with the test as the only peer. Nothing reaches a
 * network. Byte N of either direction of a connection is pattern(N). */
#pragma once

#include <netinet/ip.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "net/inet/stream.h"
#include "net/netstack.h"
#include "net/tcp/tcp.h"

#define PEER_PORT 4000
#define GUEST_PORT 5000
#define PEER_FIRST 0xfffff000U /* so that sequence numbers wrap early */
#define PEER_MSS 1000

static const struct ip_address guest_v4 = IPV4_ADDRESS(192, 0, 2, 2);
static const struct ip_address peer_v4 = IPV4_ADDRESS(192, 0, 2, 1);
static const struct ip_address guest_v6 = { .bytes = { 0x20, 0x01, 0x0d, 0xb8, [15] = 2 } };
static const struct ip_address peer_v6 = { .bytes = { 0x20, 0x01, 0x0d, 0xb8, [15] = 1 } };

struct wire_header {
	struct virtio_net_hdr offload;
	struct ethhdr ethernet;
} __attribute__((packed));

static int wire;
static struct interface *rig_interface;

static inline uint8_t pattern(uint64_t offset)
{
	return offset % 251;
}

static inline int rig_route(const struct gate_request *request, const struct link **link)
{
	*link = &packet_link;
	return request->local ? -ECONNREFUSED : 0;
}

/* The IPv4 peer's hardware address is fixed; any other must be asked for. */
static inline void rig_start(void)
{
	static const struct gate gate = { .route = rig_route };
	const struct interface_config config = {
		.name = "eth0",
		.mac = { 2 },
		.mtu = ETH_DATA_LEN,
		.address_count = 2,
		.addresses = { { guest_v4, 24 }, { guest_v6, 64 } },
		.route_count = 2,
		.routes = { { ipv4_any, ipv4_any, 0 }, { ipv6_any, ipv6_any, 0 } },
		.neighbour_count = 1,
		.neighbours = { { peer_v4, { 4 } } },
	};
	int ends[2];

	if (loop_init() < 0 || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) < 0)
		abort();
	wire = ends[0];
	if (netstack_describe(&config, ends[1]) < 0)
		abort();
	gate_install(&gate);
	rig_interface = interface_by_name("eth0");
}

static inline void inject_frame(uint16_t ethertype, const void *bytes, size_t size)
{
	struct wire_header header = { { .flags = VIRTIO_NET_HDR_F_DATA_VALID },
				      { { 2 }, { 4 }, htons(ethertype) } };
	uint8_t *frame = malloc(sizeof(header) + size);

	memcpy(mempcpy(frame, &header, sizeof(header)), bytes, size);
	ethernet_input(rig_interface, frame, sizeof(header) + size);
	free(frame);
}

static inline void inject_slice(bool v4, int protocol, struct slice slice, const void *bytes)
{
	static uint8_t packet[FRAME_HEADERS_MAX + IP_PACKET_MAX];
	struct outgoing outgoing = { v4 ? peer_v4 : peer_v6, v4 ? guest_v4 : guest_v6, protocol,
				     .hop_limit = UINT8_MAX };
	size_t size = (v4 ? ipv4_build : ipv6_build)(packet, &outgoing, &slice);

	memcpy(packet + size, bytes, slice.size);
	inject_frame(v4 ? ETH_P_IP : ETH_P_IPV6, packet, size + slice.size);
}

/* A segment from the peer. Its numbers count from each side's first byte of data. */
struct script {
	uint8_t flags;
	int32_t sequence, ack;
	uint16_t window, size;
	uint8_t options[40];
	uint8_t options_size; /* a multiple of 4 */
};

static uint32_t guest_first;

static inline void inject_segment(struct script script)
{
	static uint8_t bytes[sizeof(struct tcphdr) + sizeof(script.options) + UINT16_MAX];
	struct tcphdr header = {
		.th_sport = htons(PEER_PORT),
		.th_dport = htons(GUEST_PORT),
		.th_seq = htonl(PEER_FIRST + script.sequence),
		.th_ack = htonl(guest_first + script.ack),
		.th_off = (sizeof(header) + script.options_size) / 4,
		.th_flags = script.flags,
		.th_win = htons(script.window),
	};
	uint8_t *end = mempcpy(mempcpy(bytes, &header, sizeof(header)), script.options,
			       script.options_size);

	for (size_t i = 0; i < script.size; i++)
		*end++ = pattern((int64_t)script.sequence + i);
	inject_slice(true, IPPROTO_TCP, (struct slice){ .size = end - bytes }, bytes);
}

static inline void script_sack(struct script *script, int32_t start, int32_t end)
{
	uint32_t block[] = { htonl(guest_first + start), htonl(guest_first + end) };
	uint8_t prefix[] = { TCPOPT_NOP, TCPOPT_NOP, TCPOPT_SACK, 2 + sizeof(block) };

	memcpy(mempcpy(script->options + script->options_size, prefix, sizeof(prefix)), block,
	       sizeof(block));
	script->options_size += sizeof(prefix) + sizeof(block);
}

/* Takes the next frame that the sandbox sent, and returns its ethertype or 0. What `packet` points
 * to lasts until the next call. */
static inline int capture(struct packet *packet)
{
	static uint8_t frame[2 * IP_PACKET_MAX];
	ssize_t size = recv(wire, frame, sizeof(frame), 0);
	struct wire_header header;

	if (size < 0)
		return 0;
	*packet = (struct packet){ .whole = reader_of(frame, size), .checksum_trusted = true };
	reader_copy(&packet->whole, &header, sizeof(header));

	int ethertype = ntohs(header.ethernet.h_proto);
	if (ethertype != ETH_P_ARP &&
	    !(ethertype == ETH_P_IP ? ipv4_parse : ipv6_parse)(packet, false))
		abort();
	return ethertype;
}

/* Takes the next segment, and makes its numbers relative. */
static inline bool capture_segment(struct segment *segment)
{
	struct packet packet;

	do {
		if (!capture(&packet))
			return false;
	} while (packet.protocol != IPPROTO_TCP);
	if (!segment_parse(&packet, segment))
		abort();
	if ((segment->flags & TH_SYN) && segment->local.port == PEER_PORT)
		guest_first = segment->sequence + 1;
	segment->sequence -= guest_first;
	segment->ack -= PEER_FIRST;
	return true;
}

static inline struct socket_address rig_address(struct ip_address address, uint16_t port)
{
	struct socket_address spelled;

	spelled.size = ip_endpoint_to_sockaddr(&(struct ip_endpoint){ address, port },
					       ip_family(&address), &spelled.ip);
	return spelled;
}

static inline struct socket *rig_bind(struct inet_socket *self)
{
	struct socket_address any =
		rig_address(self->socket.family == AF_INET ? ipv4_any : ipv6_any, GUEST_PORT);

	self->socket.options.reuse_address = 1;
	self->socket.ops->bind(&self->socket, NULL, &any);
	return &self->socket;
}

static inline struct socket *rig_connect(struct ip_address address)
{
	struct socket *socket = rig_bind(stream_socket_new(AF_INET));
	struct socket_address peer = rig_address(address, PEER_PORT);

	socket->ops->connect(socket, NULL, &peer, true);
	return socket;
}

/* Answers the SYN that rig_connect() sent. */
static inline void rig_answer(bool sack)
{
	struct segment syn;

	capture_segment(&syn);
	inject_segment((struct script){ TH_SYN | TH_ACK, -1, 0, UINT16_MAX,
					.options = { TCPOPT_MAXSEG, 4, PEER_MSS >> 8,
						     PEER_MSS & 0xff, TCPOPT_SACK_PERMITTED, 2 },
					.options_size = sack ? 8 : 4 });
}

static inline long rig_transfer(long (*move)(struct socket *, struct message *),
				struct socket *socket, void *bytes, size_t size)
{
	struct uio data = uio_local(bytes, size);
	AUTO(message_fini) struct message message = { .data = &data, .flags = MSG_DONTWAIT };

	return move(socket, &message);
}

static inline long rig_write(struct socket *socket, size_t size)
{
	static uint8_t bytes[UINT16_MAX];
	const struct flow *flow = stream_of(socket)->flow;

	for (size_t i = 0; flow && i < size; i++)
		bytes[i] = pattern(flow->bytes_sent + flow->send.length + i);
	return rig_transfer(socket->ops->send, socket, bytes, size);
}

/* Aborts unless what it reads is the pattern. */
static inline long rig_read(struct socket *socket, size_t size)
{
	static uint8_t bytes[UINT16_MAX];
	const struct flow *flow = stream_of(socket)->flow;
	uint64_t offset = flow ? flow->bytes_received - flow->receive.length : 0;
	long count = rig_transfer(socket->ops->receive, socket, bytes, size);

	for (long i = 0; i < count; i++)
		if (bytes[i] != pattern(offset + i))
			abort();
	return count;
}

static inline struct connection *rig_connection(void)
{
	return tcp_find(&(struct ip_endpoint){ guest_v4, GUEST_PORT },
			&(struct ip_endpoint){ peer_v4, PEER_PORT });
}
