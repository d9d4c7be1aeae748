/*
 * Relayed UDP, and ICMP echo.
 *
 * Each pair of a guest's endpoint and a peer gets a connected host socket, so only that peer can
 * answer. A peer that wrote first, to a port bound for the guest, is answered through that port.
 * Pairs are forgotten when idle, or when there are too many.
 */
#include <netinet/icmp6.h>
#include <netinet/ip.h>
#include <netinet/ip_icmp.h>
#include <sys/socket.h>

#include "base/auto.h"
#include "base/checksum.h"
#include "base/hash.h"
#include "relay/relay_core.h"
#include "relay/upstream.h"

enum {
	PAIRS_MAX = 1024,
	DATAGRAMS_PER_TURN = 32,
};

#define PAIR_IDLE_TIME (120 * NS_PER_SECOND)

struct pair {
	struct hash_link by_key;
	struct list by_age;
	struct relay_header key; /* as a RELAY_DATAGRAM spells it */
	int fd;
	struct watch watch; /* active if the socket is the pair's own */
	struct timer expiry;
	bool raw;
};

static struct hash pairs;
static struct list pairs_by_age = LIST_INIT(pairs_by_age);
static char payload[RELAY_BODY_MAX];

static struct relay_header pair_key(uint32_t protocol, const struct ip_endpoint *guest,
				    const struct ip_endpoint *peer)
{
	return (struct relay_header){
		.kind = RELAY_DATAGRAM, .protocol = protocol, .guest = *guest, .peer = *peer
	};
}

static void pair_free(struct pair *pair)
{
	if (pair->watch.active) {
		watch_remove(&pair->watch);
		close(pair->fd);
	}
	timer_cancel(&pair->expiry);
	hash_remove(&pairs, &pair->by_key);
	list_remove(&pair->by_age);
	free(pair);
}

static void pair_expired(struct timer *timer)
{
	pair_free(container_of(timer, struct pair, expiry));
}

static void pair_touch(struct pair *pair)
{
	list_remove(&pair->by_age);
	list_append(&pairs_by_age, &pair->by_age);
	timer_arm(&pair->expiry, clock_now() + PAIR_IDLE_TIME, pair_expired);
}

static struct pair *pair_find(const struct relay_header *key)
{
	hash_for_each_match(struct pair, pair, &pairs, by_key, hash_bytes(key, sizeof(*key), 0))
		if (memcmp(&pair->key, key, sizeof(*key)) == 0)
			return pair;
	return NULL;
}

static struct pair *pair_new(const struct relay_header *key, int fd)
{
	struct pair *pair = calloc(1, sizeof(*pair));

	if (!pair)
		return NULL;
	if (pairs.count >= PAIRS_MAX)
		pair_free(list_first(&pairs_by_age, struct pair, by_age));
	pair->key = *key;
	pair->fd = fd;
	hash_add(&pairs, &pair->by_key, hash_bytes(key, sizeof(*key), 0));
	pair_touch(pair);
	return pair;
}

static void bounce(struct relay_header key, int error)
{
	key.kind = RELAY_BOUNCE;
	key.value = error;
	if (!relay_channel_is_congested(&relay.channel))
		relay_tell(&key, NULL, 0, -1);
}

static void pair_deliver(struct pair *pair, const void *bytes, size_t size)
{
	pair_touch(pair);
	if (!relay_channel_is_congested(&relay.channel) && throttle_admit(&relay.inward, size))
		relay_tell(&pair->key, bytes, size, -1);
}

/* An echo socket chooses its own identifier. A raw one sees other programs' replies too, and for
 * IPv4 their headers. */
static void echo_deliver(struct pair *pair, size_t size)
{
	bool v4 = ip_is_v4(&pair->key.peer.address);
	size_t skipped = pair->raw && v4 ? (size_t)(payload[0] & 0xf) * sizeof(uint32_t) : 0;
	uint16_t identifier = htons(pair->key.guest.port);
	struct icmphdr echo;

	if (size < skipped + sizeof(echo))
		return;
	memcpy(&echo, payload + skipped, sizeof(echo));
	if (echo.type != (v4 ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY) ||
	    (pair->raw && echo.un.echo.id != identifier))
		return;
	echo.un.echo.id = identifier;
	memcpy(payload + skipped, &echo, sizeof(echo));
	pair_deliver(pair, payload + skipped, size - skipped);
}

static void pair_ready(struct watch *watch, UNUSED uint32_t events)
{
	struct pair *pair = container_of(watch, struct pair, watch);

	for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
		ssize_t size = recv(pair->fd, payload, sizeof(payload), 0);

		if (size < 0 && errno == EAGAIN)
			break;
		if (size < 0)
			bounce(pair->key, -errno);
		else if (pair->key.protocol == IPPROTO_ICMP)
			echo_deliver(pair, (size_t)size);
		else
			pair_deliver(pair, payload, (size_t)size);
	}
}

static int pair_dial(const struct relay_header *key, struct relay_owner owner, struct pair **out)
{
	struct verdict verdict;
	AUTO(close) int fd = relay_dial((int)key->protocol, &key->peer, owner, &verdict);
	socklen_t size = sizeof(int);
	int type = 0;

	if (fd < 0)
		return fd;

	struct pair *pair = pair_new(key, fd);
	if (!pair)
		return -ENOBUFS;
	if (watch_add(&pair->watch, fd, EPOLLIN, pair_ready) < 0) {
		pair_free(pair);
		return -ENOBUFS;
	}
	getsockopt(fd_take(&fd), SOL_SOCKET, SO_TYPE, &type, &size);
	pair->raw = type == SOCK_RAW;
	*out = pair;
	return 0;
}

/* Whatever the sentry sent, only an echo request leaves. */
static ssize_t echo_send(const struct pair *pair, struct reader body)
{
	struct icmphdr echo;
	size_t size = body.left;

	if (size < sizeof(echo))
		return 0;
	memcpy(payload, body.next, size);
	memcpy(&echo, payload, sizeof(echo));
	echo = (struct icmphdr){
		.type = ip_is_v4(&pair->key.peer.address) ? ICMP_ECHO : ICMP6_ECHO_REQUEST,
		.un.echo = { htons(pair->key.guest.port), echo.un.echo.sequence },
	};
	memcpy(payload, &echo, sizeof(echo));
	echo.checksum = checksum_finish(checksum_add(0, payload, size));
	memcpy(payload, &echo, sizeof(echo));
	return send(pair->fd, payload, size, 0);
}

static int pair_send(struct pair *pair, struct reader body)
{
	const struct ip_endpoint *peer = &pair->key.peer;
	union ip_sockaddr address;
	ssize_t sent;

	pair_touch(pair);
	if (!throttle_admit(&relay.outward, body.left))
		return 0;
	if (pair->key.protocol == IPPROTO_ICMP)
		sent = echo_send(pair, body);
	else if (pair->watch.active)
		sent = send(pair->fd, body.next, body.left, 0);
	else
		sent = sendto(pair->fd, body.next, body.left, 0, &address.any,
			      ip_endpoint_to_sockaddr(peer, ip_family(&peer->address), &address));
	return sent < 0 && errno != EAGAIN ? -errno : 0;
}

void relay_on_datagram(struct relay_message *message)
{
	const struct relay_header *header = &message->header;
	struct relay_header key = pair_key(header->protocol, &header->guest, &header->peer);
	struct pair *pair = pair_find(&key);

	if (key.protocol != IPPROTO_UDP && key.protocol != IPPROTO_ICMP)
		return;

	int result = pair ? 0 : pair_dial(&key, header->owner, &pair);
	if (!result)
		result = pair_send(pair, message->body);
	if (result < 0)
		bounce(key, result);
}

/* The address that a datagram was sent to, which a socket bound to all of them does not tell. */
static struct ip_address destination_of(struct msghdr *message, const struct ip_address *bound)
{
	const struct cmsghdr *control = CMSG_FIRSTHDR(message);

	if (control && control->cmsg_level == IPPROTO_IP)
		return ip_from_wire(AF_INET,
				    CMSG_DATA(control) + offsetof(struct in_pktinfo, ipi_spec_dst));
	return control ? ip_from_wire(AF_INET6, CMSG_DATA(control)) : *bound;
}

void relay_datagrams_receive(int fd, const struct ip_endpoint *local)
{
	for (int i = 0; i < DATAGRAMS_PER_TURN; i++) {
		_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct in6_pktinfo))];
		struct iovec span = { payload, sizeof(payload) };
		union ip_sockaddr source;
		struct msghdr message = {
			&source, sizeof(source), &span, 1, control, sizeof(control), 0,
		};
		ssize_t size = recvmsg(fd, &message, 0);

		if (size < 0)
			break;

		struct ip_endpoint guest = { destination_of(&message, &local->address),
					     local->port };
		struct ip_endpoint peer = ip_endpoint_from_sockaddr(&source);
		struct relay_header key = pair_key(IPPROTO_UDP, &guest, &peer);
		if (zone_of(&relay.view.host, &peer.address) == ZONE_METADATA ||
		    upstream_is_asking(IPPROTO_UDP, &peer))
			continue;

		struct pair *pair = pair_find(&key) ?: pair_new(&key, fd);
		if (pair)
			pair_deliver(pair, payload, (size_t)size);
	}
}

void relay_datagrams_forget(int fd)
{
	list_for_each_safe(struct pair, pair, &pairs_by_age, by_age)
		if (pair->fd == fd)
			pair_free(pair);
}

/* A pair with no socket of its own answers a peer that wrote first, and needs no rule. */
void relay_datagrams_cut_revoked(void)
{
	list_for_each_safe(struct pair, pair, &pairs_by_age, by_age) {
		const struct ip_endpoint *peer = &pair->key.peer;
		const struct egress_target target = { (int)pair->key.protocol, peer->port, NULL,
						      &peer->address };
		struct verdict verdict = egress_check(&relay.scope, &relay.view, &target);

		if (pair->watch.active && !verdict_allows(&verdict))
			pair_free(pair);
	}
}
