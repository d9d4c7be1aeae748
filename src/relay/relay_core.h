/* What the files of the warden's relay share. Everyone else includes relay.h. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "policy/dns.h"
#include "policy/egress.h"
#include "policy/http.h"
#include "policy/inquiry.h"
#include "policy/network.h"
#include "policy/settings.h"
#include "protocol/call.h"
#include "protocol/relay.h"

struct broker_target;
struct oci_config;

/* Paces one direction of all traffic together. */
struct throttle {
	uint64_t rate; /* bytes a second; 0 for no limit */
	int64_t busy_until;
};

struct relay {
	void (*on_failure)(const char *line); /* may be NULL */
	SUSPENDS void (*ask)(const char *container, const char *rule); /* NULL without --ask */
	struct relay_channel channel;
	const struct oci_config *config; /* of the first container */
	enum link_kind wanted_link;
	enum relay_link link;
	int netns; /* -1 unless sockets are to be made in one */
	struct egress_scope scope; /* the rules of all the sandbox's containers */
	/* If so, no connection that might ask for such a host has any business on the packet link.
	 */
	bool began_with_request_rules;
	struct egress_view view;
	struct throttle outward, inward;
};

extern struct relay relay;

static inline int relay_tell(const struct relay_header *header, const void *body, size_t size,
			     int fd)
{
	return relay_channel_send(&relay.channel, header, body, size, fd);
}

/* Tells the user of something that happened to the network of a running sandbox. */
void relay_notice(const char *what, const struct error *cause);

/* Replaces what a terminal would not show as text, and returns `text`. */
char *relay_printable(char *text);

/* Tells the user why a guest's connection has failed. */
void relay_report_failure(const char *format, ...) PRINTF(1, 2);

/* relay_namespace.c */

/* Chooses the link, describes the interfaces to the sentry, and follows their changes. */
int relay_namespace_open(int netns, struct error *error);
/* Looks for changes now. The older iptables announce none. */
void relay_namespace_review(void);
void relay_namespace_close(void);

/* relay_host.c: the host's network, and the way onto it. */

/* Calls `work` on a thread in the container's namespace, or here if there is none, and waits. */
int relay_in_namespace(int (*work)(void *argument), void *argument);
/* A non-blocking socket for talking to `address`, in the container's namespace unless `on_host`. */
int relay_socket(const struct ip_address *address, int type, int protocol, bool on_host);
/* One for TCP on a guest's behalf, which is on the host for a loopback address. */
int relay_socket_for(const struct ip_address *address, struct relay_owner owner);
/* Starts to connect `fd`. Returns 0 even if that is still under way. */
int relay_socket_connect(int fd, const struct ip_endpoint *peer);
/* The view, with the host's addresses up to date. NULL if they cannot be read. */
const struct egress_view *relay_view(void);
/* The only way to a socket for the guest's traffic: checks the rules, and starts to connect. */
int relay_dial(int protocol, const struct ip_endpoint *peer, struct relay_owner owner,
	       struct verdict *verdict);

/* relay_throttle.c */

/* The most that should be moved at once. */
size_t throttle_quantum(const struct throttle *throttle);
/* Books `size` bytes, and returns when they may go. */
int64_t throttle_book(struct throttle *throttle, size_t size);
/* For datagrams, which do not wait: books them, or returns false if they should be dropped. */
bool throttle_admit(struct throttle *throttle, size_t size);

/* relay_pipe.c */

struct relay_pipe;

/* NULL if none is free. */
struct relay_pipe *relay_pipe_take(void);
/* Drops what is left in it. Accepts NULL. */
void relay_pipe_return(struct relay_pipe *pipe);
/* Reads a socket, and returns as recv() would, but with a negative errno. */
ssize_t relay_pipe_fill(struct relay_pipe *pipe, int fd);
/* Writes to a socket. Returns 0 once the pipe is empty. May raise SIGPIPE. */
int relay_pipe_drain(struct relay_pipe *pipe, int fd);
/* How many bytes it holds. Takes NULL. */
size_t relay_pipe_size(const struct relay_pipe *pipe);

/* relay_stream.c */

relay_handler relay_on_connect, relay_on_end, relay_on_reset;
/* Answers a RELAY_CONNECT with a socket that is connected or connecting, or with an error. */
void relay_stream_adopt(const struct relay_header *request, struct reader body, int fd,
			const struct verdict *verdict);
/* Takes over an accepted socket, and offers it to the guest as `offer` describes. `dialled` is
 * where the peer meant to connect, before any NAT; or NULL. */
void relay_stream_offer(int fd, struct relay_header offer, const struct ip_endpoint *dialled);
/* The sentry has gone: deliver the streams that it finished, and reset the rest. */
void relay_streams_close(void);
void relay_streams_abort(void);
void relay_streams_cut_revoked(void);
/* For a stream that may have gone: resets it, or notes a host that it has asked for. */
void relay_stream_cut(uint64_t id);
void relay_stream_note_name(uint64_t id, const char *name);

/* relay_requester.c */

/* Who opened a connection. All zeroes stands for anyone in the sandbox. */
struct requester {
	char container[NAME_MAX + 1], call[CALL_NAME_SIZE];
	uint32_t exec;
	int pid;
	struct egress_scope *scope; /* its container's rules and its execs', or NULL */
	size_t rules_held;
};

/* Reads the body of RELAY_CONNECT. Call requester_fini() whatever the result. */
int requester_read(struct reader *body, struct requester *requester);
void requester_fini(struct requester *requester);
/* Both ask the sandbox's rules and the requester's own. */
bool requester_needs_broker(const struct requester *requester, const struct ip_endpoint *peer,
			    const char *name);
struct inquiry_verdict requester_check(const struct requester *requester,
				       const struct ip_endpoint *peer,
				       const struct inquiry *inquiry);

/* relay_docket.c */

/* Borrows `server`, and takes over `requester`. Returns the broker's end of the docket. */
int docket_open(uint64_t stream, int server, const struct ip_endpoint *peer,
		const struct broker_target *target, struct requester *requester);
void dockets_cut_revoked(void);
bool dockets_are_open(void);
/* Records the requests that the broker has not reported on. */
void dockets_close(void);

/* relay_detour.c */

/* Whether there is a proxy, or someone to ask. Every outbound connection is then a detour. */
bool relay_has_detours(void);
/* Returns 0 if relay_stream_adopt() will follow, unless the connection is abandoned first. */
int detour_start(const struct relay_header *request, struct reader body);
void detour_abandon(uint64_t id);
void detours_abandon(void);

/* relay_placeholder.c */

/* The name that the address stands for, or NULL. It lasts until the leases change. */
const char *placeholder_name(const struct ip_address *address);
/* Whether the question gets a placeholder in place of a lookup, and that answer. */
bool placeholder_suits(const struct dns_question *question, const struct verdict *verdict);
enum dns_status placeholder_answer(const struct dns_question *question,
				   const struct verdict *verdict, struct buffer *records);

/* relay_proxy.c and relay_forward.c */

#define AUTHORITY_SIZE (HOSTNAME_SIZE + IP_TEXT_SIZE)

int proxy_open(const struct settings *settings, struct error *error);
bool proxy_is_set(void);
/* Whether it is the only way to a name, or to an address. A `port` of 0 stands for all. */
bool proxy_carries(const char *name, const struct ip_address *address, uint16_t port);
/* Returns a socket that leads to `name`, if there is one, or to the peer; or the guest's error. */
SUSPENDS int proxy_connect(const char *name, const struct ip_endpoint *peer,
			   struct relay_owner owner);
void proxy_add_login(struct buffer *head);
void proxy_report_answer(const char *subject, struct http_text status_line);
/* Takes over a new connection to the proxy, and returns as proxy_connect(). */
int forward_start(int connection, const char *authority, const struct ip_endpoint *peer);

/* relay_unix.c */

int relay_sockets_admit(const struct strv *texts, struct error *error);
relay_handler relay_on_socket, relay_on_socket_refused;

/* relay_remnant.c */

/* Takes over the sockets of an outbound stream that has ended in good order. `broker` may be -1. */
void remnant_keep(int server, int broker, const struct ip_endpoint *peer,
		  const struct egress_site *site);
size_t remnants_count(void);
void remnants_cut_revoked(void);
/* Resets a TCP connection now, whoever else holds its socket. */
void socket_sever(int fd);

/* relay_datagram.c */

relay_handler relay_on_datagram;
/* Passes on what has reached a bound socket, and lets the guest reply through it. */
void relay_datagrams_receive(int fd, const struct ip_endpoint *local);
void relay_datagrams_forget(int fd);
void relay_datagrams_cut_revoked(void);

/* relay_listen.c */

relay_handler relay_on_listen, relay_on_unlisten, relay_on_unlisten_all;
/* Begins to accept on the published ports. */
int relay_listeners_start(struct error *error);
void relay_listeners_close(void);

/* relay_lookup.c */

relay_handler relay_on_lookup;

/* relay_refusal.c */

relay_handler relay_on_refused;
/* Takes printable text. `advice` is a flag that would help, or without `has_fix` why none does. */
void relay_note_refusal(const char *subject, const char *advice, bool has_fix);

/* relay_secret.c */

/* Starts the broker if there are secrets, request rules or certificates to trust. */
int relay_secrets_open(const struct settings *settings, const int *fds, struct error *error);
/* Gives the sentry the certificates that guests are to trust, if there is a broker. */
int relay_announce_authority(void);
/* Has the broker read again those secrets for this host whose files have changed. */
void relay_secrets_renew(const char *name, uint16_t port);
void relay_secrets_close(void);
/* Fills in the secrets' ports, and returns the CA's certificate, which is empty without any. */
const struct buffer *relay_secrets_describe(struct relay_setup *setup);
/* Whether a secret goes to this port of `name`. NULL stands for any name, and 0 for any port. */
bool relay_secret_applies(const char *name, uint16_t port);
bool relay_has_broker(void);
/* Gives the broker a copy of the connection `server`, and of a docket. Returns the socket that
 * stands for the server. */
int relay_secret_intercept(int server, int docket, const struct broker_target *target);
