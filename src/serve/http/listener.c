#include "serve/http/listener.h"

#include "base/clock.h"
#include "base/io.h"
#include "base/list.h"
#include "serve/http/exchange.h"

#include <netinet/tcp.h>
#include <pthread.h>

/* Half is for the head of a request, or for a piece of its body. */
#define CONNECTION_MEMORY (128 * KIB)
#define THREAD_STACK_SIZE (256 * KIB)
#define FIRST_HEAD_PATIENCE (10 * NS_PER_SECOND)
#define NEXT_HEAD_PATIENCE (SILENCE_SECONDS * NS_PER_SECOND)
#define DISCARD_PATIENCE (10 * NS_PER_SECOND)
#define DISCARD_DECLARED_MAX MIB
#define LINGER_PATIENCE (2 * NS_PER_SECOND)
#define PROBE_SECONDS 30
#define PROBES 3

/* One connection. */
struct peer {
	struct list link; /* in `waiting`, while the server works on no request of its */
	int socket;
	int64_t deadline;
};

static struct {
	struct listener_options options;
	pthread_mutex_t lock; /* for the rest */
	struct list waiting; /* those that have waited longest come first */
	struct listener_counts counts;
} listener = { .lock = PTHREAD_MUTEX_INITIALIZER, .waiting = LIST_INIT(listener.waiting) };

static struct peer *peer_of(struct MHD_Connection *connection)
{
	return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
		->socket_context;
}

static int socket_of(struct MHD_Connection *connection)
{
	return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

/* With the lock. Its thread then sees the end of the stream, and closes it. */
static void peer_cut(struct peer *peer)
{
	shutdown(peer->socket, SHUT_RDWR);
	list_remove(&peer->link);
}

/* Gives it so long for what it should send. With 0, the server has a request of its to work on. */
static void peer_await(struct peer *peer, int64_t patience)
{
	if (!peer)
		return;
	pthread_mutex_lock(&listener.lock);
	list_remove(&peer->link);
	peer->deadline = clock_now() + patience;
	if (patience)
		list_append(&listener.waiting, &peer->link);
	pthread_mutex_unlock(&listener.lock);
}

void listener_sweep(void)
{
	int64_t now = clock_now();

	pthread_mutex_lock(&listener.lock);
	list_for_each_safe(struct peer, peer, &listener.waiting, link)
		if (peer->deadline < now)
			peer_cut(peer);
	pthread_mutex_unlock(&listener.lock);
}

/* Idle connections give way when the server is nearly full, so they cannot keep others out. */
static void count_connection(int change)
{
	unsigned crowded = listener.options.connections_max - listener.options.connections_max / 4;

	pthread_mutex_lock(&listener.lock);
	listener.counts.connections += change;
	if (change > 0 && listener.counts.connections > crowded &&
	    !list_is_empty(&listener.waiting))
		peer_cut(container_of(listener.waiting.next, struct peer, link));
	pthread_mutex_unlock(&listener.lock);
}

static void on_connection(UNUSED void *context, struct MHD_Connection *connection, void **state,
			  enum MHD_ConnectionNotificationCode event)
{
	struct peer *peer = *state;

	if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
		peer_await(peer, 0);
		free(peer);
		count_connection(-1);
		return;
	}
	count_connection(1);
	*state = peer = calloc(1, sizeof(*peer));
	if (!peer)
		return;
	peer->socket = socket_of(connection);
	list_init(&peer->link);
	peer_await(peer, FIRST_HEAD_PATIENCE);
}

static void *on_target(UNUSED void *context, const char *target, struct MHD_Connection *connection)
{
	size_t size = strlen(target ?: "") + 1;
	struct exchange *exchange = calloc(1, sizeof(*exchange) + size);

	if (!exchange)
		return NULL;
	exchange->request = (struct request){ .target = memcpy(exchange + 1, target ?: "", size),
					      .connection = connection,
					      .server = listener.options.server };
	exchange->socket = socket_of(connection);
	return exchange;
}

static void handler_main(void *argument)
{
	struct exchange *exchange = argument;
	struct error error = { 0 };

	answer_conclude(exchange, listener.options.handle(&exchange->request, &error), &error);
}

static enum MHD_Result answer_queue(struct exchange *exchange)
{
	if (!exchange->response)
		return MHD_NO;
	peer_await(peer_of(exchange->request.connection), 0);
	pthread_mutex_lock(&listener.lock);
	listener.counts.answers[MIN(exchange->status / MHD_HTTP_CONTINUE, STATUS_CLASSES - 1)]++;
	pthread_mutex_unlock(&listener.lock);
	return MHD_queue_response(exchange->request.connection, exchange->status,
				  exchange->response);
}

/* The library can answer only before a body or after it, and closes the connection in the first
 * case. So a body that is not wanted is still read, unless it is long or has yet to be asked for.
 */
static bool is_body_worth_skipping(const struct request *request)
{
	const char *declared = request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);

	return request_header(request, MHD_HTTP_HEADER_EXPECT) ||
	       (declared && strtoull(declared, NULL, DECIMAL) > DISCARD_DECLARED_MAX);
}

/* If the handler then wants no more of the body, the rest must come soon. */
static void handler_feed(struct exchange *exchange)
{
	exchange_resume(exchange);
	if (exchange->wait != WAITS_FOR_BODY)
		peer_await(peer_of(exchange->request.connection), DISCARD_PATIENCE);
}

static enum MHD_Result take_head(struct exchange *exchange, const char *method)
{
	peer_await(peer_of(exchange->request.connection), 0);
	exchange->request.method = method;
	exchange->handler = coroutine_new(handler_main, exchange);
	if (!exchange->handler)
		return MHD_NO;
	handler_feed(exchange);
	return exchange->wait != WAITS_FOR_BODY && is_body_worth_skipping(&exchange->request)
		       ? answer_queue(exchange)
		       : MHD_YES;
}

static enum MHD_Result take_piece(struct exchange *exchange, const char *piece, size_t size)
{
	if (exchange->wait == WAITS_FOR_BODY) {
		exchange->input = piece;
		exchange->input_size = size;
		handler_feed(exchange);
	}
	return MHD_YES;
}

static enum MHD_Result on_request(UNUSED void *context, UNUSED struct MHD_Connection *connection,
				  UNUSED const char *path, const char *method,
				  UNUSED const char *version, const char *piece, size_t *size,
				  void **state)
{
	struct exchange *exchange = *state;
	size_t taken = *size;

	if (!exchange)
		return MHD_NO;
	if (!exchange->handler)
		return take_head(exchange, method);
	*size = 0;
	if (taken)
		return take_piece(exchange, piece, taken);
	exchange->input_has_ended = true;
	if (exchange->wait == WAITS_FOR_BODY)
		exchange_resume(exchange);
	return answer_queue(exchange);
}

/* To close a socket with input unread would reset it, and the client might lose the answer. */
static void linger(int socket)
{
	int64_t deadline = clock_now() + LINGER_PATIENCE;

	shutdown(socket, SHUT_WR);
	while (io_await_input(socket, deadline) == 0 && clock_now() < deadline &&
	       recv(socket, NULL, MIB, MSG_TRUNC | MSG_DONTWAIT) > 0)
		continue;
}

static void on_end(UNUSED void *context, struct MHD_Connection *connection, void **state,
		   enum MHD_RequestTerminationCode cause)
{
	struct exchange *exchange = TAKE(*state);

	if (!exchange)
		return;
	exchange->client_is_gone = true;
	if (exchange->handler)
		coroutine_resume(exchange->handler);
	if (exchange->take_over)
		exchange->take_over(exchange->taker_context, NULL);
	if (cause == MHD_REQUEST_TERMINATED_COMPLETED_OK && !exchange->input_has_ended)
		linger(exchange->socket);
	if (exchange->response)
		MHD_destroy_response(exchange->response);
	coroutine_free(exchange->handler);
	strv_fini(&exchange->headers);
	free(exchange);
	if (cause == MHD_REQUEST_TERMINATED_COMPLETED_OK)
		peer_await(peer_of(connection), NEXT_HEAD_PATIENCE);
}

static int option_set(int socket, int level, int name, int value)
{
	return setsockopt(socket, level, name, &value, sizeof(value));
}

/* Connections inherit the probes, which find a client that has vanished without a word. */
int listener_bind(struct ip_endpoint *endpoint, struct error *error)
{
	int family = ip_family(&endpoint->address);
	AUTO(close) int fd = socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	char text[IP_TEXT_SIZE];
	union ip_sockaddr address;
	socklen_t size = ip_endpoint_to_sockaddr(endpoint, family, &address);

	if (fd < 0 || option_set(fd, SOL_SOCKET, SO_REUSEADDR, true) < 0 ||
	    option_set(fd, SOL_SOCKET, SO_KEEPALIVE, true) < 0 ||
	    option_set(fd, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_SECONDS) < 0 ||
	    option_set(fd, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_SECONDS) < 0 ||
	    option_set(fd, IPPROTO_TCP, TCP_KEEPCNT, PROBES) < 0 ||
	    bind(fd, &address.any, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
	    getsockname(fd, &address.any, &size) < 0)
		return error_errno(error, "cannot listen on %s",
				   ip_endpoint_format(endpoint, text));
	*endpoint = ip_endpoint_from_sockaddr(&address);
	return fd_take(&fd);
}

int listener_start(const struct listener_options *options, struct error *error)
{
	unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION |
			 MHD_USE_ITC | MHD_ALLOW_UPGRADE | (options->certificate ? MHD_USE_TLS : 0);
	struct MHD_OptionItem settings[] = {
		{ MHD_OPTION_LISTEN_SOCKET, options->socket, NULL },
		{ MHD_OPTION_CONNECTION_LIMIT, options->connections_max, NULL },
		{ MHD_OPTION_CONNECTION_TIMEOUT, SILENCE_SECONDS, NULL },
		{ MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY, NULL },
		{ MHD_OPTION_THREAD_STACK_SIZE, THREAD_STACK_SIZE, NULL },
		{ MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, NULL },
		{ MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)on_target, NULL },
		{ MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_end, NULL },
		{ options->certificate ? MHD_OPTION_HTTPS_MEM_CERT : MHD_OPTION_END, 0,
		  (char *)options->certificate },
		{ MHD_OPTION_HTTPS_MEM_KEY, 0, (char *)options->private_key },
		{ MHD_OPTION_END, 0, NULL },
	};

	listener.options = *options;
	if (MHD_start_daemon(flags, 0, NULL, NULL, on_request, NULL, MHD_OPTION_ARRAY, settings,
			     MHD_OPTION_END))
		return 0;
	return error_set(error, -EINVAL, "cannot start the HTTP server%s",
			 options->certificate ? "; are the certificate and its key a pair, in PEM?"
					      : "");
}

struct listener_counts listener_count(void)
{
	pthread_mutex_lock(&listener.lock);

	struct listener_counts counts = listener.counts;

	pthread_mutex_unlock(&listener.lock);
	return counts;
}
