/*
 * Inbound traffic.
 *
 * On the host's network only publishing opens a port. A container's namespace is the guest's own,
 * so there the warden mirrors what guests listen on: everything on the relay link, and on the
 * packet link only TCP, for tools that enter the namespace and dial localhost or its own address.
 * What comes from outside never reaches those mirrors: the packet link discards it first.
 */
#include <sys/socket.h>

#include "base/auto.h"
#include "relay/relay.h"
#include "relay/relay_core.h"
#include "relay/upstream.h"

enum {
	LISTENERS_MAX = 2048,
	ACCEPTS_PER_TURN = 32,
};

/* The pause after a failure that would only repeat, such as a lack of descriptors. */
#define ACCEPT_PAUSE (100 * NS_PER_MS)

struct listener {
	struct list link;
	int protocol;
	struct ip_endpoint local;
	uint16_t published_as; /* the guest's port; 0 for a mirror */
	bool any_port; /* as in struct publish */
	unsigned users;
	int fd;
	struct watch watch;
	struct timer pause;
};

static struct list listeners = LIST_INIT(listeners);
static size_t listener_count;
static bool has_started;

static void listener_ready(struct watch *watch, uint32_t events);

static void listener_free(struct listener *listener)
{
	if (listener->protocol == IPPROTO_UDP)
		relay_datagrams_forget(listener->fd);
	timer_cancel(&listener->pause);
	watch_remove(&listener->watch);
	close(listener->fd);
	list_remove(&listener->link);
	listener_count--;
	free(listener);
}

static int listener_watch(struct listener *listener)
{
	return relay_watch_set(&listener->watch, listener->fd, EPOLLIN, listener_ready);
}

static void pause_ended(struct timer *timer)
{
	listener_watch(container_of(timer, struct listener, pause));
}

/* Where the peer meant to connect. Only a namespace that tracks connections can say. */
static bool original_destination(int fd, const struct ip_address *local,
				 struct ip_endpoint *dialled)
{
	union ip_sockaddr address = { 0 };
	socklen_t size = sizeof(address);

	if (relay.netns < 0 || getsockopt(fd, ip_is_v4(local) ? SOL_IP : SOL_IPV6,
					  IP_ORIGINAL_DESTINATION, &address, &size) < 0)
		return false;
	*dialled = ip_endpoint_from_sockaddr(&address);
	return true;
}

static int listener_accept(const struct listener *listener)
{
	struct relay_header offer = { .kind = RELAY_ACCEPTED, .protocol = IPPROTO_TCP };
	union ip_sockaddr address = { 0 };
	socklen_t size = sizeof(address);
	struct ip_endpoint dialled;
	AUTO(close)
	int fd = accept4(listener->fd, &address.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd < 0)
		return -errno;
	offer.peer = ip_endpoint_from_sockaddr(&address);
	if (upstream_is_asking(IPPROTO_TCP, &offer.peer))
		return 0;
	size = sizeof(address);
	getsockname(fd, &address.any, &size);
	offer.guest = ip_endpoint_from_sockaddr(&address);
	if (listener->published_as) {
		offer.guest.port = listener->published_as;
		offer.value = true;
	}

	bool tracked =
		!listener->published_as && original_destination(fd, &offer.guest.address, &dialled);
	relay_stream_offer(fd_take(&fd), offer, tracked ? &dialled : NULL);
	return 0;
}

static void listener_ready(struct watch *watch, UNUSED uint32_t events)
{
	struct listener *listener = container_of(watch, struct listener, watch);
	int result = 0;

	if (listener->protocol == IPPROTO_UDP) {
		relay_datagrams_receive(listener->fd, &listener->local);
		return;
	}
	for (int i = 0; !result && i < ACCEPTS_PER_TURN; i++)
		result = listener_accept(listener);
	if (result && result != -EAGAIN && result != -ECONNABORTED) {
		watch_remove(watch);
		timer_arm(&listener->pause, clock_now() + ACCEPT_PAUSE, pause_ended);
	}
}

static int socket_bind(int protocol, const struct ip_endpoint *local, bool on_host)
{
	bool stream = protocol == IPPROTO_TCP;
	bool v4 = ip_is_v4(&local->address);
	AUTO(close)
	int fd = relay_socket(&local->address, stream ? SOCK_STREAM : SOCK_DGRAM, 0, on_host);
	union ip_sockaddr address;
	socklen_t size = ip_endpoint_to_sockaddr(local, ip_family(&local->address), &address);
	const int on = 1;

	if (fd < 0)
		return fd;
	if (!v4)
		setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &on, sizeof(on));
	if (stream)
		setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
	else
		setsockopt(fd, v4 ? IPPROTO_IP : IPPROTO_IPV6, v4 ? IP_PKTINFO : IPV6_RECVPKTINFO,
			   &on, sizeof(on));
	if (bind(fd, &address.any, size) < 0 || (stream && listen(fd, SOMAXCONN) < 0))
		return -errno;
	return fd_take(&fd);
}

static int listener_new(int protocol, const struct ip_endpoint *local, bool on_host,
			struct listener **out)
{
	AUTO(close)
	int fd = listener_count < LISTENERS_MAX ? socket_bind(protocol, local, on_host) : -EMFILE;

	if (fd < 0)
		return fd;

	struct listener *listener = calloc(1, sizeof(*listener));
	if (!listener)
		return -ENOMEM;
	listener->protocol = protocol;
	listener->local = *local;
	listener->fd = fd_take(&fd);
	list_append(&listeners, &listener->link);
	listener_count++;
	*out = listener;
	return 0;
}

static struct listener *mirror_find(int protocol, const struct ip_endpoint *local)
{
	list_for_each(struct listener, listener, &listeners, link)
		if (!listener->published_as && listener->protocol == protocol &&
		    ip_endpoint_equal(&listener->local, local))
			return listener;
	return NULL;
}

/* The guest's call has succeeded already, so a port that cannot be had stays unreachable. */
static void mirror_get(int protocol, const struct ip_endpoint *local)
{
	struct listener *listener = mirror_find(protocol, local);

	if (!listener && listener_new(protocol, local, false, &listener) < 0)
		return;
	listener->users++;
	listener_watch(listener);
}

static void mirror_put(int protocol, const struct ip_endpoint *local)
{
	struct listener *listener = mirror_find(protocol, local);

	if (listener && --listener->users == 0)
		listener_free(listener);
}

/* Applies `change` to each host endpoint that stands for the guest's. */
static void mirrors_change(const struct relay_header *header,
			   void (*change)(int protocol, const struct ip_endpoint *local))
{
	int protocol = (int)header->protocol;
	struct ip_endpoint local = header->guest;
	bool shielded =
		relay.link == RELAY_LINK_PACKET && protocol == IPPROTO_TCP &&
		(local.port < INTERFACE_HOST_PORT_FIRST || local.port > INTERFACE_HOST_PORT_LAST);
	bool everywhere = relay.link == RELAY_LINK_NAMESPACE || shielded;

	if (relay.netns < 0 || !local.port ||
	    !(protocol == IPPROTO_TCP || (protocol == IPPROTO_UDP && everywhere)))
		return;
	if (!ip_is_unspecified(&local.address)) {
		if (everywhere || ip_is_loopback(&local.address))
			change(protocol, &local);
		return;
	}
	if (!ip_is_v4(&local.address))
		change(protocol,
		       &(struct ip_endpoint){ everywhere ? ipv6_any : ipv6_loopback, local.port });
	change(protocol,
	       &(struct ip_endpoint){ everywhere ? ipv4_any : ipv4_loopback, local.port });
}

void relay_on_listen(struct relay_message *message)
{
	mirrors_change(&message->header, mirror_get);
}

void relay_on_unlisten(struct relay_message *message)
{
	mirrors_change(&message->header, mirror_put);
}

void relay_on_unlisten_all(UNUSED struct relay_message *message)
{
	list_for_each_safe(struct listener, listener, &listeners, link)
		if (!listener->published_as)
			listener_free(listener);
}

static struct publish publish_of(const struct listener *listener)
{
	return (struct publish){ listener->local, listener->published_as, listener->any_port };
}

static struct listener *published_find(const struct publish *publish)
{
	list_for_each(struct listener, listener, &listeners, link)
		if (listener->published_as == publish->guest_port &&
		    ip_equal(&listener->local.address, &publish->host.address) &&
		    (!publish->host.port || listener->local.port == publish->host.port))
			return listener;
	return NULL;
}

static int published_new(const struct publish *publish, struct listener **out)
{
	union ip_sockaddr address = { 0 };
	socklen_t size = sizeof(address);
	struct listener *listener;
	int result = listener_new(IPPROTO_TCP, &publish->host, true, &listener);

	if (result < 0)
		return result;
	result = getsockname(listener->fd, &address.any, &size) < 0 ? -errno : 0;
	if (result == 0 && has_started)
		result = listener_watch(listener);
	if (result < 0) {
		listener_free(listener);
		return result;
	}
	listener->local.port = ip_endpoint_from_sockaddr(&address).port;
	listener->published_as = publish->guest_port;
	listener->any_port = publish->any_port;
	*out = listener;
	return 0;
}

int relay_publish(struct publish *publish, struct error *error)
{
	struct listener *listener = publish->guest_port ? published_find(publish) : NULL;
	int result = listener		   ? 1
		     : publish->guest_port ? published_new(publish, &listener)
					   : -EINVAL;
	char where[IP_TEXT_SIZE];

	if (result < 0)
		return error_wrap(error, result, "publish %s",
				  ip_endpoint_format(&publish->host, where));
	*publish = publish_of(listener);
	return result;
}

void relay_unpublish(const struct publish *publish)
{
	struct listener *listener = published_find(publish);

	if (listener)
		listener_free(listener);
}

void relay_list_published(struct buffer *list)
{
	list_for_each(struct listener, listener, &listeners, link) {
		struct publish publish = publish_of(listener);

		if (listener->published_as)
			buffer_add(list, &publish, sizeof(publish));
	}
}

int relay_listeners_start(struct error *error)
{
	has_started = true;
	list_for_each(struct listener, listener, &listeners, link) {
		int result = listener_watch(listener);

		if (result < 0)
			return error_wrap(error, result, "publish");
	}
	return 0;
}

void relay_listeners_close(void)
{
	list_for_each_safe(struct listener, listener, &listeners, link)
		listener_free(listener);
}
