#include "relay/netlink_client.h"

#include <errno.h>
#include <stdalign.h>
#include <sys/socket.h>

#include "base/auto.h"
#include "base/macro.h"

/* The kernel sends at most this much of a dump at once. */
#define REPLY_MAX (32 * KIB)

int netlink_open(int protocol, uint32_t groups)
{
	const struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_groups = groups };
	AUTO(close) int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol);

	if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	return fd_take(&fd);
}

static int exchange(int fd, const struct netlink_message *request, netlink_visit_fn *visit,
		    void *context)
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

int netlink_change(int fd, struct netlink_message *request)
{
	request->header.nlmsg_flags |= NLM_F_REQUEST | NLM_F_ACK;
	return exchange(fd, request, NULL, NULL);
}

int netlink_dump(int fd, uint16_t type, const void *fixed, size_t size, netlink_visit_fn *visit,
		 void *context)
{
	struct netlink_message request;

	netlink_begin(&request, type, NLM_F_REQUEST | NLM_F_DUMP, fixed, size);
	return exchange(fd, &request, visit, context);
}

/* The kernel has done its work, and queued its answers, by the time that send() returns. */
int netlink_send_all(int fd, const void *requests, size_t size)
{
	struct {
		struct nlmsghdr header;
		int status;
	} reply;
	int result = send(fd, requests, size, 0) < 0 ? -errno : 0;

	for (ssize_t got;
	     (got = recv(fd, &reply, sizeof(reply), MSG_DONTWAIT)) >= 0 || errno == ENOBUFS;)
		result = result ?: got == sizeof(reply) ? reply.status : -ENOBUFS;
	return result;
}

bool netlink_drain(int fd, uint32_t own_port)
{
	struct nlmsghdr first;
	bool is_foreign = false;

	/* ENOBUFS says that there was more news than the socket could hold. */
	for (ssize_t got;
	     (got = recv(fd, &first, sizeof(first), MSG_DONTWAIT)) >= 0 || errno == ENOBUFS;)
		is_foreign |= got != sizeof(first) || !own_port || first.nlmsg_pid != own_port;
	return is_foreign;
}
