/* Requests to the host's kernel over netlink. */
#pragma once

#include "base/netlink.h"

typedef int netlink_visit_fn(const struct nlmsghdr *header, void *context);

/* Returns a socket in the calling thread's network namespace, or a negative errno. It hears the
 * news of `groups`, which is a mask. */
int netlink_open(int protocol, uint32_t groups);

/* Sends a request and waits for its acknowledgement. */
int netlink_change(int fd, struct netlink_message *request);

/* Sends requests that ask for no acknowledgement, and returns the first error that they met. */
int netlink_send_all(int fd, const void *requests, size_t size);

/* Asks for every object of a kind, such as RTM_GETLINK, and hands each to `visit`. `fixed` is the
 * body of the request. Stops at the first error of `visit`, after which the socket is good only
 * for closing. */
int netlink_dump(int fd, uint16_t type, const void *fixed, size_t size, netlink_visit_fn *visit,
		 void *context);

/* Throws away the news that has come. Returns whether any of it was caused by another than the
 * socket at `own_port`, which may be 0. */
bool netlink_drain(int fd, uint32_t own_port);
