/*
 * One intercepted connection: HTTP/1.1 between a guest and the server of a secret.
 *
 * Two fibers serve it, so that both bodies can stream at once. One passes requests on, with
 * placeholders swapped in their fields. The other passes responses back, with secrets masked
 * wherever they appear. Nothing is sent to a server that has not proved its name.
 */
#pragma once

#include "broker/authority.h"
#include "broker/tls.h"
#include "broker/vault.h"
#include "policy/http.h"
#include "protocol/broker.h"

struct broker {
	struct vault vault;
	struct authority authority;
	SSL_CTX *for_guests, *for_servers;
};

enum {
	PIPELINE_MAX = 64
};

/* What a response's reader must know of its request. */
enum request_kind {
	REQUEST_PLAIN,
	REQUEST_HEAD,
	REQUEST_SWITCH, /* may be answered with 101 */
};

struct exchange {
	const struct broker *broker;
	struct broker_target target;
	struct tls guest, server;

	uint8_t requests[PIPELINE_MAX]; /* by number, those not yet answered */
	uint64_t requested, answered;
	bool switched; /* to another protocol */
	bool over;
	struct waitq progress;
	unsigned fibers;
};

/* Takes over both descriptors. */
void exchange_start(const struct broker *broker, const struct broker_target *target, int guest,
		    int server);

/* Reads until `input` starts with a whole head, and returns its size. */
ssize_t exchange_read_head(struct tls *from);

/* Answers the guest in the server's stead. */
void exchange_complain(struct exchange *exchange, const char *cause);

/* Each returns when its direction has ended: -ENODATA if that was in good order. */
int requests_forward(struct exchange *exchange);
int responses_forward(struct exchange *exchange);
