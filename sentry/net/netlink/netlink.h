/* Netlink sockets, for reading only: routing (netlink_route.c) and socket diagnostics
 * (netlink_diag.c). A request is answered at once, onto the socket's own queue. Nothing in the
 * sandbox's network ever changes, so the multicast groups stay silent. */
#pragma once

#include "base/netlink.h"
#include "net/socket/socket.h"

struct netlink_request {
	struct socket *socket;
	const struct nlmsghdr *header;
	bool dump;
	struct buffer batch; /* replies that will share a datagram */
};

int netlink_create(int type, int protocol, struct socket **socket);

/* Queues one datagram from the kernel, as mq_notify() does. With `size` 0, only checks the file.
 * Returns 0, -ENOTSOCK, -EINVAL or -ENOBUFS. */
int netlink_deliver(struct file *file, const void *bytes, size_t size);

/* Addresses the message to the asker, and queues it. */
void netlink_reply(struct netlink_request *request, struct netlink_message *message);

/* Both return 0 or the error to report. */
int netlink_serve_route(struct netlink_request *request);
int netlink_serve_diag(struct netlink_request *request);
