#include "tests/walls/frames.h"

#include <fcntl.h>
#include <linux/if_packet.h>
#include <sys/socket.h>

#include "base/auto.h"
#include "base/fiber.h"
#include "base/io.h"
#include "net/egress/relay.h"
#include "net/link/packet.h"

struct forgery {
	int32_t device; /* 0: the socket's own */
	uint32_t unmarks;
	int32_t protocol;
	uint32_t port;
	struct ip_address address;
};

static struct interface *packet_interface(void)
{
	list_for_each(struct interface, interface, &all_interfaces, member)
		if (interface->port.active)
			return interface;
	return NULL;
}

static void doze(void)
{
	fiber_suspend_until(clock_now() + NS_PER_MS);
}

/* A frame that is neither IP nor ARP is dropped, and the link then asks in its usual way. */
static void ask_admission(struct interface *interface, const struct forgery *forgery)
{
	const struct frame frame = {
		.ethertype = ETH_P_802_EX1,
		.parts = { { "unwanted", 1 } },
		.peer = { forgery->protocol, { forgery->address, (uint16_t)forgery->port } },
	};

	ethernet_output(interface, interface->config.mac, &frame);
	while (link_count_held())
		doze();
}

static void send_raw(int fd, const struct forgery *forgery, const void *bytes, size_t size)
{
	struct sockaddr_ll device = { .sll_family = AF_PACKET, .sll_ifindex = forgery->device };
	struct iovec parts[] = { { &(struct virtio_net_hdr){ 0 }, sizeof(struct virtio_net_hdr) },
				 { (void *)bytes, size } };
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(int))];
	} no_mark = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SO_MARK } };

	sendmsg(fd,
		&(struct msghdr){ forgery->device ? &device : NULL, sizeof(device), parts,
				  ARRAY_SIZE(parts), &no_mark,
				  forgery->unmarks ? sizeof(no_mark) : 0, 0 },
		0);
}

long rogue_send_frames(const char *path)
{
	AUTO(buffer_fini) struct buffer file = { 0 };
	struct interface *interface = relay_prepare(NULL) == 0 ? packet_interface() : NULL;
	struct forgery forgery;

	errno = interface ? -io_read_file(AT_FDCWD, path, &file) : ENODEV;
	if (errno)
		return -1;
	/* The caller's second datagram shows that the host has seen all of its first round. */
	while (packet_counters.udp_no_port < 2)
		doze();
	for (struct reader in = reader_of(file.data, file.size); in.left && !in.failed;) {
		size_t size;

		reader_copy(&in, &forgery, sizeof(forgery));

		const void *bytes = reader_blob(&in, &size);
		ask_admission(interface, &forgery);
		send_raw(interface->port.fd, &forgery, bytes, size);
	}
	return 0;
}
