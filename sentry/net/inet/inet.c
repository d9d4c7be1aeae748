#include "net/inet/inet.h"

#include <linux/rtnetlink.h>

#include "kernel/snapshot.h"
#include "net/link/interface.h"
#include "net/tunable.h"
#include "policy/network.h"

/* RFC 2133's sockaddr_in6 had no scope, and is still accepted. */
#define SOCKADDR_IN6_MIN offsetof(struct sockaddr_in6, sin6_scope_id)
#define PROTOCOL_LIMIT 263

static const struct ip_address *wildcard(const struct inet_socket *self)
{
	return self->socket.family == AF_INET ? &ipv4_any : &ipv6_any;
}

void inet_init(struct inet_socket *self, int protocol)
{
	self->protocol = protocol;
	self->local.address = self->remote.address = self->chosen.address = *wildcard(self);
	inet_options_init(&self->options);
}

static bool may_ping(const struct cred *cred)
{
	const unsigned *range = tunables.ping_groups;

	for (uint32_t i = 0; i < cred->groups->count; i++)
		if (cred->groups->ids[i] >= range[0] && cred->groups->ids[i] <= range[1])
			return true;
	return cred->egid >= range[0] && cred->egid <= range[1];
}

static int check_kind(struct task *task, int family, int type, int protocol)
{
	int icmp = family == AF_INET ? IPPROTO_ICMP : IPPROTO_ICMPV6;

	if (protocol < 0 || protocol >= PROTOCOL_LIMIT)
		return -EINVAL;
	switch (type) {
	case SOCK_STREAM:
		return protocol == 0 || protocol == IPPROTO_TCP ? 0 : -EPROTONOSUPPORT;
	case SOCK_DGRAM:
		if (protocol == icmp)
			return may_ping(task->cred) ? 0 : -EACCES;
		return protocol == 0 || protocol == IPPROTO_UDP ? 0 : -EPROTONOSUPPORT;
	case SOCK_RAW:
		if (protocol != 0 && !cred_capable(task->cred, CAP_NET_RAW))
			return -EPERM;
		return protocol == icmp ? 0 : -EPROTONOSUPPORT;
	default:
		return -ESOCKTNOSUPPORT;
	}
}

int inet_create(struct task *task, int family, int type, int protocol, struct socket **socket)
{
	int status = check_kind(task, family, type, protocol);

	if (status < 0)
		return status;

	struct inet_socket *self =
		type == SOCK_STREAM ? stream_socket_new(family)
				    : datagram_socket_new(family, type, protocol ?: IPPROTO_UDP);
	if (!self)
		return -ENOBUFS;
	self->owner = task->cred->euid;
	*socket = &self->socket;
	return 0;
}

static int parse_endpoint(int family, const struct socket_address *address,
			  struct ip_endpoint *endpoint)
{
	if (address->size < (family == AF_INET ? sizeof(struct sockaddr_in) : SOCKADDR_IN6_MIN))
		return -EINVAL;
	if (address->family != family)
		return -EAFNOSUPPORT;
	*endpoint = ip_endpoint_from_sockaddr(&address->ip);
	return 0;
}

static bool may_bind_to(const struct inet_socket *self, const struct ip_address *address)
{
	return ip_is_unspecified(address) || interface_owning(address) || self->options.free_bind ||
	       address_is_group(address);
}

int inet_bind(struct socket *socket, struct task *task, const struct socket_address *given)
{
	struct inet_socket *self = inet_of(socket);
	struct socket_address address = *given;
	struct ip_endpoint local;

	/* Old programs leave the family out when they bind to every address. */
	if (socket->family == AF_INET && address.family == AF_UNSPEC &&
	    address.ip.v4.sin_addr.s_addr == INADDR_ANY)
		address.family = AF_INET;

	int status = parse_endpoint(socket->family, &address, &local);
	if (status < 0)
		return status;
	if (!may_bind_to(self, &local.address))
		return -EADDRNOTAVAIL;
	if (local.port && local.port < tunables.unprivileged_port &&
	    self->protocol != IPPROTO_ICMP && !cred_capable(task->cred, CAP_NET_BIND_SERVICE))
		return -EACCES;
	if (self->local.port ||
	    (socket->family == AF_INET6 && self->options.v6_only && ip_is_v4(&local.address)))
		return -EINVAL;

	self->local.address = local.address;
	if (local.port || !(self->options.bind_no_port || socket->type == SOCK_RAW))
		status = port_take(self, local.port);
	if (status == 0)
		self->chosen = local;
	self->local.address = self->chosen.address;
	return status;
}

static uint32_t link_index_of(const struct ip_address *address)
{
	struct route route = { .interface = interface_owning(address) };

	return route.interface || route_find(address, &route) == 0 ? route.interface->config.index
								   : 0;
}

void inet_spell(const struct inet_socket *self, const struct ip_endpoint *endpoint,
		struct socket_address *address)
{
	address->size = ip_endpoint_to_sockaddr(endpoint, self->socket.family, &address->ip);
	if (address_scope(&endpoint->address) == RT_SCOPE_LINK)
		address->ip.v6.sin6_scope_id = link_index_of(&endpoint->address);
}

int inet_name(struct socket *socket, bool peer, struct socket_address *address)
{
	const struct inet_socket *self = inet_of(socket);

	if (peer && !self->connected)
		return -ENOTCONN;
	inet_spell(self, peer ? &self->remote : &self->local, address);
	return 0;
}

bool inet_stays_inside(const struct inet_socket *self, const struct ip_address *destination)
{
	const struct inet_options *options = &self->options;

	if (!ip_is_multicast(destination))
		return interface_owning(destination);
	if (ip_is_v4(destination))
		return options->multicast_if == LOOPBACK_INDEX || options->multicast_ttl == 0;
	return options->multicast_if_v6 == LOOPBACK_INDEX || options->multicast_hops == 0;
}

/* A link-local name server may be on a link that only the host has. The sentry answers for it. */
static int route_to(const struct ip_address *address, uint16_t port, struct route *route)
{
	if (route_find(address, route) == 0)
		return 0;
	if (!ip_is_v4(address) && !interface_owning(&ipv6_loopback))
		return -EADDRNOTAVAIL;
	if (port == DNS_PORT && address_scope(address) == RT_SCOPE_LINK)
		return route_find(&ipv6_loopback, route);
	return -ENETUNREACH;
}

int inet_source_for(const struct inet_socket *self, const struct ip_endpoint *peer,
		    struct ip_address *source)
{
	const struct ip_address *destination = &peer->address;
	const struct ip_address *bound = &self->chosen.address;
	uint32_t device = self->socket.options.device;
	struct route route;

	if (ip_is_multicast(destination) && inet_stays_inside(self, destination))
		destination = ip_is_v4(destination) ? &ipv4_loopback : &ipv6_loopback;

	int status = route_to(destination, peer->port, &route);
	if (status < 0)
		return status;

	bool local = interface_is_loopback(route.interface);
	if (!ip_equal(bound, &ipv6_any) && ip_is_v4(bound) != ip_is_v4(destination))
		return ip_is_v4(bound) ? -EAFNOSUPPORT : -ENETUNREACH;
	if (device && !local && device != route.interface->config.index)
		return -ENETUNREACH;
	if (ip_is_loopback(bound) && !local)
		return -EINVAL;
	*source = interface_owning(bound) ? *bound : route.source;
	return 0;
}

int inet_aim(const struct inet_socket *self, const struct socket_address *address,
	     struct ip_endpoint *destination, struct ip_address *source)
{
	int family = self->socket.family;

	if (self->protocol == IPPROTO_UDP && address->family == AF_INET)
		family = AF_INET;

	int status = parse_endpoint(family, address, destination);
	if (status < 0)
		return status;
	if (ip_is_unspecified(&destination->address))
		destination->address =
			ip_is_v4(&destination->address) ? ipv4_loopback : ipv6_loopback;
	if (self->socket.family == AF_INET6 && self->options.v6_only &&
	    ip_is_v4(&destination->address))
		return -ENETUNREACH;
	return inet_source_for(self, destination, source);
}

void inet_disconnect(struct inet_socket *self)
{
	self->connected = false;
	self->remote = (struct ip_endpoint){ .address = *wildcard(self) };
	self->local.address = self->chosen.address;
	if (!self->chosen.port) {
		port_release(self);
		self->local.port = 0;
	}
}

static void announce_again(struct snapshot *snapshot UNUSED, void *object)
{
	struct inet_socket *self = object;

	port_announce(self,
		      self->has_port && (self->protocol != IPPROTO_TCP || self->socket.listening));
}

void inet_visit(struct inet_socket *self, struct snapshot *snapshot)
{
	snapshot_check(snapshot, self->socket.family == AF_INET || self->socket.family == AF_INET6,
		       "socket family");
	inet_options_snapshot(snapshot, &self->options);
	memberships_snapshot(snapshot, &self->memberships);
	SNAPSHOT_FIELD(snapshot, "inet.multicast_if", self->options.multicast_if);
	SNAPSHOT_FIELD(snapshot, "inet.owner", self->owner);
	SNAPSHOT_FIELD(snapshot, "inet.local", self->local);
	SNAPSHOT_FIELD(snapshot, "inet.remote", self->remote);
	SNAPSHOT_FIELD(snapshot, "inet.chosen", self->chosen);
	snapshot_bool(snapshot, &self->connected);
	snapshot_bool(snapshot, &self->has_port);
	if (snapshot_is_loading(snapshot) && self->has_port)
		port_enter(self);
	snapshot_later(snapshot, SNAPSHOT_RESUME, announce_again, self);
}
