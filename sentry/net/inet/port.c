/* The port table: which sockets hold which ports, and which of them gets arriving traffic.
 *
 * Accepted connections are not in it, since they are reached through their flows. So a chain holds
 * only the sockets that were bound to one port, and a server can always bind again at once. */
#include "net/entropy.h"
#include "net/inet/inet.h"
#include "net/link/interface.h"
#include "net/tunable.h"

/* Choosing a port skips up to this many, so that the next one is hard to guess. */
#define STRIDE_MAX 16

static struct hash ports;

static uint64_t hash_of(int protocol, uint16_t port)
{
	return hash_number((uint64_t)protocol * (UINT16_MAX + 1) + port);
}

static bool covers(const struct inet_socket *self, const struct ip_address *address)
{
	const struct ip_address *bound = &self->local.address;

	if (ip_equal(bound, &ipv6_any))
		return !ip_is_v4(address) || !self->options.v6_only;
	return ip_equal(bound, &ipv4_any) ? ip_is_v4(address) : ip_equal(bound, address);
}

static bool may_share(const struct inet_socket *self, const struct inet_socket *other)
{
	const struct socket_options *ours = &self->socket.options;
	const struct socket_options *theirs = &other->socket.options;

	if (!covers(self, &other->local.address) && !covers(other, &self->local.address))
		return true;
	return (ours->device && theirs->device && ours->device != theirs->device) ||
	       (ours->reuse_port && theirs->reuse_port && self->owner == other->owner) ||
	       (ours->reuse_address && theirs->reuse_address && !other->socket.listening);
}

/* With `alone`, any other holder is in the way. */
static bool is_taken(const struct inet_socket *self, uint16_t port, bool alone)
{
	hash_for_each_match(struct inet_socket, other, &ports, port_link,
			    hash_of(self->protocol, port))
		if (other != self && other->protocol == self->protocol &&
		    other->local.port == port && (alone || !may_share(self, other)))
			return true;
	return false;
}

bool port_is_contested(const struct inet_socket *self)
{
	return is_taken(self, self->local.port, false);
}

/* A closed socket gives up its port at once, while its connection may take a minute to end. */
static bool is_free(const struct inet_socket *self, uint16_t port)
{
	const struct ip_endpoint local = { self->local.address, port };

	return !port_is_hosts(port) && !tunable_port_is_reserved(port) &&
	       !is_taken(self, port, true) &&
	       !(self->protocol == IPPROTO_TCP && packet_link_holds(&local, &self->remote));
}

/* Goes round the range, so that a port rests as long as possible before it is used again. */
static uint16_t choose(const struct inet_socket *self)
{
	static uint32_t cursor;
	unsigned first = tunables.local_ports[0];
	unsigned count = tunables.local_ports[1] - first + 1;

	cursor += cursor ? entropy_u32() % STRIDE_MAX : entropy_u32();
	for (unsigned tries = 0; tries < count; tries++) {
		uint16_t port = (uint16_t)(first + cursor++ % count);

		if (is_free(self, port))
			return port;
	}
	return 0;
}

void port_enter(struct inet_socket *self)
{
	self->has_port = true;
	hash_add(&ports, &self->port_link, hash_of(self->protocol, self->local.port));
}

int port_take(struct inet_socket *self, uint16_t port)
{
	if (port == 0)
		port = choose(self);
	if (port == 0 || is_taken(self, port, false))
		return -EADDRINUSE;
	self->local.port = port;
	port_enter(self);
	if (self->protocol != IPPROTO_TCP)
		port_announce(self, true);
	return 0;
}

void port_release(struct inet_socket *self)
{
	port_announce(self, false);
	if (self->has_port)
		hash_remove(&ports, &self->port_link);
	self->has_port = false;
}

void port_announce(struct inet_socket *self, bool open)
{
	void (*tell)(int, const struct ip_endpoint *) =
		open ? installed_gate->port_opened : installed_gate->port_closed;

	if (self->announced == open)
		return;
	self->announced = open;
	if (open)
		self->announced_as = self->local;
	if (tell)
		tell(self->protocol, &self->announced_as);
}

void ports_announce_again(void)
{
	hash_for_each(struct inet_socket, each, &ports, port_link)
		if (each->announced && installed_gate->port_opened)
			installed_gate->port_opened(each->protocol, &each->announced_as);
}

/* 0 if the socket must not get the traffic. Otherwise, the more exact the match, the higher. */
static unsigned score(const struct inet_socket *self, const struct ip_endpoint *local,
		      const struct ip_endpoint *remote)
{
	enum {
		MATCHES = 1,
		SAME_FAMILY = 2,
		EXACT_ADDRESS = 4,
		CONNECTED = 8
	};
	uint32_t device = self->socket.options.device;

	if (self->local.port != local->port || !covers(self, &local->address))
		return 0;
	if (self->protocol == IPPROTO_TCP && !self->socket.listening)
		return 0;
	if (self->connected && !ip_endpoint_equal(&self->remote, remote))
		return 0;
	if (device) {
		const struct interface *interface = interface_owning(&local->address);

		if (interface && interface->config.index != device)
			return 0;
	}
	return MATCHES + (self->socket.family == ip_family(&local->address) ? SAME_FAMILY : 0) +
	       (ip_is_unspecified(&self->local.address) ? 0 : EXACT_ADDRESS) +
	       (self->connected ? CONNECTED : 0);
}

/* Among equals, each peer goes to the socket with which it hashes highest. Under some keys one
 * round leaves the high bits alike for neighbouring ports, which would then all pick the same. */
static uint64_t affinity(const struct inet_socket *self, const struct ip_endpoint *remote)
{
	return hash_number(hash_bytes(remote, sizeof(*remote), (uintptr_t)self));
}

struct inet_socket *port_find(int protocol, const struct ip_endpoint *local,
			      const struct ip_endpoint *remote)
{
	struct inet_socket *best = NULL;
	unsigned best_score = 0;

	hash_for_each_match(struct inet_socket, each, &ports, port_link,
			    hash_of(protocol, local->port)) {
		unsigned points = each->protocol == protocol ? score(each, local, remote) : 0;

		if (points > best_score ||
		    (points == best_score && best && each->socket.options.reuse_port &&
		     affinity(each, remote) > affinity(best, remote))) {
			best = each;
			best_score = points;
		}
	}
	return best;
}

size_t port_visit_audience(const struct datagram *datagram,
			   void (*visit)(struct inet_socket *, const struct datagram *))
{
	const struct ip_endpoint *to = &datagram->destination;
	size_t count = 0;

	hash_for_each_match(struct inet_socket, each, &ports, port_link,
			    hash_of(IPPROTO_UDP, to->port)) {
		if (each->protocol != IPPROTO_UDP || score(each, to, &datagram->source) == 0 ||
		    (ip_is_multicast(&to->address) &&
		     !memberships_include(&each->memberships, &to->address)))
			continue;
		visit(each, datagram);
		count++;
	}
	return count;
}
