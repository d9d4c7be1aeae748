/* Socket diagnostics, as `ss` asks for them: lists of IP and UNIX sockets by state. A filter in
 * the request is not run, so the list may be longer than was asked for. */
#include "net/netlink/netlink.h"

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>

#include "net/inet/inet.h"
#include "net/report.h"
#include "net/unix/unix.h"

static void put_address(__be32 words[static 4], int family, const struct ip_address *address)
{
	size_t skip = family == AF_INET ? IPV4_MAPPED_OFFSET : 0;

	memcpy(words, address->bytes + skip, sizeof(address->bytes) - skip);
}

static void reply_inet(struct netlink_request *request, struct socket *socket,
		       const struct socket_summary *summary)
{
	const struct inet_socket *inet = inet_of(socket);
	struct inet_diag_msg fixed = {
		.idiag_family = socket->family,
		.idiag_state = summary->state,
		.id = { htons(inet->local.port), htons(inet->remote.port),
			.idiag_cookie = { socket_inode(socket) } },
		.idiag_rqueue = summary->unread,
		.idiag_wqueue = summary->unsent,
		.idiag_uid = inet->owner,
		.idiag_inode = socket_inode(socket),
	};
	struct netlink_message message;

	put_address(fixed.id.idiag_src, socket->family, &inet->local.address);
	put_address(fixed.id.idiag_dst, socket->family, &inet->remote.address);
	netlink_begin(&message, SOCK_DIAG_BY_FAMILY, 0, &fixed, sizeof(fixed));
	netlink_add_u8(&message, INET_DIAG_SHUTDOWN, socket->shut);
	if (socket->family == AF_INET6)
		netlink_add_u8(&message, INET_DIAG_SKV6ONLY, inet->options.v6_only);
	netlink_reply(request, &message);
}

static void reply_unix(struct netlink_request *request, struct socket *socket,
		       const struct socket_summary *summary)
{
	const struct socket_address *name = &unix_of(socket)->name;
	struct unix_diag_msg fixed = { AF_UNIX, socket->type,	      summary->state,
				       0,	socket_inode(socket), { socket_inode(socket) } };
	struct unix_diag_rqlen queues = { summary->unread, summary->unsent };
	size_t path_offset = offsetof(struct sockaddr_un, sun_path);
	struct netlink_message message;

	netlink_begin(&message, SOCK_DIAG_BY_FAMILY, 0, &fixed, sizeof(fixed));
	if (name->size > 0)
		netlink_add(&message, UNIX_DIAG_NAME, name->bytes + path_offset,
			    name->size - path_offset);
	if (summary->peer_inode)
		netlink_add_u32(&message, UNIX_DIAG_PEER, summary->peer_inode);
	netlink_add(&message, UNIX_DIAG_RQLEN, &queues, sizeof(queues));
	netlink_add_u8(&message, UNIX_DIAG_SHUTDOWN, socket->shut);
	netlink_reply(request, &message);
}

int netlink_serve_diag(struct netlink_request *request)
{
	struct inet_diag_req_v2
		wanted; /* a UNIX request has its family and states in the same places */
	struct socket_summary summary;

	if (request->header->nlmsg_type != SOCK_DIAG_BY_FAMILY || !request->dump)
		return -EOPNOTSUPP;
	netlink_fixed(request->header, &wanted, sizeof(wanted));

	int family = wanted.sdiag_family;
	if (family != AF_UNIX && family != AF_INET && family != AF_INET6)
		return -ENOENT;
	list_for_each(struct socket, socket, &all_sockets, member) {
		if (socket->family != family || !report_socket(socket, &summary) ||
		    !(wanted.idiag_states >> summary.state & 1))
			continue;
		if (family == AF_UNIX)
			reply_unix(request, socket, &summary);
		else if (socket->protocol == wanted.sdiag_protocol)
			reply_inet(request, socket, &summary);
	}
	return 0;
}
