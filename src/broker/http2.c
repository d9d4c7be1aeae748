/* The two sessions, and their connections. */
#include "broker/http2.h"

#include <errno.h>

enum {
	STREAMS_MAX = 256,
	STREAM_WINDOW = 2 * MIB,
	CONNECTION_WINDOW = 16 * MIB,
	/* A peer that has so many frames waiting for it is not read until it takes some. */
	QUEUED_FRAMES_MAX = 4 * STREAMS_MAX,
};

static int session_new(struct http2_side *side)
{
	nghttp2_session_callbacks *callbacks = NULL;
	nghttp2_option *option = NULL;
	int result = nghttp2_session_callbacks_new(&callbacks) ?: nghttp2_option_new(&option);

	if (result == 0) {
		http2_streams_attach(callbacks);
		nghttp2_option_set_no_auto_window_update(option, true);
		nghttp2_option_set_no_closed_streams(option, true);
		nghttp2_option_set_max_send_header_block_length(option, FIELDS_MAX);
		result = side->role == HTTP2_GUEST
				 ? nghttp2_session_server_new2(&side->session, callbacks, side,
							       option)
				 : nghttp2_session_client_new2(&side->session, callbacks, side,
							       option);
	}
	nghttp2_option_del(option);
	nghttp2_session_callbacks_del(callbacks);
	return result;
}

static int side_init(struct http2 *http2, enum http2_role role, struct tls *tls)
{
	struct http2_side *side = &http2->sides[role];
	const nghttp2_settings_entry settings[] = {
		{ NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW },
		{ NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HTTP_HEAD_MAX },
		role == HTTP2_GUEST
			? (nghttp2_settings_entry){ NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS,
						    STREAMS_MAX }
			: (nghttp2_settings_entry){ NGHTTP2_SETTINGS_ENABLE_PUSH, false },
	};

	*side = (struct http2_side){ http2, role, .tls = tls };
	if (session_new(side) != 0)
		return -ENOMEM;
	return nghttp2_submit_settings(side->session, 0, settings, ARRAY_SIZE(settings))
		       ?: nghttp2_session_set_local_window_size(side->session, 0, 0,
								CONNECTION_WINDOW);
}

/* The guest finishes what it has begun, and takes further requests to a new connection. */
static void closing_begin(struct http2 *http2)
{
	nghttp2_session *guest = http2->sides[HTTP2_GUEST].session;

	if (!http2->is_closing)
		nghttp2_submit_goaway(guest, 0, nghttp2_session_get_last_proc_stream_id(guest),
				      NGHTTP2_NO_ERROR, NULL, 0);
	http2->is_closing = true;
}

/* A guest that knows the server's limit opens another connection, and does not queue unawares. */
void http2_note_frame(struct http2_side *side, const nghttp2_frame *frame)
{
	nghttp2_session *guest = side->http2->sides[HTTP2_GUEST].session;
	nghttp2_settings_entry limit = { NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, 0 };

	if (side->role != HTTP2_SERVER)
		return;
	limit.value = MIN(STREAMS_MAX,
			  nghttp2_session_get_remote_settings(side->session, limit.settings_id));
	if (frame->hd.type == NGHTTP2_GOAWAY)
		closing_begin(side->http2);
	if (frame->hd.type == NGHTTP2_SETTINGS && !(frame->hd.flags & NGHTTP2_FLAG_ACK) &&
	    limit.value < STREAMS_MAX)
		nghttp2_submit_settings(guest, 0, &limit, 1);
}

/* Both of these return 1 if they got anywhere, 0 if they must wait, or a failure. */
static int side_receive(struct http2_side *side)
{
	struct buffer *input = &side->tls->input;

	if (nghttp2_session_get_outbound_queue_size(side->session) > QUEUED_FRAMES_MAX &&
	    !side->tls->hung_up)
		return 0;

	int result = input->size ? 0 : tls_try_read(side->tls);
	if (result < 0)
		return result == -EAGAIN ? 0 : result;

	ssize_t used =
		nghttp2_session_mem_recv(side->session, (const uint8_t *)input->data, input->size);
	buffer_clear(input);
	return used < 0 ? -EPROTO : 1;
}

/* A peer that takes no more may still have something to be read, so that is no failure. */
static int side_send(struct http2_side *side)
{
	const uint8_t *frame;
	size_t total = 0;
	ssize_t size = 0;

	if (tls_try_flush(side->tls) < 0)
		return 0;
	while (total < tls_batch_size() &&
	       (size = nghttp2_session_mem_send(side->session, &frame)) > 0) {
		tls_queue(side->tls, frame, (size_t)size);
		total += (size_t)size;
	}
	if (size < 0 || (!nghttp2_session_want_read(side->session) &&
			 !nghttp2_session_want_write(side->session)))
		return -ECONNABORTED;
	tls_try_flush(side->tls);
	return total > 0;
}

static bool side_step(struct http2_side *side, int (*step)(struct http2_side *side))
{
	int result = side->is_gone ? 0 : step(side);

	if (result < 0) {
		side->is_gone = true;
		closing_begin(side->http2);
		http2_streams_close(side);
	}
	return result;
}

static void sessions_run(struct http2 *http2)
{
	struct http2_side *guest = &http2->sides[HTTP2_GUEST],
			  *server = &http2->sides[HTTP2_SERVER];

	server->tls->changed = guest->tls->changed;
	while (!guest->is_gone) {
		bool moved = side_step(guest, side_receive);

		moved |= side_step(server, side_send);
		moved |= side_step(server, side_receive);
		moved |= side_step(guest, side_send);
		if (moved)
			fiber_yield();
		else
			waitq_wait(guest->tls->changed, WAIT_ANY, NO_DEADLINE);
	}
	if (!server->is_gone) {
		nghttp2_session_terminate_session(server->session, NGHTTP2_NO_ERROR);
		side_send(server);
		tls_try_flush(server->tls);
	}
	server->is_gone = true;
	http2_streams_close(server);
	tls_end(guest->tls);
}

void http2_serve(struct exchange *exchange)
{
	struct http2 http2 = { .exchange = exchange };

	list_init(&http2.streams);
	if (side_init(&http2, HTTP2_GUEST, &exchange->guest) == 0 &&
	    side_init(&http2, HTTP2_SERVER, &exchange->server) == 0)
		sessions_run(&http2);
	for (int role = 0; role < HTTP2_ROLES; role++)
		nghttp2_session_del(http2.sides[role].session);
}
