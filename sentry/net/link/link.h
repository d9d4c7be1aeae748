/* How traffic leaves and enters the sandbox.
 *
 * The socket layer serves loopback by itself. For every other destination it asks the gate, which
 * holds the egress policy and names the link that will carry the traffic. There is no other way
 * to a link, so one check covers connect, sendto, sendmsg and fast open. Until a gate is
 * installed, nothing leaves.
 *
 * A link carries flows (see flow.h) and datagrams. It may be a real way out, or a service of the
 * sentry's own, such as the resolver. Nothing on this page may suspend. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/ip.h"
#include "net/inet/flow.h"

struct task;

/* Protocols are IPPROTO_TCP, IPPROTO_UDP and, for echo in either family, IPPROTO_ICMP. */

/* For ICMP, `data` is the whole echo message, the guest's port is its identifier, and the other
 * port is 0. Its checksum is the link's business. */
struct datagram {
	int protocol;
	struct ip_endpoint source, destination;
	const void *data;
	size_t size;
	uint8_t hop_limit; /* 0: the default */
	uint8_t traffic_class;
	bool dont_fragment;
};

struct link {
	const char *name;

	/* Starts to connect flow->local to flow->remote. On success it has set flow->ops, and
	 * calls flow_established() or flow_detach(), now or later. */
	int (*connect)(struct flow *flow, struct task *task);

	/* Sends a copy, or drops it. Returns 0 or an error for the guest. */
	int (*send)(const struct datagram *datagram, struct task *task);
};

struct gate_request {
	struct task *task;
	int protocol;
	struct ip_endpoint source, destination;
	struct flow *flow; /* TCP only. The gate may set its own members here. */

	/* The destination is one of the sandbox's own addresses, and no guest socket is bound
	 * there. Name a link to serve it all the same (DNS), or return -ECONNREFUSED. */
	bool local;

	/* This is the connect() of a datagram socket, which sends nothing. */
	bool connecting;
};

/* Every member but `route` may be NULL. */
struct gate {
	/* Asked at each TCP connect, at each connect of a datagram socket and for each datagram.
	 * Returns 0 and sets *link, or the error for the guest: -EACCES for a refusal. */
	int (*route)(const struct gate_request *request, const struct link **link);

	/* The guest has written to a flow that is `inspected`. Look at `send` from `cleared` on,
	 * and raise `cleared` or drop `inspected`. An error resets the flow and fails the write.
	 * Bytes that are still held when the guest shuts its side are never sent. */
	int (*inspect)(struct flow *flow, struct task *task);

	/* A flow that `route` saw, or an inbound one, is about to be freed. `established` tells
	 * whether it was ever connected. */
	void (*flow_ended)(struct flow *flow);

	/* A datagram from outside has reached a guest's socket. */
	void (*datagram_arrived)(const struct datagram *datagram);

	/* A TCP socket has begun to listen, or a datagram socket has got its port; and the end of
	 * that. The address is the bound one: `::` may stand for both families. With SO_REUSEPORT
	 * the same endpoint is announced once for each socket. */
	void (*port_opened)(int protocol, const struct ip_endpoint *local);
	void (*port_closed)(int protocol, const struct ip_endpoint *local);

	/* The host has dropped a frame to this peer. Returns 0 if link_admitted() will follow. */
	int (*ask_admission)(int protocol, const struct ip_endpoint *peer);

	/* Connects to the host's UNIX socket that --socket has put at `path`. Returns a socket for
	 * records, or the guest's error. */
	SUSPENDS int (*open_socket)(struct task *task, const char *path);
	/* A guest has tried one in a mount, which stays shut. */
	void (*socket_refused)(struct task *task, const char *path);
};

SUSPENDS int gate_open_socket(struct task *task, const char *path);
void gate_socket_refused(struct task *task, const char *path);
int gate_ask_admission(int protocol, const struct ip_endpoint *peer);

/* The host has been asked, and lets the peer's frames out now if it ever will. */
void link_admitted(int protocol, const struct ip_endpoint *peer);

/* How many bytes wait for that. */
size_t link_count_held(void);

void gate_install(const struct gate *gate);

/* Calls `port_opened` for each port that is open. */
void ports_announce_again(void);

/* The sentry's own TCP/IP on the container's interface, where it was given a packet socket. */
extern const struct link packet_link;

/* Whether that link has a connection between the two, which may have outlived its socket. */
bool packet_link_holds(const struct ip_endpoint *local, const struct ip_endpoint *remote);

/* Offers the guest a connection that `remote` has made to `local`. Returns 0 and an established
 * flow with `ops` and `state` attached, already queued for accept(); -ECONNREFUSED if nothing
 * listens there; or -EAGAIN if the listener's backlog is full. */
int link_accept(const struct link *link, const struct ip_endpoint *local,
		const struct ip_endpoint *remote, const struct flow_ops *ops, void *state,
		struct flow **flow);

/* What link_accept() would answer now. */
int link_listening(const struct ip_endpoint *local, const struct ip_endpoint *remote);

/* Queues a copy on the guest's socket at the destination. Returns 0, even if a full socket dropped
 * it, or -ECONNREFUSED if there is no such socket. */
int link_deliver(const struct datagram *datagram);

/* Reports that `sent` did not arrive, as an ICMP error would. Its data may be cut, or left out. */
void link_bounce(const struct datagram *sent, int error);
