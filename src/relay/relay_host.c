/*
 * Host sockets. A socket belongs for life to the namespace that it was made in, so a short-lived
 * thread enters the container's to make it. The warden itself never does: a rootless one could
 * not come back.
 */
#include <pthread.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/socket.h>

#include "base/auto.h"
#include "oci/config.h"
#include "relay/relay_core.h"

#define HOST_ADDRESSES_LIFETIME NS_PER_SECOND
#define UNMAPPED_ID 65534

struct errand {
	int (*work)(void *argument);
	void *argument;
	int result;
};

struct socket_spec {
	int family, type, protocol;
	const struct relay_owner *owner; /* NULL: the warden */
};

static void *errand_run(void *argument)
{
	struct errand *errand = argument;

	errand->result =
		setns(relay.netns, CLONE_NEWNET) < 0 ? -errno : errand->work(errand->argument);
	return NULL;
}

int relay_in_namespace(int (*work)(void *argument), void *argument)
{
	struct errand errand = { work, argument, 0 };
	pthread_t thread;

	if (relay.netns < 0)
		return work(argument);

	int failure = pthread_create(&thread, NULL, errand_run, &errand);
	if (failure)
		return -failure;
	pthread_join(thread, NULL);
	return errand.result;
}

static uint32_t host_id(const struct oci_id_map *map, uint32_t id)
{
	for (size_t i = 0; i < map->count; i++)
		if (id - map->ranges[i].container_id < map->ranges[i].size)
			return map->ranges[i].host_id + (id - map->ranges[i].container_id);
	return map->count ? UNMAPPED_ID : id;
}

static int socket_make(const struct socket_spec *spec)
{
	int fd = socket(spec->family, spec->type | SOCK_NONBLOCK | SOCK_CLOEXEC, spec->protocol);

	return fd < 0 ? -errno : fd;
}

/* A mesh tells its proxy's traffic from the rest by the ids that made the socket. They change for
 * this thread alone, which then ends. */
static int socket_make_inside(void *argument)
{
	const struct socket_spec *spec = argument;

	if (spec->owner) {
		setfsgid(host_id(&relay.config->gid_map, spec->owner->gid));
		setfsuid(host_id(&relay.config->uid_map, spec->owner->uid));
	}
	return socket_make(spec);
}

static int socket_open(struct socket_spec spec, bool on_host)
{
	return on_host || relay.netns < 0 ? socket_make(&spec)
					  : relay_in_namespace(socket_make_inside, &spec);
}

int relay_socket(const struct ip_address *address, int type, int protocol, bool on_host)
{
	return socket_open((struct socket_spec){ ip_family(address), type, protocol, NULL },
			   on_host);
}

int relay_socket_for(const struct ip_address *address, struct relay_owner owner)
{
	return socket_open((struct socket_spec){ ip_family(address), SOCK_STREAM, 0, &owner },
			   ip_is_loopback(address));
}

int relay_socket_connect(int fd, const struct ip_endpoint *peer)
{
	union ip_sockaddr address;
	socklen_t size = ip_endpoint_to_sockaddr(peer, ip_family(&peer->address), &address);

	return connect(fd, &address.any, size) < 0 && errno != EINPROGRESS ? -errno : 0;
}

const struct egress_view *relay_view(void)
{
	static int64_t fresh_until;
	int64_t now = clock_now();

	if (now >= fresh_until) {
		if (zone_host_load(&relay.view.host) < 0)
			return NULL;
		fresh_until = now + HOST_ADDRESSES_LIFETIME;
	}
	return &relay.view;
}

static int dial_socket(int protocol, const struct ip_address *address,
		       const struct relay_owner *owner, bool on_host)
{
	struct socket_spec spec = { ip_family(address),
				    protocol == IPPROTO_TCP ? SOCK_STREAM : SOCK_DGRAM, 0, owner };

	if (protocol == IPPROTO_ICMP)
		spec.protocol = ip_is_v4(address) ? IPPROTO_ICMP : IPPROTO_ICMPV6;

	/* Echo sockets are open only to the groups in net.ipv4.ping_group_range. */
	int fd = socket_open(spec, on_host);
	if (fd != -EACCES || protocol != IPPROTO_ICMP)
		return fd;
	spec.type = SOCK_RAW;
	return socket_open(spec, on_host);
}

int relay_dial(int protocol, const struct ip_endpoint *peer, struct relay_owner owner,
	       struct verdict *verdict)
{
	const struct egress_target target = { protocol, peer->port, NULL, &peer->address };
	const struct egress_view *view = relay_view();
	bool to_host = ip_equal(&peer->address, &zone_host_alias);
	struct ip_endpoint real = { to_host ? ipv4_loopback : peer->address, peer->port };

	if (relay.link == RELAY_LINK_NONE)
		return -ENETUNREACH;
	if (!view)
		return -ENOBUFS;
	/* The sandbox has a loopback of its own, so a sound sentry never asks for this one. */
	if (!protocol || ip_is_loopback(&peer->address) || ip_is_unspecified(&peer->address))
		return -EACCES;
	*verdict = egress_check(&relay.scope, view, &target);
	if (!verdict_allows(verdict))
		return -EACCES;
	if (placeholder_name(&peer->address) || proxy_carries(NULL, &peer->address, peer->port)) {
		if (proxy_is_set())
			relay_report_failure(
				"only TCP can go by the proxy; to send %s directly, name its host in --no-proxy",
				egress_protocol_name(protocol));
		return -ECONNREFUSED;
	}

	AUTO(close) int fd = dial_socket(protocol, &real.address, &owner, to_host);
	if (fd < 0)
		return fd == -EAFNOSUPPORT ? -ENETUNREACH : fd;
	return relay_socket_connect(fd, &real) ?: fd_take(&fd);
}
