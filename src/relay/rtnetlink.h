/* Requests to the host's routing netlink. */
#pragma once

#include "base/netlink.h"

/* Returns a socket in the calling thread's network namespace, or a negative errno. */
int rtnetlink_open(void);

/* Sends a request and waits for its acknowledgement. */
int rtnetlink_change(int fd, struct netlink_message *request);

/* Asks for every object of a kind, such as RTM_GETLINK, and hands each to `visit`. Stops at the
 * first error, after which the socket is good only for closing. */
int rtnetlink_dump(int fd, uint16_t type, int (*visit)(const struct nlmsghdr *, void *context),
		   void *context);
