/* The sandbox's network stack, as the rest of the sentry sees it. There is one, shared by all the
 * containers of a pod. Loopback and AF_UNIX work without any set-up. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "protocol/interface.h"

struct netstack_config {
	/* What guests see beside `lo`. With a count of 0 and no `stand_in`, there is no way out. */
	struct interface_set interfaces;

	/* Where there is no namespace to describe: show a made-up eth0 with default routes, so
	 * that programs which look before they connect find a way out. */
	bool stand_in;

	/* Run the packet link on these sockets, one for each interface. The netstack keeps them. */
	bool packet;
	int packet_fds[INTERFACES_MAX];

	/* Bytes a second each way on the packet link, or 0 for no limit. */
	uint64_t bandwidth;
};

/* Call once, when the event loop exists and before any guest runs. */
int netstack_start(const struct netstack_config *config);

/* Whether an address is loopback or belongs to one of the interfaces. */
bool netstack_owns_address(const struct ip_address *address);

/* The address from which the guest would reach `destination`. 0 or -ENETUNREACH. */
int netstack_source_for(const struct ip_address *destination, struct ip_address *source);

/* Whether closed sockets still have data on its way out. When the last guest has gone, the sentry
 * should go on running its loop, for a short while, until this is false. */
bool netstack_lingering(void);
