#include "broker/remote.h"

#include <openssl/x509v3.h>
#include <sys/socket.h>

#include "base/auto.h"
#include "base/channel.h"

static int handshake(struct exchange *exchange, int64_t deadline)
{
	const char *offer = !exchange->offers_http2  ? ALPN_HTTP1
			    : exchange->offers_http1 ? ALPN_HTTP2 ALPN_HTTP1
						     : ALPN_HTTP2;
	SSL *ssl = exchange->server.ssl;
	char *host = exchange->target.host;
	struct ip_address address;

	SSL_set_connect_state(ssl);
	SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
	if (SSL_set_alpn_protos(ssl, (const unsigned char *)offer, strlen(offer)) != 0 ||
	    !SSL_set1_host(ssl, host) ||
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

	buffer_printf(&line, "the broker rejected %s:%u: ", exchange->target.host,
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
		buffer_add_text(&line, "; to trust a private CA, give --ca FILE");
	if (!line.failed)
		channel_send(STDIN_FILENO, line.data, line.size, NULL, 0, MSG_DONTWAIT);
}

int remote_handshake(struct exchange *exchange, int64_t deadline)
{
	int result = handshake(exchange, deadline);
	long verification = SSL_get_verify_result(exchange->server.ssl);

	if (result < 0) {
		rejection_report(exchange, result, verification);
		exchange->alert = verification == X509_V_OK ? SSL_AD_HANDSHAKE_FAILURE
							    : SSL_AD_BAD_CERTIFICATE;
	}
	return result;
}

bool remote_chose_http2(const struct exchange *exchange)
{
	const unsigned char *name;
	unsigned size;

	SSL_get0_alpn_selected(exchange->server.ssl, &name, &size);
	return exchange->offers_http2 &&
	       http_text_is((struct http_text){ (const char *)name, size }, "h2");
}
