#include "net/netstack.h"

#include <errno.h>

#include "base/auto.h"
#include "net/link/packet.h"
#include "net/link/shaper.h"

#define MADE_UP_V6(last)                                           \
	{                                                          \
		.bytes = { 0xfd, 0x00, 0x00, 0x02, [15] = (last) } \
	}

/* What guests see where the relay has no namespace to describe. */
static const struct interface_config made_up_interface = {
	.name = "eth0",
	.mac = { 0x02, 0x00, 0x0a, 0x00, 0x02, 0x0f },
	.mtu = ETH_DATA_LEN,
	.address_count = 2,
	.addresses = { { IPV4_ADDRESS(10, 0, 2, 15), 24 }, { MADE_UP_V6(0x15), 64 } },
	.route_count = 4,
	.routes = {
		{ IPV4_ADDRESS(0, 0, 0, 0), IPV4_ADDRESS(10, 0, 2, 2), 0 },
		{ IPV4_ADDRESS(10, 0, 2, 0), IPV4_ADDRESS(0, 0, 0, 0), 24 },
		{ .gateway = MADE_UP_V6(2) },
		{ .destination = MADE_UP_V6(0), .prefix_length = 64 },
	},
};

static bool started;

int netstack_start(bool made_up, uint64_t bandwidth)
{
	started = true;
	shaper_set_rate(bandwidth);
	return made_up ? netstack_describe(&made_up_interface, -1) : 0;
}

bool netstack_has_started(void)
{
	return started;
}

int netstack_describe(const struct interface_config *config, int packet_fd)
{
	AUTO(close) int fd = packet_fd;
	struct interface *interface = interface_describe(config);

	if (!interface || fd < 0)
		return interface ? 0 : -EINVAL;
	ethernet_stop(interface);

	int status = ethernet_start(interface, fd);
	if (status == 0)
		fd_take(&fd);
	return status;
}

void netstack_remove(uint32_t host_index)
{
	struct interface *interface = interface_by_host_index(host_index);

	if (!interface)
		return;
	ethernet_stop(interface);
	interface_remove(interface);
}

void netstack_stop_packet_link(void)
{
	tcp_reset_all();
	list_for_each(struct interface, interface, &all_interfaces, member)
		ethernet_stop(interface);
}

int netstack_source_for(const struct ip_address *destination, struct ip_address *source)
{
	struct route route;
	int status = route_find(destination, &route);

	if (status == 0)
		*source = route.source;
	return status;
}
