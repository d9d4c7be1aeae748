/*
 * Asking the upstream name servers.
 *
 * The guest's C library has a patience of its own, and a slow server that knows a name must beat a
 * quick one that does not. So a query begins with the server that the guest addressed, if that is
 * one of ours, and gives it most of the configured timeout. It then asks the next as well, and goes
 * on listening to all that it has asked. A server that fails outright is passed at once.
 */
#include "relay/upstream.h"

#include <fcntl.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "base/auto.h"
#include "base/io.h"
#include "oci/config.h"
#include "policy/settings.h"
#include "relay/relay_core.h"
#include "relay/resolv_conf.h"

#define RESOLV_CONF "/etc/resolv.conf"
#define RESOLV_CONF_MAX (64 * KIB)

/* For each second of the timeout: how long a server has the question to itself. */
#define HEAD_START (600 * NS_PER_MS)

/* The last server asked gets at least this long, whatever the timeout. */
#define LAST_WAIT_MIN (5 * NS_PER_SECOND)

/* The exchange with one server. It is open while its watch is active. */
struct exchange {
	struct query *query;
	struct watch watch;
	struct ip_endpoint local;
	bool over_stream;
	struct buffer response;
};

struct query {
	struct list link;
	struct upstream_request request;
	struct exchange exchanges[NAMESERVERS_MAX];
	size_t first; /* the server that is asked first */
	size_t turns; /* how many times one has been asked */
	struct timer next_turn;
};

static struct resolv_conf conf = RESOLV_CONF_DEFAULTS;
static struct nameserver chosen; /* by --dns; its port is 0 without */
static char *engines_file;
static bool servers_are_hosts;
static struct list queries = LIST_INIT(queries);
static size_t query_count;

int upstream_locate(const struct settings *settings, const struct oci_config *config,
		    struct error *error)
{
	if (settings->dns && !nameserver_parse(settings->dns, &chosen))
		return error_set(error, -EINVAL, "dns: \"%s\" is not ADDRESS[:PORT]",
				 settings->dns);

	/* The image's own file is never read: it would let the image choose where queries go. */
	for (size_t i = config->mount_count; i-- > 0;) {
		const struct oci_mount *mount = &config->mounts[i];

		if (strcmp(mount->destination, RESOLV_CONF) == 0 && mount->source) {
			engines_file = strdup(mount->source);
			return engines_file ? 0 : error_wrap(error, -ENOMEM, "dns");
		}
	}
	return 0;
}

static int conf_read(const char *path)
{
	AUTO(buffer_fini) struct buffer text = { .limit = RESOLV_CONF_MAX };

	return io_read_file(AT_FDCWD, path, &text) < 0 ? 0 : resolv_conf_parse(&conf, text.data);
}

int upstream_load(struct strv *search)
{
	AUTO(free) char *path = TAKE(engines_file);
	int result = path ? conf_read(path) : 0;

	servers_are_hosts = !conf.server_count;
	if (result == 0 && servers_are_hosts)
		result = conf_read(RESOLV_CONF);
	*search = conf.search;
	conf.search = (struct strv){ 0 };

	if (chosen.endpoint.port) {
		conf.server_count = 0;
		conf.servers[conf.server_count++] = chosen;
		servers_are_hosts = false;
	} else if (!conf.server_count) {
		conf.servers[conf.server_count++].endpoint =
			(struct ip_endpoint){ ipv4_loopback, DNS_PORT };
	}
	return result;
}

bool upstream_is_asking(int protocol, const struct ip_endpoint *endpoint)
{
	list_for_each(struct query, query, &queries, link) {
		for (size_t i = 0; i < conf.server_count; i++) {
			const struct exchange *exchange = &query->exchanges[i];

			if (exchange->watch.active &&
			    ip_endpoint_equal(&exchange->local, endpoint) &&
			    exchange->over_stream == (protocol == IPPROTO_TCP))
				return true;
		}
	}
	return false;
}

/* The index of an interface, given by name or number, in the socket's own namespace; or 0. */
static uint32_t zone_index(int fd, const char *zone)
{
	struct ifreq request = { 0 };

	memcpy(request.ifr_name, zone, NAMESERVER_ZONE_SIZE);
	return ioctl(fd, SIOCGIFINDEX, &request) == 0 ? (uint32_t)request.ifr_ifindex
						      : (uint32_t)strtoul(zone, NULL, 10);
}

/* Returns a socket that has begun to connect. */
static int server_dial(const struct nameserver *server, int type, struct ip_endpoint *local)
{
	const struct ip_address *ip = &server->endpoint.address;
	bool on_host = servers_are_hosts && (ip_is_loopback(ip) || server->zone[0]);
	AUTO(close) int fd = relay_socket(ip, type, 0, on_host);
	union ip_sockaddr address;
	socklen_t size = ip_endpoint_to_sockaddr(&server->endpoint, ip_family(ip), &address);

	if (fd < 0)
		return fd;
	if (server->zone[0])
		address.v6.sin6_scope_id = zone_index(fd, server->zone);
	if ((connect(fd, &address.any, size) < 0 && errno != EINPROGRESS) ||
	    getsockname(fd, &address.any, &size) < 0)
		return -errno;
	*local = ip_endpoint_from_sockaddr(&address);
	return fd_take(&fd);
}

static void exchange_close(struct exchange *exchange)
{
	if (!exchange->watch.active)
		return;
	watch_remove(&exchange->watch);
	close(exchange->watch.fd);
	buffer_fini(&exchange->response);
}

static int exchange_send(struct exchange *exchange)
{
	AUTO(buffer_fini) struct buffer message = { 0 };
	uint16_t length = 0;

	buffer_add(&message, &length, sizeof(length));
	dns_question_build(&exchange->query->request.question, &message);
	if (message.failed)
		return -ENOMEM;
	length = htons((uint16_t)(message.size - sizeof(length)));
	memcpy(message.data, &length, sizeof(length));
	if (!exchange->over_stream)
		buffer_consume(&message, sizeof(length));
	if (send(exchange->watch.fd, message.data, message.size, MSG_NOSIGNAL) < 0)
		return -errno;
	return watch_change(&exchange->watch, EPOLLIN);
}

/* Returns the status, -EAGAIN while there is none yet, or another negative errno. */
static int exchange_receive(struct exchange *exchange, struct buffer *records)
{
	struct buffer *response = &exchange->response;
	void *room = buffer_reserve(response, DNS_MESSAGE_MAX);

	if (!room)
		return -ENOMEM;

	ssize_t size = recv(exchange->watch.fd, room, DNS_MESSAGE_MAX, 0);
	if (size < 0)
		return -errno;
	if (size == 0 && exchange->over_stream)
		return -ENODATA;
	buffer_commit(response, (size_t)size);

	struct reader message = reader_of(response->data, response->size);
	if (exchange->over_stream)
		message = reader_slice(&message, reader_be16(&message));
	if (message.failed)
		return -EAGAIN;

	int status = dns_response_parse(&exchange->query->request.question, message.next,
					message.left, records);
	if (status != -EBADMSG)
		return status;

	/* A forgery must not end the wait for the real response. */
	if (!relay_channel_is_congested(&relay.channel))
		relay_tell(&(struct relay_header){ .kind = RELAY_MALFORMED }, NULL, 0, -1);
	buffer_clear(response);
	return -EAGAIN;
}

static void exchange_ready(struct watch *watch, uint32_t events);

/* Asks, or asks again. The question goes when the socket is writable. */
static int exchange_ask(struct exchange *exchange, bool over_stream)
{
	if (exchange->watch.active && exchange->over_stream)
		return 0;
	if (exchange->watch.active && !over_stream)
		return watch_change(&exchange->watch, EPOLLOUT);
	exchange_close(exchange);
	exchange->over_stream = over_stream;

	const struct nameserver *server = &conf.servers[exchange - exchange->query->exchanges];
	AUTO(close)
	int fd = server_dial(server, over_stream ? SOCK_STREAM : SOCK_DGRAM, &exchange->local);
	int result = fd < 0 ? fd : watch_add(&exchange->watch, fd, EPOLLOUT, exchange_ready);

	if (result == 0)
		fd_take(&fd);
	return result;
}

static void query_finish(struct query *query, enum dns_status status, const struct buffer *records)
{
	for (size_t i = 0; i < conf.server_count; i++)
		exchange_close(&query->exchanges[i]);
	timer_cancel(&query->next_turn);
	list_remove(&query->link);
	query_count--;
	query->request.answered(&query->request, status, records);
	free(query);
}

static void query_give_up(struct timer *timer)
{
	query_finish(container_of(timer, struct query, next_turn), DNS_SERVFAIL,
		     &(struct buffer){ 0 });
}

static bool query_is_listening(const struct query *query)
{
	for (size_t i = 0; i < conf.server_count; i++)
		if (query->exchanges[i].watch.active)
			return true;
	return false;
}

/* Asks the next server that can be asked. A guest that wants TCP gets it once UDP has failed. */
static void query_take_turn(struct timer *timer)
{
	struct query *query = container_of(timer, struct query, next_turn);
	size_t rounds = MAX(conf.attempts, 1U + query->request.over_stream);

	while (query->turns < rounds * conf.server_count) {
		size_t server = (query->first + query->turns) % conf.server_count;
		bool again = query->turns++ >= conf.server_count;

		if (exchange_ask(&query->exchanges[server],
				 conf.over_stream || (again && query->request.over_stream)) == 0) {
			timer_arm(timer, clock_now() + conf.timeout * HEAD_START, query_take_turn);
			return;
		}
	}

	int64_t last_wait = MAX(conf.timeout * NS_PER_SECOND, LAST_WAIT_MIN);
	timer_arm(timer, query_is_listening(query) ? clock_now() + last_wait : 0, query_give_up);
}

static void exchange_ready(struct watch *watch, uint32_t events)
{
	struct exchange *exchange = container_of(watch, struct exchange, watch);
	AUTO(buffer_fini) struct buffer records = { 0 };
	int status = events & EPOLLOUT ? exchange_send(exchange) ?: -EAGAIN
				       : exchange_receive(exchange, &records);

	if (status == -EMSGSIZE && !exchange->over_stream)
		status = exchange_ask(exchange, true) ?: -EAGAIN;
	if (status == DNS_NOERROR || status == DNS_NXDOMAIN) {
		query_finish(exchange->query, (enum dns_status)status, &records);
	} else if (status != -EAGAIN) {
		exchange_close(exchange);
		query_take_turn(&exchange->query->next_turn);
	}
}

unsigned upstream_ndots(void)
{
	return conf.ndots;
}

int upstream_ask(const struct upstream_request *request)
{
	AUTO(free)
	struct query *query = query_count < RELAY_LOOKUPS_MAX ? calloc(1, sizeof(*query)) : NULL;

	if (!query)
		return -ENOBUFS;
	query->request = *request;
	if (getrandom(&query->request.question.id, sizeof(request->question.id), 0) < 0)
		return -errno;
	for (size_t i = conf.server_count; i-- > 0;) {
		query->exchanges[i].query = query;
		if (ip_equal(&conf.servers[i].endpoint.address, &request->server))
			query->first = i;
	}
	list_append(&queries, &query->link);
	query_count++;
	query_take_turn(&TAKE(query)->next_turn);
	return 0;
}
