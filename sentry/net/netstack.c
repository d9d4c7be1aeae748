#include "net/netstack.h"

#include <errno.h>

#include "net/link/packet.h"
#include "net/link/shaper.h"

#define STAND_IN_V6(last)                                          \
	{                                                          \
		.bytes = { 0xfd, 0x00, 0x00, 0x02, [15] = (last) } \
	}

/* What guests see where the relay has no namespace to describe. */
static const struct interface_config stand_in = {
	.name = "eth0",
	.mac = { 0x02, 0x00, 0x0a, 0x00, 0x02, 0x0f },
	.mtu = ETH_DATA_LEN,
	.address_count = 2,
	.addresses = { { IPV4_ADDRESS(10, 0, 2, 15), 24 }, { STAND_IN_V6(0x15), 64 } },
	.route_count = 4,
	.routes = {
		{ IPV4_ADDRESS(0, 0, 0, 0), IPV4_ADDRESS(10, 0, 2, 2), 0 },
		{ IPV4_ADDRESS(10, 0, 2, 0), IPV4_ADDRESS(0, 0, 0, 0), 24 },
		{ .gateway = STAND_IN_V6(2) },
		{ .destination = STAND_IN_V6(0), .prefix_length = 64 },
	},
};

int netstack_start(const struct netstack_config *config)
{
	if (config->stand_in)
		return interface_add(&stand_in) ? 0 : -EINVAL;
	if (config->interfaces.count > INTERFACES_MAX)
		return -EINVAL;

	shaper_set_rate(config->bandwidth);
	for (uint32_t i = 0; i < config->interfaces.count; i++) {
		struct interface *interface = interface_add(&config->interfaces.interfaces[i]);
		int status = interface ? 0 : -EINVAL;

		if (interface && config->packet)
			status = ethernet_start(interface, config->packet_fds[i]);
		if (status < 0)
			return status;
	}
	return 0;
}

bool netstack_owns_address(const struct ip_address *address)
{
	return interface_owning(address);
}

int netstack_source_for(const struct ip_address *destination, struct ip_address *source)
{
	struct route route;
	int status = route_find(destination, &route);

	if (status == 0)
		*source = route.source;
	return status;
}
