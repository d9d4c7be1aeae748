/* What TCP, UDP and ping sockets share: addresses, ports and the options of the IP levels.
 *
 *	inet.c		making a socket, and its addresses
 *	inet_option.c	the options at SOL_IP and SOL_IPV6
 *	port.c		the port table
 *	gate.c		the way to the egress policy
 *
 * A socket of either family keeps its addresses in the one form of base/ip.h, so an IPv6 socket
 * that talks to a mapped address needs no special case. */
#pragma once

#include "net/inet/multicast.h"
#include "net/link/link.h"
#include "net/socket/socket.h"

struct inet_options {
	int v6_only, free_bind, bind_no_port;
	int ttl, hop_limit, tos, traffic_class;
	int mtu_discover, mtu_discover_v6, dont_fragment;
	int multicast_ttl, multicast_loop, multicast_hops, multicast_loop_v6;
	int multicast_if, multicast_if_v6; /* interface indexes, or 0 */
	int want_errors, want_packet_info, want_ttl, want_tos, want_options;
	int want_errors_v6, want_packet_info_v6, want_hop_limit, want_traffic_class;
};

struct inet_socket {
	struct socket socket;
	struct inet_options options;
	struct memberships memberships;
	int protocol; /* as links name it */
	uid_t owner;
	struct ip_endpoint local, remote;
	bool connected;

	/* What bind() fixed. The rest of `local` is undone with the connection. */
	struct ip_endpoint chosen;

	struct hash_link port_link;
	bool has_port; /* it is in the port table */
	bool announced; /* the gate has been told of `announced_as` */
	struct ip_endpoint announced_as;
};

static inline struct inet_socket *inet_of(struct socket *socket)
{
	return container_of(socket, struct inet_socket, socket);
}

int inet_create(struct task *task, int family, int type, int protocol, struct socket **socket);
struct inet_socket *stream_socket_new(int family);
struct inet_socket *datagram_socket_new(int family, int type, int protocol);

/* Sets up what socket_new() has not. */
void inet_init(struct inet_socket *self, int protocol);

int inet_bind(struct socket *socket, struct task *task, const struct socket_address *address);
int inet_name(struct socket *socket, bool peer, struct socket_address *address);
void inet_spell(const struct inet_socket *self, const struct ip_endpoint *endpoint,
		struct socket_address *address);

/* Reads the address of a connect or a send, and picks the local address that goes with it. */
int inet_aim(const struct inet_socket *self, const struct socket_address *address,
	     struct ip_endpoint *destination, struct ip_address *source);
int inet_source_for(const struct inet_socket *self, const struct ip_endpoint *peer,
		    struct ip_address *source);

/* Whether what the socket sends to this address is for the sandbox alone. */
bool inet_stays_inside(const struct inet_socket *self, const struct ip_address *destination);

/* Forgets the peer, and whatever of the local endpoint bind() did not fix. */
void inet_disconnect(struct inet_socket *self);

void inet_options_init(struct inet_options *options);
void inet_options_snapshot(struct snapshot *snapshot, struct inet_options *options);
int inet_set_option(struct socket *socket, struct task *task, int level, int name,
		    struct reader value);
int inet_get_option(struct socket *socket, struct task *task, int level, int name,
		    struct buffer *value);

void inet_visit(struct inet_socket *self, struct snapshot *snapshot);

/* Takes `port` at the socket's local address, or for 0 one that is free towards its `remote`.
 * 0 or -EADDRINUSE. */
int port_take(struct inet_socket *self, uint16_t port);
void port_release(struct inet_socket *self);

/* Enters the port that the socket names, whoever else has it. */
void port_enter(struct inet_socket *self);

/* Whether another socket stands in the way of this one listening. */
bool port_is_contested(const struct inet_socket *self);

/* Tells the gate that the port is open to the outside, or no longer is. */
void port_announce(struct inet_socket *self, bool open);

/* The listener or datagram socket that should get traffic from `remote` to `local`, or NULL. */
struct inet_socket *port_find(int protocol, const struct ip_endpoint *local,
			      const struct ip_endpoint *remote);

/* Visits each UDP socket that should get a datagram to a multicast or broadcast address, and
 * returns how many there were. */
size_t port_visit_audience(const struct datagram *datagram,
			   void (*visit)(struct inet_socket *, const struct datagram *));

/* Asks the gate, if there is one. Sets request->local. */
int gate_route(struct gate_request *request, const struct link **link);

/* The installed gate, with members that may be NULL. */
extern const struct gate *installed_gate;
