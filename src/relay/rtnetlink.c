#include "relay/rtnetlink.h"

#include <errno.h>
#include <linux/rtnetlink.h>
#include <stdalign.h>
#include <sys/socket.h>

#include "base/macro.h"

/* The kernel sends at most this much of a dump at once. */
#define REPLY_MAX (32 * KIB)

int rtnetlink_open(void)
{
	int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);

	return fd < 0 ? -errno : fd;
}

static int exchange(int fd, const struct netlink_message *request,
		    int (*visit)(const struct nlmsghdr *, void *), void *context)
{
	alignas(struct nlmsghdr) uint8_t reply[REPLY_MAX];

	if (send(fd, request, request->header.nlmsg_len, 0) < 0)
		return -errno;
	for (;;) {
		ssize_t size = TEMP_FAILURE_RETRY(recv(fd, reply, sizeof(reply), 0));
		const struct nlmsghdr *header;
		size_t offset = 0;
		int status = 0;

		if (size < 0)
			return -errno;
		while ((header = netlink_next(reply, (size_t)size, &offset))) {
			if (header->nlmsg_type == NLMSG_DONE || header->nlmsg_type == NLMSG_ERROR) {
				netlink_fixed(header, &status, sizeof(status));
				return status;
			}
			if (visit)
				status = visit(header, context);
			if (status < 0)
				return status;
		}
	}
}

int rtnetlink_change(int fd, struct netlink_message *request)
{
	request->header.nlmsg_flags |= NLM_F_REQUEST | NLM_F_ACK;
	return exchange(fd, request, NULL, NULL);
}

int rtnetlink_dump(int fd, uint16_t type, int (*visit)(const struct nlmsghdr *, void *context),
		   void *context)
{
	struct rtgenmsg all = { .rtgen_family = AF_UNSPEC };
	struct netlink_message request;

	netlink_begin(&request, type, NLM_F_REQUEST | NLM_F_DUMP, &all, sizeof(all));
	return exchange(fd, &request, visit, context);
}
