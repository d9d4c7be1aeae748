/*
 * One intercepted connection, between a guest and a server that has a secret or request rules.
 *
 * The server is offered the protocols that the guest offered, and the guest gets the one that the
 * server chose, so nothing is translated. Each request goes on only once the warden has allowed it,
 * and nothing is sent by TLS to a server that has not proved its name.
 *
 *	exchange.c	its life, and the handshake with the guest
 *	remote.c	the handshake with the server
 *	fields.c	what becomes of headers and trailers, with their secrets
 *	http1*.c, http2*.c  the two protocols
 */
#pragma once

#include "broker/authority.h"
#include "broker/docket.h"
#include "broker/tls.h"
#include "broker/vault.h"
#include "policy/http.h"
#include "protocol/broker.h"

struct broker {
	struct vault vault;
	struct authority authority;
	SSL_CTX *for_guests, *for_servers;
};

struct exchange {
	const struct broker *broker;
	struct broker_target target;
	struct tls guest, server;
	struct docket docket;

	bool offers_http1, offers_http2; /* in the guest's hello */
	bool has_met_server;
	int alert; /* for the guest, if the server failed */
};

/* Has a context for guests follow the exchange's server in its handshakes. */
void exchange_prepare(SSL_CTX *for_guests);

/* Takes over the descriptors of BROKER_CONNECT. */
void exchange_start(const struct broker *broker, const struct broker_target *target,
		    const int fds[BROKER_CONNECT_FDS]);

/* The secrets, if any is or was for this server. Otherwise NULL. */
const struct vault *exchange_vault(const struct exchange *exchange);

/* A request that has been put to the warden. */
struct hearing {
	struct broker_note note;
	struct broker_ruling ruling;
	struct buffer target; /* for the server: a path with its query, or "*" */
};

/* `head` is NULL for a malformed request. The caller frees `target`. */
SUSPENDS void exchange_judge(struct exchange *exchange, const struct http_head *head,
			     struct hearing *out);

/* Makes the body of a response that the broker gives in the server's stead. */
void exchange_explain(const char *reason, struct buffer *body);

/* Each serves the connection to its end. */
SUSPENDS void http1_serve(struct exchange *exchange);
SUSPENDS void http2_serve(struct exchange *exchange);
