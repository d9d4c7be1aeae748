/*
 * HTTP/2 through the broker: a server session of nghttp2 for the guest, and a client session for
 * the server. Each stream of the guest's that the warden allows gets a twin to the server.
 *
 * One fiber drives both sessions, so their callbacks may suspend: nothing else touches a session
 * meanwhile. A side's window opens only as the other side takes the data, which bounds what is
 * held.
 */
#pragma once

#include <nghttp2/nghttp2.h>

#include "broker/fields.h"

enum http2_role {
	HTTP2_GUEST,
	HTTP2_SERVER,
	HTTP2_ROLES,
};

struct http2_side {
	struct http2 *http2;
	enum http2_role role;
	nghttp2_session *session;
	struct tls *tls;
	bool is_gone;
};

struct http2 {
	struct exchange *exchange;
	struct http2_side sides[HTTP2_ROLES];
	struct list streams;
	bool is_closing; /* the server takes no further request */
};

/* Sets those that concern streams. A session's user data is its side. */
void http2_streams_attach(nghttp2_session_callbacks *callbacks);

/* Ends that side of every stream, as if it had been reset. */
SUSPENDS void http2_streams_close(struct http2_side *side);

/* Takes a frame of either side that is not a stream's. */
void http2_note_frame(struct http2_side *side, const nghttp2_frame *frame);
