#include "broker/exchange.h"

#include "base/auto.h"
#include "broker/remote.h"

#define HANDSHAKE_TIME (60 * NS_PER_SECOND)
#define HTTP2_FIRST_WORD "PRI "

enum {
	EXCHANGES_MAX = 1024
};

static unsigned exchange_count;

static void exchange_free(struct exchange *exchange)
{
	tls_fini(&exchange->guest);
	tls_fini(&exchange->server);
	docket_fini(&exchange->docket);
	free(exchange);
	exchange_count--;
}

const struct vault *exchange_vault(const struct exchange *exchange)
{
	const struct broker_target *target = &exchange->target;
	const struct vault *vault = &exchange->broker->vault;

	return !target->is_plain && vault_applies(vault, target->host, target->port) ? vault : NULL;
}

void exchange_judge(struct exchange *exchange, const struct http_head *head, struct hearing *out)
{
	struct inquiry *inquiry = &out->note.inquiry;
	char *host = exchange->target.host;
	struct http_text target = { "", 0 };

	if (head) {
		target = inquiry_read(head, host, exchange->target.port, inquiry);
	} else {
		*inquiry = (struct inquiry){ .doubt = INQUIRY_MALFORMED };
		stpcpy(inquiry->host, host);
	}
	out->target = (struct buffer){ 0 };
	buffer_printf(&out->target, "%s%.*s", !target.size || target.start[0] == '?' ? "/" : "",
		      (int)target.size, target.start);
	docket_ask(&exchange->docket, &out->note, &out->ruling);
	if (!out->ruling.status)
		stpcpy(host, inquiry->host);
}

void exchange_explain(const char *reason, struct buffer *body)
{
	buffer_printf(body, "picket: %s\n", reason);
}

static void offer_read(struct exchange *exchange)
{
	const unsigned char *bytes = NULL;
	size_t size = 0;

	SSL_client_hello_get0_ext(exchange->guest.ssl,
				  TLSEXT_TYPE_application_layer_protocol_negotiation, &bytes,
				  &size);

	struct reader names = reader_of(bytes, size);
	for (reader_be16(&names); names.left && !names.failed;) {
		struct reader name = reader_slice(&names, reader_u8(&names));
		struct http_text text = { (const char *)name.next, name.failed ? 0 : name.left };

		exchange->offers_http1 |= http_text_is(text, "http/1.1");
		exchange->offers_http2 |= http_text_is(text, "h2");
	}
}

/* The hello is put off until the server has had its say. If that has failed, the guest's handshake
 * fails too, as it would have without the broker. */
static int hello_received(SSL *ssl, int *alert, UNUSED void *context)
{
	struct exchange *exchange = SSL_get_app_data(ssl);

	if (!exchange->has_met_server) {
		offer_read(exchange);
		return SSL_CLIENT_HELLO_RETRY;
	}
	*alert = exchange->alert;
	return *alert ? SSL_CLIENT_HELLO_ERROR : SSL_CLIENT_HELLO_SUCCESS;
}

static int protocol_select(SSL *ssl, const unsigned char **chosen, unsigned char *size,
			   UNUSED const unsigned char *offered, UNUSED unsigned offered_size,
			   UNUSED void *context)
{
	const struct exchange *exchange = SSL_get_app_data(ssl);
	bool is_http2 = remote_chose_http2(exchange);
	const char *name = is_http2 ? ALPN_HTTP2 : ALPN_HTTP1;

	*size = (unsigned char)name[0];
	*chosen = (const unsigned char *)name + 1;
	return is_http2 || exchange->offers_http1 ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

void exchange_prepare(SSL_CTX *for_guests)
{
	SSL_CTX_set_alpn_select_cb(for_guests, protocol_select, NULL);
	SSL_CTX_set_client_hello_cb(for_guests, hello_received, NULL);
}

static int handshakes(struct exchange *exchange)
{
	int64_t deadline = clock_now() + HANDSHAKE_TIME;
	SSL *ssl = exchange->guest.ssl;

	SSL_set_accept_state(ssl);
	if (!SSL_set_app_data(ssl, exchange) ||
	    !authority_vouch(&exchange->broker->authority, ssl, exchange->target.host) ||
	    tls_handshake(&exchange->guest, deadline) != -EINPROGRESS)
		return -EPROTO;

	int server_result = remote_handshake(exchange, deadline);
	exchange->has_met_server = true;

	int guest_result = tls_handshake(&exchange->guest, deadline);
	return server_result ?: guest_result;
}

/* Without TLS, a guest that knows its server to speak HTTP/2 just begins so. */
static bool begins_like_http2(struct tls *guest)
{
	const size_t size = strlen(HTTP2_FIRST_WORD);

	while (guest->input.size < size)
		if (tls_read(guest) < 0)
			return false;
	return memcmp(guest->input.data, HTTP2_FIRST_WORD, size) == 0;
}

static void exchange_run(void *argument)
{
	struct exchange *exchange = argument;
	bool is_plain = exchange->target.is_plain;

	if (is_plain || handshakes(exchange) == 0) {
		if (is_plain ? begins_like_http2(&exchange->guest) : remote_chose_http2(exchange))
			http2_serve(exchange);
		else
			http1_serve(exchange);
	}
	exchange_free(exchange);
}

void exchange_start(const struct broker *broker, const struct broker_target *target,
		    const int fds[BROKER_CONNECT_FDS])
{
	struct exchange *exchange =
		exchange_count < EXCHANGES_MAX ? calloc(1, sizeof(*exchange)) : NULL;

	if (!exchange) {
		for (int i = 0; i < BROKER_CONNECT_FDS; i++)
			close(fds[i]);
		return;
	}
	exchange_count++;
	exchange->broker = broker;
	exchange->target = *target;

	int guest_result = tls_init(&exchange->guest, target->is_plain ? NULL : broker->for_guests,
				    fds[BROKER_FD_GUEST]);
	int server_result =
		tls_init(&exchange->server, target->is_plain ? NULL : broker->for_servers,
			 fds[BROKER_FD_SERVER]);
	int docket_result = docket_init(&exchange->docket, fds[BROKER_FD_DOCKET]);
	if (guest_result < 0 || server_result < 0 || docket_result < 0 ||
	    !fiber_start(exchange_run, exchange))
		exchange_free(exchange);
}
