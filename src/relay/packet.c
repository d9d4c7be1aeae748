/* Handing a container's interfaces to the sentry.
 *
 * A packet socket sees every frame, but so does the host's stack, which would reset the guest's
 * connections. Removing the addresses would silence it, but engines inspect them, the warden needs
 * them to reach a resolver, and a killed warden could not put them back. So routing rules go in
 * front of the namespace's `local` table instead. They discard what arrives on the interfaces,
 * except for ICMP and a range of ports from which the host's stack then picks its own.
 *
 * The settings changed here belong to the container's namespace, not to the host. */
#include "relay/packet.h"

#include <fcntl.h>
#include <linux/fib_rules.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <linux/rtnetlink.h>
#include <stdio.h>
#include <sys/un.h>

#include "base/auto.h"
#include "base/io.h"
#include "relay/fence.h"
#include "relay/netlink_client.h"

#define CLAIM_NAME "\0picket-packet-link"
#define SOCKET_BUFFER_SIZE ((int)(8 * MIB))

enum rule_kind {
	RULE_HOST_PORTS,
	RULE_ICMP,
	RULE_DISCARD,
	RULE_LOCAL, /* the lookup in the local table, where the kernel puts it */
	RULE_LOCAL_MOVED, /* the same, behind all of ours */
};

static const int families[] = { AF_INET, AF_INET6 };

/* Holds an abstract name, which is private to the namespace and goes when the warden does. */
static int claim_fd = -1;

static int claim_namespace(void)
{
	static const struct sockaddr_un name = { AF_UNIX, CLAIM_NAME };
	socklen_t size = offsetof(struct sockaddr_un, sun_path) + sizeof(CLAIM_NAME) - 1;
	AUTO(close) int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || bind(fd, (const struct sockaddr *)&name, size) < 0)
		return errno == EADDRINUSE ? -EBUSY : -errno;
	claim_fd = fd_take(&fd);
	return 0;
}

static int change_rule(int fd, uint16_t type, int family, enum rule_kind kind, const char *name)
{
	static const struct fib_rule_port_range ports = { INTERFACE_HOST_PORT_FIRST,
							  INTERFACE_HOST_PORT_LAST };
	struct fib_rule_hdr fixed = {
		.family = (uint8_t)family,
		.action = kind == RULE_DISCARD ? FR_ACT_BLACKHOLE : FR_ACT_TO_TBL,
		.table = kind == RULE_DISCARD ? RT_TABLE_UNSPEC : RT_TABLE_LOCAL,
	};
	struct netlink_message request;

	netlink_begin(&request, type, type == RTM_NEWRULE ? NLM_F_CREATE | NLM_F_EXCL : 0, &fixed,
		      sizeof(fixed));
	netlink_add_u32(&request, FRA_PRIORITY, kind == RULE_LOCAL_MOVED);
	if (name)
		netlink_add_string(&request, FRA_IIFNAME, name);
	else if (type == RTM_NEWRULE)
		netlink_add_u8(&request, FRA_PROTOCOL, RTPROT_KERNEL);
	if (kind == RULE_HOST_PORTS)
		netlink_add(&request, FRA_DPORT_RANGE, &ports, sizeof(ports));
	if (kind == RULE_ICMP)
		netlink_add_u8(&request, FRA_IP_PROTO,
			       family == AF_INET ? IPPROTO_ICMP : IPPROTO_ICMPV6);
	return netlink_change(fd, &request);
}

static bool uses_family(const struct interface_config *interface, int family)
{
	for (uint32_t i = 0; i < interface->address_count; i++)
		if (ip_family(&interface->addresses[i].address) == family)
			return true;
	return false;
}

static int add_rules(int fd, const char *name, int family)
{
	int status = 0;

	for (enum rule_kind kind = RULE_HOST_PORTS; kind <= RULE_DISCARD && !status; kind++)
		status = change_rule(fd, RTM_NEWRULE, family, kind, name);
	return status == -EEXIST ? 0 : status;
}

/* No priority is below the local table's 0, so that rule must make way for ours. A deletion takes
 * the first rule that fits, which may be one that a killed warden left. */
static int move_local_rule(enum rule_kind from, enum rule_kind to)
{
	AUTO(close) int fd = netlink_open(NETLINK_ROUTE, 0);

	for (size_t i = 0; i < ARRAY_SIZE(families) && fd >= 0; i++) {
		int status = change_rule(fd, RTM_NEWRULE, families[i], to, NULL);

		/* The kernel has no IPv6, or no rules for it. */
		if (families[i] == AF_INET6 && (status == -EAFNOSUPPORT || status == -EOPNOTSUPP))
			continue;
		if (status < 0 && status != -EEXIST)
			return status;
		while ((status = change_rule(fd, RTM_DELRULE, families[i], from, NULL)) == 0)
			continue;
		if (status != -ENOENT)
			return status;
	}
	return MIN(fd, 0);
}

static int ignore_echoes(int family, bool ignore)
{
	return io_write_file(AT_FDCWD,
			     family == AF_INET ? "/proc/sys/net/ipv4/icmp_echo_ignore_all"
					       : "/proc/sys/net/ipv6/icmp/echo_ignore_all",
			     ignore ? "1" : "0");
}

static int set_port_range(unsigned first, unsigned last)
{
	char text[sizeof("65535 65535")];

	snprintf(text, sizeof(text), "%u %u", first, last);
	return io_write_file(AT_FDCWD, "/proc/sys/net/ipv4/ip_local_port_range", text);
}

static int set_option(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

static int open_socket(const struct interface_config *interface)
{
	struct sockaddr_ll address = {
		.sll_family = AF_PACKET,
		.sll_protocol = htons(ETH_P_ALL),
		.sll_ifindex = (int)interface->index,
	};
	AUTO(close) int fd = socket(AF_PACKET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0 || set_option(fd, SOL_PACKET, PACKET_VNET_HDR, 1) < 0 ||
	    set_option(fd, SOL_PACKET, PACKET_IGNORE_OUTGOING, 1) < 0 ||
	    set_option(fd, SOL_SOCKET, SO_MARK, FENCE_MARK) < 0)
		return -errno;

	/* Only the host's root may pass the host's limit on buffers. */
	if (set_option(fd, SOL_SOCKET, SO_RCVBUFFORCE, SOCKET_BUFFER_SIZE) < 0 &&
	    set_option(fd, SOL_SOCKET, SO_RCVBUF, SOCKET_BUFFER_SIZE) < 0)
		return -errno;
	if (set_option(fd, SOL_SOCKET, SO_SNDBUFFORCE, SOCKET_BUFFER_SIZE) < 0 &&
	    set_option(fd, SOL_SOCKET, SO_SNDBUF, SOCKET_BUFFER_SIZE) < 0)
		return -errno;
	if (bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return -errno;
	return fd_take(&fd);
}

int packet_claim(struct error *error)
{
	int status = claim_namespace();

	if (status == -EBUSY)
		return error_set(error, status,
				 "packet link: another sandbox holds this network namespace");
	status = status ?: move_local_rule(RULE_LOCAL, RULE_LOCAL_MOVED);
	status = status ?: set_port_range(INTERFACE_HOST_PORT_FIRST, INTERFACE_HOST_PORT_LAST);
	if (status < 0)
		error_wrap(error, status,
			   "packet link: preparing the namespace (try --link relay)");
	status = status ?: fence_open(error);
	if (status < 0 && claim_fd >= 0) {
		packet_restore();
		packet_unclaim();
	}
	return status;
}

void packet_restore(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(families); i++)
		ignore_echoes(families[i], false);
	set_port_range(EPHEMERAL_PORT_FIRST, EPHEMERAL_PORT_LAST);
	move_local_rule(RULE_LOCAL_MOVED, RULE_LOCAL);
}

void packet_unclaim(void)
{
	fence_close();
	fd_close(&claim_fd);
}

static int refuse(const struct interface_config *interface, int status, struct error *error)
{
	return error_wrap(error, status, "packet link: taking over %s (try --link relay)",
			  interface->name);
}

int packet_follow(const struct interface_config *interface, struct error *error)
{
	AUTO(close) int fd = netlink_open(NETLINK_ROUTE, 0);
	int status = MIN(fd, 0);

	for (size_t i = 0; i < ARRAY_SIZE(families) && status == 0; i++)
		if (uses_family(interface, families[i]))
			status = add_rules(fd, interface->name, families[i])
					 ?: ignore_echoes(families[i], true);
	return status < 0 ? refuse(interface, status, error) : 0;
}

int packet_take_over(const struct interface_config *interface, struct error *error)
{
	AUTO(close) int fd = open_socket(interface);

	if (fd < 0)
		return refuse(interface, fd, error);

	/* A warden that was killed may have left some of its rules. */
	packet_hand_back(interface);
	return packet_follow(interface, error) ?: fd_take(&fd);
}

/* A rule that is not there is as good as removed. */
void packet_hand_back(const struct interface_config *interface)
{
	AUTO(close) int fd = netlink_open(NETLINK_ROUTE, 0);

	for (size_t i = 0; i < ARRAY_SIZE(families) && fd >= 0; i++)
		for (enum rule_kind kind = RULE_HOST_PORTS; kind <= RULE_DISCARD; kind++)
			change_rule(fd, RTM_DELRULE, families[i], kind, interface->name);
}
