/* The broker's connection to the real server. */
#pragma once

#include "broker/exchange.h"

/* The names of the protocols in ALPN, each after its length. */
#define ALPN_HTTP1 "\x08http/1.1"
#define ALPN_HTTP2 "\x02h2"

/* Verifies the server. If that fails, it tells the user why, and sets the guest's alert. */
SUSPENDS int remote_handshake(struct exchange *exchange, int64_t deadline);

bool remote_chose_http2(const struct exchange *exchange);
