/*
 * The way out through an HTTP proxy. The warden speaks to it, so no guest sees the login, and asks
 * only for destinations that the rules have passed.
 */
#include <netdb.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/eventfd.h>

#include "base/auto.h"
#include "base/mutex.h"
#include "policy/http.h"
#include "policy/proxy.h"
#include "relay/conduit.h"
#include "relay/relay_core.h"

#define CONNECT_PATIENCE (10 * NS_PER_SECOND)
#define ANSWER_PATIENCE (120 * NS_PER_SECOND) /* it has a lookup and a connection to make */
#define ADDRESSES_LIFE (60 * NS_PER_SECOND)

enum {
	PROXY_ADDRESSES_MAX = 4,
	ANSWER_SIZE_MAX = 16 * KIB,
	STATUS_CLASS = 100,
	STATUS_SUCCESS = 200,
	STATUS_FORBIDDEN = 403,
	STATUS_METHOD_NOT_ALLOWED = 405,
	STATUS_SERVER_ERROR = 500,
};

struct addresses {
	struct ip_address items[PROXY_ADDRESSES_MAX];
	size_t count;
	int failure; /* of getaddrinfo() */
};

struct search {
	struct addresses found;
	int finished; /* an eventfd */
};

static struct proxy proxy;
static struct strv exceptions;

int proxy_open(const struct settings *settings, struct error *error)
{
	if (!settings->proxy)
		return settings->no_proxy.count
			       ? error_set(error, -EINVAL, "no-proxy has no effect without --proxy")
			       : 0;
	return proxy_parse(settings->proxy, &proxy, error)
		       ?: strv_extend(&exceptions, &settings->no_proxy);
}

bool proxy_is_set(void)
{
	return proxy.port;
}

bool proxy_carries(const char *name, const struct ip_address *address, uint16_t port)
{
	if (!proxy_is_set() || proxy_exceptions_cover(&exceptions, name, address, port))
		return false;
	if (!address)
		return true;
	for (const struct lease *lease = NULL;
	     (lease = lease_next(&relay.view.leases, address, lease));)
		if (proxy_exceptions_cover(&exceptions, lease->name, NULL, port))
			return false;
	return !ip_equal(address, &zone_host_alias);
}

void proxy_add_login(struct buffer *head)
{
	proxy_add_authorization(&proxy, head);
}

static void report(const char *what, const char *cause)
{
	relay_report_failure("proxy %s:%u: %s: %s", proxy.host, proxy.port, what, cause);
}

void proxy_report_answer(const char *subject, struct http_text line)
{
	const char *space = memchr(line.start, ' ', line.size);
	size_t skipped = space ? (size_t)(space + 1 - line.start) : 0;

	relay_report_failure("proxy %s:%u: it refused %s: %.*s", proxy.host, proxy.port, subject,
			     (int)(line.size - skipped), line.start + skipped);
}

/* The proxy's name is the operator's, so it is looked up as the host would, on a thread. */
static void *search_run(void *argument)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_STREAM };
	struct search *search = argument;
	struct addresses *found = &search->found;
	struct addrinfo *all = NULL;

	found->failure = getaddrinfo(proxy.host, NULL, &hints, &all);
	for (struct addrinfo *one = all; one && found->count < PROXY_ADDRESSES_MAX;
	     one = one->ai_next)
		found->items[found->count++] =
			ip_endpoint_from_sockaddr((void *)one->ai_addr).address;
	if (all)
		freeaddrinfo(all);
	eventfd_write(search->finished, 1);
	return NULL;
}

static struct addresses search_addresses(void)
{
	AUTO(close) int finished = eventfd(0, EFD_CLOEXEC);
	struct search search = { { .failure = EAI_MEMORY }, finished };
	pthread_t thread;

	if (finished >= 0 && pthread_create(&thread, NULL, search_run, &search) == 0) {
		loop_wait_fd(finished, EPOLLIN, NO_DEADLINE);
		pthread_join(thread, NULL);
	}
	return search.found;
}

static struct addresses current_addresses(void)
{
	static struct mutex searching;
	static struct addresses known;
	static int64_t fresh_until;
	int64_t asked_at = clock_now();

	MUTEX_GUARD(&searching);
	if (asked_at > fresh_until) {
		known = search_addresses();
		fresh_until = clock_now() + (known.count ? ADDRESSES_LIFE : 0);
	}
	return known;
}

static int dial_at(const struct ip_address *address, struct relay_owner owner)
{
	AUTO(close) int fd = relay_socket_for(address, owner);

	return fd < 0 ? fd
		      : relay_socket_connect(fd, &(struct ip_endpoint){ *address, proxy.port })
				?: conduit_await_connection(fd, clock_now() + CONNECT_PATIENCE) ?: fd_take(&fd);
}

static int dial(struct relay_owner owner)
{
	struct addresses addresses = current_addresses();
	int result = -ENOENT;

	for (size_t i = 0; i < addresses.count && result < 0; i++)
		result = dial_at(&addresses.items[i], owner);
	if (result < 0)
		report("cannot connect",
		       addresses.count ? strerror(-result) : gai_strerror(addresses.failure));
	return result < 0 ? -ECONNREFUSED : result;
}

/* Takes nothing that follows the head, since the server may speak first. */
static ssize_t head_receive(int fd, char bytes[static ANSWER_SIZE_MAX])
{
	int64_t deadline = clock_now() + ANSWER_PATIENCE;

	for (size_t size = 0; size < ANSWER_SIZE_MAX;) {
		ssize_t seen = conduit_receive(fd, bytes + size, ANSWER_SIZE_MAX - size, MSG_PEEK,
					       deadline);

		if (seen <= 0)
			return seen ?: -ECONNRESET;

		size_t whole = http_head_size(bytes, size + (size_t)seen, size);
		size_t wanted = whole ? whole - size : (size_t)seen;
		if (recv(fd, bytes + size, wanted, MSG_DONTWAIT) != (ssize_t)wanted)
			return -ECONNRESET;
		if (whole)
			return (ssize_t)whole;
		size += wanted;
	}
	return -EMSGSIZE;
}

/* Many proxies tunnel only to port 443, and want plain HTTP as requests of its own. */
static bool wants_requests(int status, uint16_t port)
{
	return port == PORT_HTTP &&
	       (status == STATUS_FORBIDDEN || status == STATUS_METHOD_NOT_ALLOWED);
}

/* Returns 0, -EPROTOTYPE if the proxy wants requests, or the guest's error. */
static int tunnel_open(int fd, const char *authority, uint16_t port)
{
	AUTO(buffer_fini) struct buffer request = { 0 };
	char bytes[ANSWER_SIZE_MAX];
	struct http_head answer;

	buffer_printf(&request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", authority, authority);
	proxy_add_login(&request);
	buffer_add_text(&request, "\r\n");
	if (request.failed)
		return -ENOBUFS;

	ssize_t size = conduit_send(fd, request.data, request.size, clock_now() + CONNECT_PATIENCE)
			       ?: head_receive(fd, bytes);
	if (size < 0 || !http_response_parse(bytes, (size_t)size, &answer)) {
		report("no answer", size < 0 ? strerror((int)-size) : "it does not speak HTTP");
		return -ECONNREFUSED;
	}
	if (answer.status / STATUS_CLASS == STATUS_SUCCESS / STATUS_CLASS)
		return 0;
	if (wants_requests(answer.status, port))
		return -EPROTOTYPE;
	proxy_report_answer(authority, answer.line);
	return answer.status >= STATUS_SERVER_ERROR ? -EHOSTUNREACH : -ECONNREFUSED;
}

int proxy_connect(const char *name, const struct ip_endpoint *peer, struct relay_owner owner)
{
	char authority[AUTHORITY_SIZE];

	if (name)
		snprintf(authority, sizeof(authority), "%s:%u", name, peer->port);
	else
		ip_endpoint_format(peer, authority);

	AUTO(close) int fd = dial(owner);
	int result = fd < 0 ? fd : tunnel_open(fd, authority, peer->port);

	if (result != -EPROTOTYPE)
		return result ?: fd_take(&fd);
	fd_close(&fd);
	fd = dial(owner);
	return fd < 0 ? fd : forward_start(fd_take(&fd), authority, peer);
}
