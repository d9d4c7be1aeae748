/*
 * Finds the names that a guest sends on a TCP connection: TLS server names and HTTP hosts.
 *
 * One address often serves many sites, so a name rule would otherwise open them all. The caller
 * feeds in the guest's bytes as they come, and keeps back the last `held` of them: the part of a
 * ClientHello or a request's head that has no verdict yet.
 *
 * Other protocols must work too, whoever speaks first. So nothing is held until the bytes are
 * plainly TLS or HTTP, and the server is never waited for.
 */
#pragma once

#include "base/buffer.h"
#include "policy/hello.h"
#include "policy/hostname.h"
#include "policy/http.h"

enum inspector_state {
	INSPECT_START,
	INSPECT_METHOD, /* these two might be the first line of a request */
	INSPECT_LINE,
	INSPECT_HEAD,
	INSPECT_BODY,
	INSPECT_RECORD_HEADER,
	INSPECT_RECORD,
	INSPECT_OTHER, /* another protocol, which might still turn to TLS */
	INSPECT_DONE,
	INSPECT_REFUSED,
};

/* Set the first three members, and leave the rest zero. */
struct inspector {
	/* Judges `name`, which is normalized or an address. */
	bool (*permits)(struct inspector *inspector);
	uint16_t port;
	bool needs_name; /* only a name rule opened the connection, so a hello must give one */

	size_t held;
	char name[HOSTNAME_SIZE]; /* the latest; empty if there is none or it is malformed */
	const char *fault; /* why it refused, unless `permits` did */
	bool is_tls, is_http;
	bool is_nameless; /* it refused a hello for that */

	enum inspector_state state;
	struct buffer text; /* the head, or the handshake message, so far */
	struct http_body body;
	bool may_switch;
	uint8_t record_header[TLS_RECORD_HEADER_SIZE];
	size_t record_header_size;
	size_t record_left;
	bool in_hello;
	unsigned hellos;
	size_t other_size;
	uint8_t window[HELLO_WINDOW_SIZE]; /* the latest bytes that are not plainly TLS or HTTP */
	bool began_like_tls;
	bool is_wrapped; /* the hello came within another protocol */
};

/* Returns 0, or -EACCES if none of what is held or fed may be sent, now or later. */
int inspector_feed(struct inspector *inspector, const void *bytes, size_t size);

/* Whether the rest of the stream can pass unseen. */
static inline bool inspector_is_done(const struct inspector *inspector)
{
	return inspector->state == INSPECT_DONE;
}

void inspector_fini(struct inspector *inspector);
