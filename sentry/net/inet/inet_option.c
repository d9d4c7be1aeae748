/* The options at SOL_IP and SOL_IPV6. */
#include "net/inet/inet.h"
#include "net/link/packet.h"
#include "net/socket/option.h"
#include "net/tunable.h"

#define ROW(level, name, member) level, name, .offset = offsetof(struct inet_options, member)
#define BYTE_OR(value) .least = -1, .most = UINT8_MAX, .usual = (value)

static const struct option_row rows[] = {
	{ ROW(SOL_IP, IP_BIND_ADDRESS_NO_PORT, bind_no_port) },
	{ ROW(SOL_IP, IP_FREEBIND, free_bind) },
	{ ROW(SOL_IP, IP_MTU_DISCOVER, mtu_discover), .most = IP_PMTUDISC_OMIT },
	{ ROW(SOL_IP, IP_MULTICAST_LOOP, multicast_loop) },
	{ ROW(SOL_IP, IP_MULTICAST_TTL, multicast_ttl), BYTE_OR(1) },
	{ ROW(SOL_IP, IP_PKTINFO, want_packet_info) },
	{ ROW(SOL_IP, IP_RECVERR, want_errors) },
	{ ROW(SOL_IP, IP_RECVTOS, want_tos) },
	{ ROW(SOL_IP, IP_RECVTTL, want_ttl) },
	{ ROW(SOL_IP, IP_RETOPTS, want_options) },
	{ ROW(SOL_IP, IP_TOS, tos), BYTE_OR(UINT8_MAX) },
	{ ROW(SOL_IP, IP_TTL, ttl), BYTE_OR(DEFAULT_HOP_LIMIT) },
	{ ROW(SOL_IPV6, IPV6_DONTFRAG, dont_fragment) },
	{ ROW(SOL_IPV6, IPV6_FREEBIND, free_bind) },
	{ ROW(SOL_IPV6, IPV6_MTU_DISCOVER, mtu_discover_v6), .most = IPV6_PMTUDISC_OMIT },
	{ ROW(SOL_IPV6, IPV6_MULTICAST_HOPS, multicast_hops), BYTE_OR(1) },
	{ ROW(SOL_IPV6, IPV6_MULTICAST_IF, multicast_if_v6), .most = 1 + INTERFACES_MAX },
	{ ROW(SOL_IPV6, IPV6_MULTICAST_LOOP, multicast_loop_v6), .most = 1 },
	{ ROW(SOL_IPV6, IPV6_RECVERR, want_errors_v6) },
	{ ROW(SOL_IPV6, IPV6_RECVHOPLIMIT, want_hop_limit) },
	{ ROW(SOL_IPV6, IPV6_RECVPKTINFO, want_packet_info_v6) },
	{ ROW(SOL_IPV6, IPV6_RECVTCLASS, want_traffic_class) },
	{ ROW(SOL_IPV6, IPV6_TCLASS, traffic_class), BYTE_OR(0) },
	{ ROW(SOL_IPV6, IPV6_UNICAST_HOPS, hop_limit), BYTE_OR(DEFAULT_HOP_LIMIT) },
	{ ROW(SOL_IPV6, IPV6_V6ONLY, v6_only) },
};
static const struct option_table table = { rows, ARRAY_SIZE(rows) };

void inet_options_init(struct inet_options *options)
{
	*options = (struct inet_options){
		.v6_only = (int)tunables.v6_only,
		.ttl = DEFAULT_HOP_LIMIT,
		.hop_limit = DEFAULT_HOP_LIMIT,
		.mtu_discover = IP_PMTUDISC_WANT,
		.mtu_discover_v6 = IPV6_PMTUDISC_WANT,
		.multicast_ttl = 1,
		.multicast_hops = 1,
		.multicast_loop = 1,
		.multicast_loop_v6 = 1,
	};
}

void inet_options_snapshot(struct snapshot *snapshot, struct inet_options *options)
{
	option_table_snapshot(snapshot, table, options);
}

static bool has_level(const struct socket *socket, int level)
{
	return level == SOL_IP || (level == SOL_IPV6 && socket->family == AF_INET6);
}

/* Takes an address, or a struct ip_mreqn with an address or an index. */
static int set_multicast_interface(struct inet_socket *self, struct reader value)
{
	struct ip_mreqn request = { 0 };

	if (value.left >= sizeof(struct ip_mreq))
		reader_copy(&value, &request, MIN(value.left, sizeof(request)));
	else if (!reader_copy(&value, &request.imr_address, sizeof(request.imr_address)))
		return -EINVAL;

	struct ip_address address = ip_from_wire(AF_INET, &request.imr_address);
	const struct interface *interface = request.imr_ifindex
						    ? interface_by_index(request.imr_ifindex)
						    : interface_owning(&address);

	if (!interface && (request.imr_ifindex || !ip_is_unspecified(&address)))
		return -EADDRNOTAVAIL;
	self->options.multicast_if = interface ? (int)interface->config.index : 0;
	return 0;
}

static int get_multicast_interface(const struct inet_socket *self, struct buffer *value)
{
	const struct interface *interface = interface_by_index(self->options.multicast_if);
	const struct interface_address *own =
		interface ? interface_address(interface, AF_INET) : NULL;

	return option_answer(value, ip_wire_bytes(own ? &own->address : &ipv4_any),
			     IPV4_ADDRESS_SIZE);
}

/* Turns an IPv6 socket with an IPv4 peer into an IPv4 one. Its addresses need no change. */
static int become_v4(struct inet_socket *self, struct reader value)
{
	int family;

	if (option_read_int(value, &family) < 0 || family != AF_INET)
		return -EINVAL;
	if (!self->connected)
		return -ENOTCONN;
	if (!ip_is_v4(&self->remote.address))
		return -EADDRNOTAVAIL;
	self->socket.family = AF_INET;
	if (!ip_is_v4(&self->chosen.address))
		self->chosen.address = ipv4_any;
	return 0;
}

int inet_set_option(struct socket *socket, struct task *task UNUSED, int level, int name,
		    struct reader value)
{
	struct inet_socket *self = inet_of(socket);

	if (!has_level(socket, level))
		return -ENOPROTOOPT;
	if (level == SOL_IPV6 && name == IPV6_V6ONLY && self->local.port)
		return -EINVAL;

	/* We send no IP options, so the only list that can be set is the empty one. */
	if (level == SOL_IP && name == IP_OPTIONS)
		return value.left == 0 ? 0 : -EINVAL;
	if (level == SOL_IPV6 && name == IPV6_ADDRFORM)
		return become_v4(self, value);
	if (level == SOL_IP && name == IP_MULTICAST_IF)
		return set_multicast_interface(self, value);

	int status = memberships_set_option(&self->memberships, level, name, value);
	return status == -ENOPROTOOPT ? option_table_set(table, &self->options, level, name, value)
				      : status;
}

int inet_get_option(struct socket *socket, struct task *task UNUSED, int level, int name,
		    struct buffer *value)
{
	const struct inet_socket *self = inet_of(socket);

	if (!has_level(socket, level))
		return level == SOL_SOCKET || socket->family == AF_INET6 ? -ENOPROTOOPT
									 : -EOPNOTSUPP;
	if (level == SOL_IP && name == IP_OPTIONS)
		return 0;
	if (level == SOL_IP && name == IP_MULTICAST_IF)
		return get_multicast_interface(self, value);
	if (name == (level == SOL_IP ? IP_MTU : IPV6_MTU))
		return self->connected
			       ? option_answer_int(value, (int)path_mtu(&self->remote.address))
			       : -ENOTCONN;
	return option_table_get(table, &self->options, level, name, value);
}
