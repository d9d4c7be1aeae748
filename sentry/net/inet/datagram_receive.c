/* UDP and ping sockets: arriving datagrams and errors, and reading them. */
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <time.h>

#include <linux/errqueue.h>

#include "base/checksum.h"
#include "net/inet/datagram.h"
#include "net/link/packet.h"
#include "net/socket/control.h"
#include "net/socket/parcel.h"

#define ERRORS_MAX 64

/* The most of a UDP payload that an ICMP error quotes. */
#define QUOTED_MAX 520

/* Gives an echo reply the identifier and the checksum that its reader expects. */
static void finish_echo(struct inet_socket *receiver, const struct datagram *datagram,
			uint8_t *bytes)
{
	const struct ip_address *from = &datagram->source.address;
	uint64_t sum = ip_is_v4(from) ? 0
				      : checksum_pseudo(from, &datagram->destination.address,
							IPPROTO_ICMPV6, datagram->size);
	struct icmphdr header;

	memcpy(&header, bytes, sizeof(header));
	if (receiver->socket.type == SOCK_RAW)
		header.un.echo.id = datagram_of(&receiver->socket)->raw_id;
	header.checksum = 0;
	sum = checksum_add(sum, &header, sizeof(header));
	header.checksum = checksum_finish(
		checksum_add(sum, bytes + sizeof(header), datagram->size - sizeof(header)));
	memcpy(bytes, &header, sizeof(header));
}

void datagram_queue(struct inet_socket *receiver, const struct datagram *datagram)
{
	struct socket *socket = &receiver->socket;
	size_t prefix =
		socket->type == SOCK_RAW && socket->family == AF_INET ? sizeof(struct iphdr) : 0;

	if (socket->received_cost > socket_receive_buffer(socket) ||
	    (datagram->protocol == IPPROTO_ICMP && datagram->size < sizeof(struct icmphdr)))
		return;

	struct parcel *parcel = parcel_new(prefix + datagram->size);
	if (!parcel)
		return;
	if (prefix > 0) {
		struct outgoing header = outgoing_from(datagram);

		ipv4_build(parcel->bytes, &header, &(struct slice){ .size = datagram->size });
	}
	if (datagram->size > 0)
		memcpy(parcel->bytes + prefix, datagram->data, datagram->size);
	if (datagram->protocol == IPPROTO_ICMP)
		finish_echo(receiver, datagram, parcel->bytes + prefix);
	inet_spell(receiver, &datagram->source, &parcel->source);
	parcel->destination = datagram->destination.address;
	parcel->hop_limit = datagram->hop_limit ?: DEFAULT_HOP_LIMIT;
	parcel->traffic_class = datagram->traffic_class;
	parcel_deliver(socket, parcel);
}

int link_deliver(const struct datagram *datagram)
{
	if (datagram->protocol == IPPROTO_UDP && address_is_group(&datagram->destination.address))
		return port_visit_audience(datagram, datagram_queue) > 0 ? 0 : -ECONNREFUSED;

	struct inet_socket *receiver =
		port_find(datagram->protocol, &datagram->destination, &datagram->source);
	if (!receiver)
		return -ECONNREFUSED;
	datagram_queue(receiver, datagram);
	if (installed_gate->datagram_arrived)
		installed_gate->datagram_arrived(datagram);
	return 0;
}

static void queue_error(struct datagram_socket *self, const struct datagram *sent, int error)
{
	size_t size = MIN(sent->size, QUOTED_MAX);
	struct parcel *parcel = self->error_count < ERRORS_MAX ? parcel_new(size) : NULL;

	if (!parcel)
		return;
	if (size > 0)
		memcpy(parcel->bytes, sent->data, size);
	inet_spell(&self->inet, &sent->destination, &parcel->source);
	parcel->destination = sent->destination.address;
	parcel->error = error;
	list_append(&self->errors, &parcel->member);
	self->error_count++;
}

void link_bounce(const struct datagram *sent, int error)
{
	struct inet_socket *sender = port_find(sent->protocol, &sent->source, &sent->destination);

	if (!sender)
		return;
	if (ip_is_v4(&sent->destination.address) ? sender->options.want_errors
						 : sender->options.want_errors_v6)
		queue_error(datagram_of(&sender->socket), sent, error);
	else if (!sender->connected || error == -EHOSTUNREACH || error == -ENETUNREACH)
		return;
	sender->socket.error = error;
	socket_wake(&sender->socket, POLLERR);
}

/* Spells an error as the ICMP message that would have carried it. */
static struct sock_extended_err describe_error(const struct parcel *parcel)
{
	bool v4 = ip_is_v4(&parcel->destination);
	struct sock_extended_err report = {
		.ee_errno = -parcel->error,
		.ee_origin = v4 ? SO_EE_ORIGIN_ICMP : SO_EE_ORIGIN_ICMP6,
		.ee_type = v4 ? ICMP_DEST_UNREACH : ICMP6_DST_UNREACH,
		.ee_code = v4 ? ICMP_HOST_UNREACH : ICMP6_DST_UNREACH_ADDR,
	};

	if (parcel->error == -ECONNREFUSED) {
		report.ee_code = v4 ? ICMP_PORT_UNREACH : ICMP6_DST_UNREACH_NOPORT;
	} else if (parcel->error == -EMSGSIZE) {
		report.ee_type = v4 ? ICMP_DEST_UNREACH : ICMP6_PACKET_TOO_BIG;
		report.ee_code = v4 ? ICMP_FRAG_NEEDED : 0;
		report.ee_info = (uint32_t)path_mtu(&parcel->destination);
	}
	return report;
}

static long receive_error(struct datagram_socket *self, struct message *message)
{
	struct parcel *parcel = list_first(&self->errors, struct parcel, member);
	struct socket *socket = &self->inet.socket;
	bool v4 = socket->family == AF_INET;

	if (!parcel)
		return -EAGAIN;

	struct {
		struct sock_extended_err error;
		union ip_sockaddr offender;
	} report = { .error = describe_error(parcel) };
	socklen_t size = ip_endpoint_to_sockaddr(&(struct ip_endpoint){ parcel->destination, 0 },
						 socket->family, &report.offender);

	message->flags &= ~MSG_TRUNC;

	long quoted = parcel_read(socket, parcel, message);
	control_put(message, v4 ? SOL_IP : SOL_IPV6, v4 ? IP_RECVERR : IPV6_RECVERR, &report,
		    sizeof(report.error) + size);
	message->result_flags |= MSG_ERRQUEUE;
	list_remove(&parcel->member);
	parcel_free(parcel);
	self->error_count--;
	parcel = list_first(&self->errors, struct parcel, member);
	socket->error = parcel ? parcel->error : 0;
	return quoted;
}

static void put_details(const struct inet_options *options, const struct parcel *parcel,
			struct message *message)
{
	const struct interface *interface = interface_owning(&parcel->destination);
	struct in6_pktinfo v6 = { .ipi6_ifindex = interface ? interface->config.index : 0 };
	struct in_pktinfo v4 = { .ipi_ifindex = (int)v6.ipi6_ifindex };

	memcpy(&v6.ipi6_addr, &parcel->destination, sizeof(v6.ipi6_addr));
	if (options->want_packet_info_v6)
		control_put(message, SOL_IPV6, IPV6_PKTINFO, &v6, sizeof(v6));
	if (!ip_is_v4(&parcel->destination)) {
		if (options->want_hop_limit)
			control_put_int(message, SOL_IPV6, IPV6_HOPLIMIT, parcel->hop_limit);
		if (options->want_traffic_class)
			control_put_int(message, SOL_IPV6, IPV6_TCLASS, parcel->traffic_class);
		return;
	}

	memcpy(&v4.ipi_addr, ip_wire_bytes(&parcel->destination), sizeof(v4.ipi_addr));
	v4.ipi_spec_dst = v4.ipi_addr;
	if (options->want_packet_info)
		control_put(message, SOL_IP, IP_PKTINFO, &v4, sizeof(v4));
	if (options->want_ttl)
		control_put_int(message, SOL_IP, IP_TTL, parcel->hop_limit);
	if (options->want_tos)
		control_put(message, SOL_IP, IP_TOS, &parcel->traffic_class, 1);
}

long datagram_receive(struct socket *socket, struct message *message)
{
	struct parcel *parcel = parcel_first(socket);

	if (message->flags & MSG_ERRQUEUE)
		return receive_error(datagram_of(socket), message);
	if (socket->error)
		return socket_take_error(socket);
	if (!parcel)
		return (socket->shut & SOCKET_SHUT_RECEIVE) && !(message->flags & MSG_DONTWAIT)
			       ? 0
			       : -EAGAIN;

	long size = parcel_read(socket, parcel, message);
	if (size >= 0)
		put_details(&inet_of(socket)->options, parcel, message);
	if (!(message->flags & MSG_PEEK))
		parcel_discard(socket, parcel);
	return size;
}

unsigned datagram_poll(struct socket *socket)
{
	return socket_poll_state(socket) | SOCKET_WRITABLE |
	       (socket->parcel_count > 0 ? SOCKET_READABLE : 0) |
	       (datagram_of(socket)->error_count > 0 ? POLLERR : 0);
}
