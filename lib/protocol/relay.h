/*
 * The channel between the sentry and the warden's relay.
 *
 * Requests, lookups and datagrams travel on it. The bytes of a TCP connection do not: each has a
 * stream, a Unix socket pair made by the warden, which gives it back-pressure of its own. How a
 * stream ends is said on the channel, after the last byte is in the socket, so that a reset is
 * never mistaken for an orderly end.
 *
 * Neither side ever waits for the other. What does not fit in the channel is queued.
 */
#pragma once

#include "base/buffer.h"
#include "base/channel.h"
#include "base/ip.h"
#include "base/list.h"
#include "base/loop.h"
#include "base/timer.h"
#include "protocol/interface.h"

enum {
	RELAY_BODY_MAX = 65536,
	RELAY_STREAMS_MAX = 8192,
	RELAY_LOOKUPS_MAX = 512,
	RELAY_SECRETS_MAX = 32,
	RELAY_CERTIFICATES_MAX = 1 * MIB, /* bytes, of all of --ca */
	RELAY_SOCKETS_MAX = 256, /* connections to the host's UNIX sockets */
	RELAY_RECORD_MAX = 32768, /* on one of those */
};

/* How long a stream that the guest has closed waits for a peer that takes nothing. */
#define RELAY_ORPHAN_PATIENCE (60 * NS_PER_SECOND)

/* Where guests find the certificates to trust, when the broker runs. */
#define RELAY_TRUST_PATH "/dev/picket-ca.pem"
#define RELAY_AUTHORITY_NAME "Picket sandbox CA"

enum relay_kind {
	/* From the sentry. It numbers streams evenly, and the warden oddly. */
	/* id, peer, owner, value: it wants no secret. Where the broker may be needed, the body says
	 * whose it is: the container and the call as strings, and the exec and the pid as u32. For
	 * each exec that narrowed it, the widest first, a u32 count and so many encoded rules
	 * follow. */
	RELAY_CONNECT,
	RELAY_CLOSE, /* id: as RELAY_END, and nothing more will be read */
	RELAY_LOOKUP, /* id, protocol, peer, value: the type; body: the name as a string */
	RELAY_LISTEN, /* protocol, guest */
	RELAY_UNLISTEN,
	RELAY_UNLISTEN_ALL, /* after RELAY_LINK: the ports that are open will be named again */
	RELAY_REFUSED, /* protocol, peer, value: has an address; body: name and cause as strings */
	RELAY_SOCKET_REFUSED, /* body: the guest's path of a socket that may be the host's */

	/* From either. */
	RELAY_SOCKET, /* id; body: a guest's path of --socket. In answer, value: an errno; or fd */
	RELAY_END, /* id: the stream holds the last byte */
	RELAY_RESET, /* id, value: an errno */
	RELAY_DATAGRAM, /* protocol, guest, peer, owner; body: the data */
	RELAY_ADMIT, /* protocol, peer: the packet link's frames to it; sent back when it is decided
		      */

	/* From the warden. */
	RELAY_SETUP, /* body: relay_setup, host addresses and CA as blobs, search domains */
	RELAY_LINK, /* value: the enum relay_link that the namespace has from now on */
	RELAY_INTERFACE, /* body: interface_config, new or changed; fd: a new packet socket */
	RELAY_INTERFACE_GONE, /* value: the host's index */
	RELAY_CONNECTED, /* id; fd: the stream */
	RELAY_ACCEPTED, /* id, guest, peer, value: the port is published; fd: the stream;
			 * body: the endpoint that the peer dialled, if the host tracks that */
	RELAY_ANSWER, /* id, value: the status; body: records (policy/dns.h) */
	RELAY_MALFORMED, /* a resolver's response was dropped */
	RELAY_BOUNCE, /* protocol, guest, peer, value: an errno */
	RELAY_AUTHORITY, /* body: the broker's certificate; fd: a file with those of --ca, if any */
	RELAY_REQUEST_REFUSED, /* id, value: a rule would help; body: subject and advice as strings
				*/

	RELAY_KIND_COUNT
};

/* Whose traffic it is, by the guest's ids. A namespace's own rules may ask. */
struct relay_owner {
	uint32_t uid, gid;
};

/* It has no padding, so none of the warden's stack travels in it. */
struct relay_header {
	uint64_t id;
	int32_t value;
	uint32_t kind;
	uint32_t protocol;
	struct ip_endpoint guest, peer;
	struct relay_owner owner;
};

enum relay_link {
	RELAY_LINK_HOST, /* no namespace: the relay, on the host's network */
	RELAY_LINK_NAMESPACE, /* the relay, in the container's namespace */
	RELAY_LINK_PACKET,
	RELAY_LINK_NONE, /* a namespace with no way out */
};

struct relay_setup {
	uint64_t bandwidth;
	uint32_t link;
	uint32_t asks; /* the operator, about a connection that no rule covers */
	/* Connections to these ports take the relay on any link. 0 ends the list. */
	uint16_t secret_ports[RELAY_SECRETS_MAX];
};

struct relay_message {
	struct relay_header header;
	struct reader body;
	struct channel_fds fds; /* a handler keeps one with fd_take() */
};

typedef void relay_handler(struct relay_message *message);

/* Set the first two members, and leave the rest zero. */
struct relay_channel {
	relay_handler *const *handlers; /* by kind; a message without one breaks the channel */
	void (*broken)(void); /* the peer has gone, or has broken the protocol */

	struct watch watch;
	struct list queue;
	size_t queued;
	struct timer overflow;
};

/* Takes over `fd`. */
int relay_channel_open(struct relay_channel *channel, int fd);
void relay_channel_close(struct relay_channel *channel);

/* Handles messages that have arrived, without waiting for the loop. Not for use in a handler. */
void relay_channel_receive(struct relay_channel *channel);

/* Takes over `fd`, unless it is -1. Never calls back. Returns 0, or -EPIPE or -ENOBUFS once the
 * channel is beyond use; `broken` then follows. */
int relay_channel_send(struct relay_channel *channel, const struct relay_header *header,
		       const void *body, size_t size, int fd);

/* Whether messages that may be lost should be. */
bool relay_channel_is_congested(const struct relay_channel *channel);

/* Makes `watch` wait for exactly `events`. With none it leaves the loop, which would otherwise
 * keep reporting a hang-up. */
int relay_watch_set(struct watch *watch, int fd, uint32_t events,
		    void (*ready)(struct watch *watch, uint32_t events));
