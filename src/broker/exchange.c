#include "broker/exchange.h"

#include <openssl/x509v3.h>
#include <sys/socket.h>

#include "base/auto.h"
#include "base/channel.h"

#define HANDSHAKE_TIME (60 * NS_PER_SECOND)

enum {
	EXCHANGES_MAX = 1024
};

static unsigned exchange_count;

static void exchange_put(struct exchange *exchange)
{
	if (--exchange->fibers)
		return;
	tls_fini(&exchange->guest);
	tls_fini(&exchange->server);
	free(exchange);
	exchange_count--;
}

static void exchange_stop(struct exchange *exchange)
{
	exchange->over = true;
	waitq_wake(&exchange->progress, WAIT_ANY);
	tls_cancel(&exchange->guest);
	tls_cancel(&exchange->server);
}

ssize_t exchange_read_head(struct tls *from)
{
	for (size_t seen = 0;;) {
		size_t size = http_head_size(from->input.data, from->input.size, seen);

		if (MAX(size, seen) > HTTP_HEAD_MAX)
			return -EBADMSG;
		if (size)
			return (ssize_t)size;
		seen = from->input.size;

		int result = tls_read(from);
		if (result < 0)
			return result;
	}
}

void exchange_complain(struct exchange *exchange, const char *cause)
{
	AUTO(buffer_fini) struct buffer body = { 0 };
	AUTO(buffer_fini) struct buffer response = { 0 };

	buffer_printf(&body, "picket: %s: %s\n", exchange->target.host, cause);
	buffer_printf(&response,
		      "HTTP/1.1 502 Bad Gateway\r\nConnection: close\r\n"
		      "Content-Type: text/plain\r\nContent-Length: %zu\r\n\r\n",
		      body.size);
	buffer_add(&response, body.data, body.size);
	if (tls_write(&exchange->guest, response.data, response.size) == 0)
		tls_end(&exchange->guest);
}

static int server_handshake(struct exchange *exchange, int64_t deadline)
{
	SSL *ssl = exchange->server.ssl;
	char *host = exchange->target.host;
	struct ip_address address;

	SSL_set_connect_state(ssl);
	SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	if (!SSL_set1_host(ssl, host) ||
	    (ip_parse(host, &address) < 0 && !SSL_set_tlsext_host_name(ssl, host)))
		return -ENOMEM;
	return tls_handshake(&exchange->server, deadline);
}

static bool is_issuer_unknown(long verification)
{
	return verification == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY ||
	       verification == X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE ||
	       verification == X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT ||
	       verification == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN;
}

/* An alert cannot say why. All the words are OpenSSL's or Picket's, and none the server's. */
static void rejection_report(const struct exchange *exchange, int result, long verification)
{
	AUTO(buffer_fini) struct buffer line = { .limit = BROKER_COMPLAINT_MAX };

	buffer_printf(&line, "--secret: the broker rejected %s:%u: ", exchange->target.host,
		      exchange->target.port);
	if (verification != X509_V_OK)
		buffer_printf(&line, "its certificate does not verify: %s",
			      X509_verify_cert_error_string(verification));
	else if (result == -ETIMEDOUT)
		buffer_add_text(&line, "it did not finish the TLS handshake in time");
	else
		buffer_printf(&line, "the TLS handshake failed: %s",
			      exchange->server.fault ?: "the connection was closed");
	if (is_issuer_unknown(verification))
		buffer_add_text(&line, "; to trust a private CA, set SSL_CERT_FILE on the host");
	if (!line.failed)
		channel_send(STDIN_FILENO, line.data, line.size, NULL, 0, MSG_DONTWAIT);
}

static int handshakes(struct exchange *exchange)
{
	int64_t deadline = clock_now() + HANDSHAKE_TIME;
	int result = server_handshake(exchange, deadline);

	SSL_set_accept_state(exchange->guest.ssl);
	if (result == 0)
		return tls_handshake(&exchange->guest, deadline);

	/* The guest's handshake fails too, as it would have without the broker. */
	long verification = SSL_get_verify_result(exchange->server.ssl);
	rejection_report(exchange, result, verification);
	SSL_set_app_data(exchange->guest.ssl, &verification);
	tls_handshake(&exchange->guest, deadline);
	return result;
}

static void requests_run(void *argument)
{
	struct exchange *exchange = argument;
	int result = requests_forward(exchange);

	/* A guest that has only finished writing still wants its responses. */
	if (result == -ENODATA && !exchange->over) {
		tls_end(&exchange->server);
		tls_await_hang_up(&exchange->guest);
	}
	/* A server that has stopped reading may still have a response on its way. */
	if (result != -EPIPE)
		exchange_stop(exchange);
	exchange_put(exchange);
}

static void exchange_run(void *argument)
{
	struct exchange *exchange = argument;

	if (handshakes(exchange) == 0 && fiber_start(requests_run, exchange)) {
		exchange->fibers++;
		if (responses_forward(exchange) == -ENODATA)
			tls_end(&exchange->guest);
		exchange_stop(exchange);
	}
	exchange_put(exchange);
}

void exchange_start(const struct broker *broker, const struct broker_target *target, int guest,
		    int server)
{
	struct exchange *exchange =
		exchange_count < EXCHANGES_MAX ? calloc(1, sizeof(*exchange)) : NULL;

	if (!exchange) {
		close(guest);
		close(server);
		return;
	}
	exchange_count++;
	exchange->broker = broker;
	exchange->target = *target;
	exchange->fibers = 1;
	waitq_init(&exchange->progress);

	int guest_result = tls_init(&exchange->guest, broker->for_guests, guest);
	int server_result = tls_init(&exchange->server, broker->for_servers, server);
	if (guest_result < 0 || server_result < 0 ||
	    !authority_vouch(&broker->authority, exchange->guest.ssl, target->host) ||
	    !fiber_start(exchange_run, exchange))
		exchange_put(exchange);
}
