/* Frames to and from the host.
 *
 * Each frame carries a virtio header, through which the host does what a network card would: it
 * fills in checksums and cuts large TCP segments on the way out, and hands over merged ones on the
 * way in. So bulk traffic moves 64 KiB at a time. */
#include <errno.h>
#include <sys/socket.h>

#include "base/auto.h"
#include "net/link/packet.h"

/* Guests get their turn after this many frames. */
#define FRAMES_PER_TURN 16

#define GSO_UDP_DATAGRAMS 5 /* VIRTIO_NET_HDR_GSO_UDP_L4, which older headers lack */
#define MAC_GROUP_BIT 1

struct link_header {
	struct virtio_net_hdr offload;
	struct ethhdr ethernet;
} __attribute__((packed));

void ethernet_input(struct interface *interface, const void *bytes, size_t size)
{
	struct reader frame = reader_of(bytes, size);
	struct link_header header;

	if (!reader_copy(&frame, &header, sizeof(header))) {
		interface->received.errors++;
		return;
	}
	if (!(header.ethernet.h_dest[0] & MAC_GROUP_BIT) &&
	    memcmp(header.ethernet.h_dest, interface->config.mac, ETH_ALEN) != 0)
		return;
	interface_count(&interface->received, ETH_HLEN + frame.left);

	struct packet packet = {
		.interface = interface,
		.whole = frame,
		.checksum_trusted = header.offload.flags &
				    (VIRTIO_NET_HDR_F_NEEDS_CSUM | VIRTIO_NET_HDR_F_DATA_VALID),
	};
	if (header.offload.gso_type == GSO_UDP_DATAGRAMS)
		packet.segment_size = header.offload.gso_size;

	switch (ntohs(header.ethernet.h_proto)) {
	case ETH_P_IP:
		ip_input(&packet, AF_INET);
		break;
	case ETH_P_IPV6:
		ip_input(&packet, AF_INET6);
		break;
	case ETH_P_ARP:
		arp_input(interface, frame);
		break;
	default:
		interface->received.dropped++;
	}
}

static void port_ready(struct watch *watch, uint32_t events UNUSED)
{
	static uint8_t bytes[sizeof(struct link_header) + FRAME_HEADERS_MAX + IP_PACKET_MAX];
	struct interface *interface = container_of(watch, struct interface, port);
	struct iovec space = { bytes, sizeof(bytes) };

	for (int i = 0; i < FRAMES_PER_TURN; i++) {
		struct msghdr message = { .msg_iov = &space, .msg_iovlen = 1 };
		ssize_t size = recvmsg(watch->fd, &message, MSG_DONTWAIT);

		if (size < 0 && errno == EAGAIN)
			return;
		if (size < 0 || (message.msg_flags & MSG_TRUNC))
			interface->received.errors++;
		else
			ethernet_input(interface, bytes, (size_t)size);
	}
}

int ethernet_start(struct interface *interface, int fd)
{
	return watch_add(&interface->port, fd, EPOLLIN, port_ready);
}

void ethernet_stop(struct interface *interface)
{
	if (!interface->port.active)
		return;
	watch_remove(&interface->port);
	fd_close(&interface->port.fd);
	neighbours_forget(interface);
	admissions_forget(interface);
}

int ethernet_send(struct interface *interface, const uint8_t mac[static ETH_ALEN],
		  const struct frame *frame)
{
	struct link_header header = {
		.offload = frame->offload,
		.ethernet.h_proto = htons(frame->ethertype),
	};
	struct iovec parts[1 + ARRAY_SIZE(frame->parts)] = { { &header, sizeof(header) } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts) };

	memcpy(header.ethernet.h_dest, mac, ETH_ALEN);
	memcpy(header.ethernet.h_source, interface->config.mac, ETH_ALEN);
	memcpy(parts + 1, frame->parts, sizeof(frame->parts));

	if (!interface->port.active)
		return -ENETDOWN;

	ssize_t size = sendmsg(interface->port.fd, &message, MSG_DONTWAIT);
	if (size < 0)
		return -errno;
	interface_count(&interface->sent, (size_t)size - sizeof(header.offload));
	return 0;
}

void ethernet_output(struct interface *interface, const uint8_t mac[static ETH_ALEN],
		     const struct frame *frame)
{
	int result = admission_is_pending(&frame->peer) ? -ENOBUFS
							: ethernet_send(interface, mac, frame);

	if (result < 0 && (result != -ENOBUFS || !admission_await(interface, mac, frame)))
		interface->sent.dropped++;
}
