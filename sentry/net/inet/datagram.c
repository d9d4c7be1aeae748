#include "net/inet/datagram.h"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>

#include "kernel/snapshot.h"
#include "net/link/packet.h"
#include "net/socket/option.h"
#include "net/socket/parcel.h"

#define ICMP_FILTER 1 /* from linux/icmp.h, which clashes with the C library's headers */

static const struct socket_ops datagram_ops;

/* The datagram on its way out. Nothing suspends between filling this and sending it. */
static uint8_t scratch[IP_PACKET_MAX];

static int link_protocol(int protocol)
{
	return protocol == IPPROTO_UDP ? IPPROTO_UDP : IPPROTO_ICMP;
}

struct inet_socket *datagram_socket_new(int family, int type, int protocol)
{
	struct datagram_socket *self =
		socket_new(sizeof(*self), &datagram_ops, family, type, protocol);

	if (!self)
		return NULL;
	inet_init(&self->inet, link_protocol(protocol));
	list_init(&self->errors);
	return &self->inet;
}

static int need_port(struct inet_socket *self)
{
	return self->has_port || port_take(self, 0) == 0 ? 0 : -EAGAIN;
}

static int check_destination(const struct inet_socket *self, struct ip_endpoint *destination)
{
	if (self->protocol == IPPROTO_ICMP)
		destination->port = 0;
	if (interface_is_broadcast(&destination->address) && !self->socket.options.broadcast)
		return -EACCES;
	return 0;
}

static int datagram_connect(struct socket *socket, struct task *task,
			    const struct socket_address *address, bool nonblock UNUSED)
{
	struct inet_socket *self = inet_of(socket);
	struct gate_request request = { .task = task,
					.protocol = self->protocol,
					.connecting = true };
	const struct link *link;

	if (address->size < sizeof(address->family))
		return -EINVAL;
	if (address->family == AF_UNSPEC) {
		inet_disconnect(self);
		return 0;
	}

	int status = inet_aim(self, address, &request.destination, &request.source.address);
	if (status == 0)
		status = check_destination(self, &request.destination) ?: need_port(self);
	request.source.port = self->local.port;
	if (status == 0 && !inet_stays_inside(self, &request.destination.address))
		status = gate_route(&request, &link);
	if (status < 0)
		return status;
	self->local.address = request.source.address;
	self->remote = request.destination;
	self->connected = true;
	return 0;
}

static void apply_options(const struct inet_socket *self, const struct message *message,
			  struct datagram *datagram)
{
	const struct inet_options *options = &self->options;
	bool v4 = ip_is_v4(&datagram->destination.address);
	int discover = v4 ? options->mtu_discover : options->mtu_discover_v6;

	if (!ip_is_unspecified(&message->source) && ip_is_v4(&message->source) == v4)
		datagram->source.address = message->source;
	datagram->hop_limit = v4 ? options->ttl : options->hop_limit;
	if (ip_is_multicast(&datagram->destination.address))
		datagram->hop_limit = v4 ? options->multicast_ttl : options->multicast_hops;
	if (message->hop_limit)
		datagram->hop_limit = message->hop_limit;
	datagram->traffic_class =
		message->traffic_class ?: (v4 ? options->tos : options->traffic_class);
	datagram->dont_fragment = discover == IP_PMTUDISC_DO || discover == IP_PMTUDISC_PROBE ||
				  (!v4 && options->dont_fragment);
}

static int address_datagram(struct inet_socket *self, const struct message *message,
			    struct datagram *datagram)
{
	int status = 0;

	*datagram = (struct datagram){ self->protocol, self->local, .destination = self->remote };
	if (message->address.size > 0)
		status = inet_aim(self, &message->address, &datagram->destination,
				  &datagram->source.address);
	else if (!self->connected)
		return -EDESTADDRREQ;
	else /* the interface may be another since a restore */
		status = inet_source_for(self, &self->remote, &datagram->source.address);
	if (status < 0)
		return status;
	if (self->protocol == IPPROTO_UDP && datagram->destination.port == 0)
		return -EINVAL;
	status = check_destination(self, &datagram->destination) ?: need_port(self);
	datagram->source.port = self->local.port;
	apply_options(self, message, datagram);
	return status;
}

/* Only echo requests leave, and under the socket's own identifier. */
static int stamp_echo(struct inet_socket *self, struct datagram *datagram)
{
	bool v4 = ip_is_v4(&datagram->destination.address);
	struct icmphdr header;

	memcpy(&header, scratch, sizeof(header));
	if (datagram->size < sizeof(header) || header.code != 0 ||
	    header.type != (v4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST))
		return -EINVAL;
	if (self->socket.type == SOCK_RAW)
		datagram_of(&self->socket)->raw_id = header.un.echo.id;
	header.un.echo.id = htons(self->local.port);
	memcpy(scratch, &header, sizeof(header));
	return 0;
}

static void answer_echo(struct inet_socket *self, const struct datagram *request)
{
	struct datagram reply = *request;

	scratch[offsetof(struct icmphdr, type)] =
		ip_is_v4(&request->source.address) ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY;
	reply.source = request->destination;
	reply.destination = request->source;
	reply.hop_limit = DEFAULT_HOP_LIMIT;
	datagram_queue(self, &reply);
}

static int send_outward(struct task *task, const struct datagram *datagram)
{
	struct gate_request request = { task, datagram->protocol, datagram->source,
					.destination = datagram->destination };
	const struct link *link;
	int status = gate_route(&request, &link);

	if (status == 0)
		return link->send(datagram, task);
	if (status != -ECONNREFUSED || !request.local)
		return status;
	link_bounce(datagram, status);
	return 0;
}

static int send_to_group(struct inet_socket *self, struct task *task,
			 const struct datagram *datagram)
{
	const struct ip_address *group = &datagram->destination.address;
	int status = inet_stays_inside(self, group) ? 0 : send_outward(task, datagram);
	bool loops =
		ip_is_v4(group) ? self->options.multicast_loop : self->options.multicast_loop_v6;

	if (status == 0 && (loops || !ip_is_multicast(group)))
		port_visit_audience(datagram, datagram_queue);
	return status;
}

static int dispatch(struct inet_socket *self, struct task *task, struct datagram *datagram)
{
	bool local = interface_owning(&datagram->destination.address);

	datagram->data = scratch;
	if (self->protocol == IPPROTO_ICMP) {
		if (stamp_echo(self, datagram) < 0)
			return -EINVAL;
		if (!local)
			return send_outward(task, datagram);
		answer_echo(self, datagram);
		return 0;
	}
	if (address_is_group(&datagram->destination.address))
		return send_to_group(self, task, datagram);

	struct inet_socket *receiver =
		local ? port_find(IPPROTO_UDP, &datagram->destination, &datagram->source) : NULL;
	if (!receiver)
		return send_outward(task, datagram);
	datagram_queue(receiver, datagram);
	return 0;
}

static size_t size_max(const struct datagram *datagram)
{
	const struct ip_address *peer = &datagram->destination.address;

	/* IPv6 does not count its own header in a packet's length. */
	return IP_PACKET_MAX - (ip_is_v4(peer) ? ip_header_size(peer) : 0) -
	       (datagram->protocol == IPPROTO_UDP ? sizeof(struct udphdr) : 0);
}

static int send_held(struct datagram_socket *self, struct task *task)
{
	self->holding = false;
	self->held.size = ring_peek(&self->held_data, 0, scratch, sizeof(scratch));
	ring_fini(&self->held_data);
	return dispatch(&self->inet, task, &self->held);
}

static long send_part(struct datagram_socket *self, struct message *message, bool more)
{
	size_t size = message->data->left;
	long status = 0;

	if (self->held_data.length + size > size_max(&self->held))
		status = -EMSGSIZE;
	else if (size > 0 && ring_fill(&self->held_data, message->data, size) != (long)size)
		status = -EFAULT;
	self->holding = status == 0;
	if (status < 0)
		ring_fini(&self->held_data);
	else if (!more)
		status = send_held(self, message->task);
	return status < 0 ? status : (long)size;
}

static long datagram_send(struct socket *socket, struct message *message)
{
	struct datagram_socket *self = datagram_of(socket);
	bool more =
		self->inet.protocol == IPPROTO_UDP && (self->cork || (message->flags & MSG_MORE));
	size_t size = message->data->left;

	if (size > IP_PACKET_MAX)
		return -EMSGSIZE;
	if (message->flags & MSG_OOB)
		return -EOPNOTSUPP;

	int status = self->holding ? 0 : address_datagram(&self->inet, message, &self->held);
	if (status < 0)
		return status;
	if (socket->error || (socket->shut & SOCKET_SHUT_SEND))
		return socket_take_error(socket) ?: -EPIPE;
	if (more || self->holding)
		return send_part(self, message, more);
	if (size > size_max(&self->held))
		return -EMSGSIZE;
	if (size > 0 && uio_copy_in(message->data, scratch, size) != (long)size)
		return -EFAULT;
	self->held.size = size;
	status = dispatch(&self->inet, message->task, &self->held);
	return status < 0 ? status : (long)size;
}

static int datagram_shutdown(struct socket *socket, enum socket_shut how)
{
	/* Linux shuts the socket even as it complains, and programs use that to wake a reader. */
	socket->shut |= how;
	socket_wake(socket, WAIT_ANY);
	return inet_of(socket)->connected ? 0 : -ENOTCONN;
}

static void datagram_summarize(struct socket *socket, struct socket_summary *summary)
{
	const struct parcel *first = parcel_first(socket);

	summary->state = inet_of(socket)->connected ? TCP_ESTABLISHED : TCP_CLOSE;
	summary->unread = first ? first->size : 0;
	summary->unsent = datagram_of(socket)->held_data.length;
}

/* A raw socket hears only the replies to its own requests, and its checksums are always made. So
 * it has already what ping asks for with these. */
static bool is_raw_option(const struct socket *socket, int level, int name)
{
	return socket->type == SOCK_RAW &&
	       ((level == SOL_RAW && (name == ICMP_FILTER || name == IPV6_CHECKSUM)) ||
		(level == SOL_ICMPV6 && name == ICMP6_FILTER));
}

static int datagram_set_option(struct socket *socket, struct task *task, int level, int name,
			       struct reader value)
{
	struct datagram_socket *self = datagram_of(socket);

	if (is_raw_option(socket, level, name))
		return 0;
	if (level != SOL_UDP || socket->protocol != IPPROTO_UDP)
		return inet_set_option(socket, task, level, name, value);
	if (name != UDP_CORK)
		return -ENOPROTOOPT;
	if (option_read_int(value, &self->cork) < 0)
		return -EINVAL;
	return self->holding && !self->cork ? send_held(self, task) : 0;
}

static int datagram_get_option(struct socket *socket, struct task *task, int level, int name,
			       struct buffer *value)
{
	if (level != SOL_UDP || socket->protocol != IPPROTO_UDP)
		return inet_get_option(socket, task, level, name, value);
	return name == UDP_CORK ? option_answer_int(value, datagram_of(socket)->cork != 0)
				: -ENOPROTOOPT;
}

/* The error queue is not saved: it tells of a network that the copy is no longer on. */
static void datagram_visit(struct socket *socket, struct snapshot *snapshot)
{
	struct datagram_socket *self = datagram_of(socket);

	self->inet.protocol = self->held.protocol = link_protocol(socket->protocol);
	inet_visit(&self->inet, snapshot);
	SNAPSHOT_FIELD(snapshot, "datagram.cork", self->cork);
	SNAPSHOT_FIELD(snapshot, "datagram.raw_id", self->raw_id);
	snapshot_bool(snapshot, &self->holding);
	if (!self->holding)
		return;
	SNAPSHOT_FIELD(snapshot, "datagram.source", self->held.source);
	SNAPSHOT_FIELD(snapshot, "datagram.destination", self->held.destination);
	snapshot_check(snapshot,
		       ip_is_v4(&self->held.source.address) ==
			       ip_is_v4(&self->held.destination.address),
		       "held datagram");
	ring_snapshot(snapshot, &self->held_data, size_max(&self->held));
}

static void datagram_close(struct socket *socket)
{
	struct datagram_socket *self = datagram_of(socket);

	port_release(&self->inet);
	ring_fini(&self->held_data);
	list_for_each_safe(struct parcel, parcel, &self->errors, member)
		parcel_free(parcel);
}

static const struct socket_ops datagram_ops = {
	.bind = inet_bind,
	.connect = datagram_connect,
	.name = inet_name,
	.shutdown = datagram_shutdown,
	.send = datagram_send,
	.receive = datagram_receive,
	.poll = datagram_poll,
	.summarize = datagram_summarize,
	.set_option = datagram_set_option,
	.get_option = datagram_get_option,
	.visit = datagram_visit,
	.close = datagram_close,
};
