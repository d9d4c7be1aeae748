/* A stream of the guest's, and its twin to the server. It is freed when both are closed. */
#include <stdio.h>

#include "base/auto.h"
#include "broker/http2.h"
#include "broker/http2_content.h"

#define GRPC_TYPE "application/grpc"
#define GRPC_PERMISSION_DENIED "7"

enum {
	/* A head has at most so many pseudo-fields. */
	PSEUDO_MAX = 4,
	/* What a field costs beyond its text, as in SETTINGS_MAX_HEADER_LIST_SIZE. */
	FIELD_OVERHEAD = 32,
};

/* What one side sends on a stream. */
struct half {
	int32_t id;
	bool is_open; /* the stream, on that side */
	bool has_head, has_ended;
	bool is_cut; /* by a reset, which is passed on after the content that came before it */
	uint32_t reset_code;
	bool is_unwanted; /* whatever more it sends is dropped */
	struct buffer fields; /* as they arrive; in the end, the trailer */
	size_t fields_cost;
	struct content content;
};

struct stream {
	struct list link;
	struct http2 *http2;
	struct half halves[HTTP2_ROLES];
	struct buffer method, path;
	unsigned status;
	struct http_body promised; /* by the response's Content-Length, and yet to come */
	bool has_all_promised;
	bool is_refused; /* the response is the broker's own, and takes none of the server's window
			  */
	struct broker_outcome outcome; /* has a number if the request was let through */
	size_t charged;
};

struct nv_list {
	nghttp2_nv *items;
	size_t count;
};

static enum http2_role other(enum http2_role role)
{
	return role == HTTP2_GUEST ? HTTP2_SERVER : HTTP2_GUEST;
}

static nghttp2_session *session_of(const struct stream *stream, enum http2_role role)
{
	return stream->http2->sides[role].session;
}

static struct http_text text_of(const struct buffer *buffer)
{
	return (struct http_text){ buffer->data ?: "", buffer->size };
}

static void nv_add(struct nv_list *list, struct http_text name, struct http_text value,
		   uint8_t flags)
{
	list->items[list->count++] = (nghttp2_nv){ (uint8_t *)name.start, (uint8_t *)value.start,
						   name.size, value.size, flags };
}

static void nv_add_pseudo(struct nv_list *list, const char *name, struct http_text value)
{
	nv_add(list, (struct http_text){ name, strlen(name) }, value, NGHTTP2_NV_FLAG_NONE);
}

/* Makes room for these fields, and for pseudo-fields before them. */
static bool nv_reserve(struct nv_list *list, const struct buffer *fields)
{
	size_t count = PSEUDO_MAX;

	for (size_t i = 0; i < fields->size; i++)
		count += fields->data[i] == '\n';
	*list = (struct nv_list){ fields->failed ? NULL : calloc(count, sizeof(*list->items)), 0 };
	return list->items;
}

static void nv_fini_auto(struct nv_list *list)
{
	free(list->items);
}

/* A field that may hold a secret is kept out of HPACK's table, where a guess could be tried on it.
 */
static void nv_add_fields(struct nv_list *list, const struct buffer *fields, bool has_secrets)
{
	struct http_text rest = text_of(fields);
	struct http_field field;

	while (http_field_next(&rest, &field))
		if (!http_text_is(field.name, "Host"))
			nv_add(list, field.name, field.value,
			       has_secrets ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE);
}

static void window_open(struct stream *stream, enum http2_role role, size_t size)
{
	if (size && !(role == HTTP2_SERVER && stream->is_refused))
		nghttp2_session_consume(session_of(stream, role), stream->halves[role].id, size);
}

static void half_discard(struct stream *stream, enum http2_role role)
{
	stream->halves[role].is_unwanted = true;
	window_open(stream, role, content_drop(&stream->halves[role].content));
}

static void half_reset(struct stream *stream, enum http2_role role, uint32_t code)
{
	if (stream->halves[role].is_open)
		nghttp2_submit_rst_stream(session_of(stream, role), 0, stream->halves[role].id,
					  code);
}

/* Neither side may take what it has had for a whole message. */
static void stream_abort(struct stream *stream, uint32_t code)
{
	for (int role = 0; role < HTTP2_ROLES; role++) {
		half_discard(stream, role);
		half_reset(stream, role, code);
	}
}

static void stream_free(struct stream *stream)
{
	if (stream->outcome.number)
		docket_report(&stream->http2->exchange->docket, &stream->outcome);
	for (int role = 0; role < HTTP2_ROLES; role++) {
		half_discard(stream, role);
		buffer_fini(&stream->halves[role].fields);
	}
	buffer_fini(&stream->method);
	buffer_fini(&stream->path);
	content_release(stream->charged);
	list_remove(&stream->link);
	free(stream);
}

static bool trailer_submit(struct stream *stream, enum http2_role from, uint32_t *flags)
{
	const struct exchange *exchange = stream->http2->exchange;
	struct http_text fields = text_of(&stream->halves[from].fields);
	AUTO(buffer_fini) struct buffer out = { .limit = FIELDS_MAX };
	AUTO(nv_fini) struct nv_list list = { 0 };

	if (from == HTTP2_GUEST)
		fields_of_request_trailer(exchange, fields, &out);
	else
		fields_of_response(exchange, fields, &out);
	if (!nv_reserve(&list, &out))
		return false;
	nv_add_fields(&list, &out, exchange_vault(exchange));
	if (!list.count)
		return true;
	*flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
	return nghttp2_submit_trailer(session_of(stream, other(from)),
				      stream->halves[other(from)].id, list.items, list.count) == 0;
}

static ssize_t data_wanted(UNUSED nghttp2_session *session, UNUSED int32_t id, uint8_t *out,
			   size_t most, uint32_t *flags, nghttp2_data_source *source, void *user)
{
	struct stream *stream = source->ptr;
	enum http2_role from = other(((struct http2_side *)user)->role);
	struct half *half = &stream->halves[from];
	bool is_own = from == HTTP2_SERVER && stream->is_refused;
	size_t size = content_take(&half->content, out, most);

	window_open(stream, from, size);
	if (!is_own)
		*(from == HTTP2_GUEST ? &stream->outcome.sent : &stream->outcome.received) += size;
	if (half->is_cut && !size)
		half_reset(stream, other(from), half->reset_code);
	if (!half->has_ended || half->is_unwanted || half->content.taken < half->content.bytes.size)
		return size ? (ssize_t)size : NGHTTP2_ERR_DEFERRED;
	*flags |= NGHTTP2_DATA_FLAG_EOF;
	return is_own || trailer_submit(stream, from, flags)
		       ? (ssize_t)size
		       : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
}

static bool response_submit(struct stream *stream, unsigned status, const struct buffer *fields,
			    bool has_body)
{
	const nghttp2_data_provider body = { { .ptr = stream }, data_wanted };
	nghttp2_session *guest = session_of(stream, HTTP2_GUEST);
	int32_t id = stream->halves[HTTP2_GUEST].id;
	AUTO(nv_fini) struct nv_list list = { 0 };
	char digits[sizeof("4294967295")];

	if (!nv_reserve(&list, fields))
		return false;
	nv_add_pseudo(&list, ":status",
		      (struct http_text){ digits,
					  (size_t)snprintf(digits, sizeof(digits), "%u", status) });
	nv_add_fields(&list, fields, false);
	if (status < HTTP_CODE_OK)
		return nghttp2_submit_headers(guest, 0, id, NULL, list.items, list.count, NULL) >=
		       0;
	return nghttp2_submit_response(guest, id, list.items, list.count,
				       has_body ? &body : NULL) == 0;
}

static bool is_grpc(struct http_text fields)
{
	const size_t length = strlen(GRPC_TYPE);
	struct http_text type;

	return http_field_find(&(struct http_head){ .fields = fields }, "Content-Type", &type) &&
	       type.size >= length && memcmp(type.start, GRPC_TYPE, length) == 0 &&
	       (type.size == length || type.start[length] == '+');
}

/* gRPC's clients show no body, and take the reason from a field. */
static bool stream_refuse(struct stream *stream, unsigned status, const char *reason, bool as_grpc)
{
	struct half *half = &stream->halves[HTTP2_SERVER];
	bool has_body = !as_grpc && !http_text_is(text_of(&stream->method), "HEAD");
	AUTO(buffer_fini) struct buffer body = { 0 };
	AUTO(buffer_fini) struct buffer fields = { 0 };

	half_discard(stream, HTTP2_GUEST);
	half_reset(stream, HTTP2_SERVER, NGHTTP2_CANCEL);
	stream->is_refused = half->has_head = half->has_ended = true;
	exchange_explain(reason, &body);
	if (as_grpc)
		buffer_printf(&fields,
			      "content-type: " GRPC_TYPE "\r\ngrpc-status: " GRPC_PERMISSION_DENIED
			      "\r\ngrpc-message: %s",
			      body.data ?: "");
	else
		buffer_printf(&fields, "content-type: text/plain\r\ncontent-length: %zu\r\n",
			      body.size);
	return !body.failed &&
	       content_add(&half->content, NULL, (const uint8_t *)body.data, body.size) &&
	       response_submit(stream, status, &fields, has_body);
}

static bool request_submit(struct stream *stream, const struct hearing *hearing, bool has_body)
{
	const nghttp2_data_provider body = { { .ptr = stream }, data_wanted };
	const struct exchange *exchange = stream->http2->exchange;
	const char *scheme = exchange->target.is_plain ? "http" : "https";
	struct half *twin = &stream->halves[HTTP2_SERVER];
	AUTO(buffer_fini) struct buffer fields = { .limit = FIELDS_MAX };
	AUTO(nv_fini) struct nv_list list = { 0 };
	struct http_text authority;

	fields_of_request(exchange, text_of(&stream->halves[HTTP2_GUEST].fields), true, &fields);
	if (hearing->target.failed || !nv_reserve(&list, &fields) || !content_charge(fields.size))
		return false;
	stream->charged += fields.size;
	if (!http_field_find(&(struct http_head){ .fields = text_of(&fields) }, "Host", &authority))
		return false;
	nv_add_pseudo(&list, ":method", text_of(&stream->method));
	nv_add_pseudo(&list, ":scheme", (struct http_text){ scheme, strlen(scheme) });
	nv_add_pseudo(&list, ":authority", authority);
	nv_add_pseudo(&list, ":path", text_of(&hearing->target));
	nv_add_fields(&list, &fields, exchange_vault(exchange));
	twin->id = nghttp2_submit_request(session_of(stream, HTTP2_SERVER), NULL, list.items,
					  list.count, has_body ? &body : NULL, stream);
	twin->is_open = twin->id > 0;
	return twin->is_open;
}

static bool request_arrived(struct stream *stream, bool has_body)
{
	const struct http_head head = { .method = text_of(&stream->method),
					.target = text_of(&stream->path),
					.fields = text_of(&stream->halves[HTTP2_GUEST].fields) };
	struct hearing hearing;

	stream->halves[HTTP2_GUEST].has_head = true;
	if (stream->http2->is_closing) {
		stream_abort(stream, NGHTTP2_REFUSED_STREAM);
		return true;
	}
	exchange_judge(stream->http2->exchange, &head, &hearing);
	if (!hearing.ruling.status)
		stream->outcome = hearing.note.outcome;

	bool is_done = hearing.ruling.status
			       ? stream_refuse(stream, hearing.ruling.status, hearing.ruling.reason,
					       is_grpc(head.fields))
			       : request_submit(stream, &hearing, has_body);
	buffer_fini(&hearing.target);
	return is_done;
}

static bool response_arrived(struct stream *stream, bool has_body)
{
	const struct exchange *exchange = stream->http2->exchange;
	struct half *half = &stream->halves[HTTP2_SERVER];
	struct http_text fields = text_of(&half->fields);
	bool is_final = stream->status >= HTTP_CODE_OK;
	bool is_empty = !has_body || stream->status == HTTP_CODE_NOT_MODIFIED ||
			http_text_is(text_of(&stream->method), "HEAD");
	const char *obstacle = is_final && !is_empty ? fields_obstacle(exchange, fields) : NULL;
	AUTO(buffer_fini) struct buffer out = { 0 };

	stream->outcome.status = stream->status;
	if (obstacle)
		return stream_refuse(stream, HTTP_CODE_BAD_GATEWAY, obstacle, false);
	half->has_head = is_final;
	http_body_start(&stream->promised, &(struct http_head){ .fields = fields });
	half->content.is_grpc = is_grpc(fields);
	fields_of_response(exchange, fields, &out);
	return response_submit(stream, stream->status, &out, has_body);
}

/* The stream, unless what this side sends on it no longer matters. */
static struct stream *stream_find(const struct http2_side *side, int32_t id)
{
	struct stream *stream = nghttp2_session_get_stream_user_data(side->session, id);

	return stream && !stream->halves[side->role].is_unwanted &&
			       !stream->halves[side->role].has_ended
		       ? stream
		       : NULL;
}

static int head_begun(nghttp2_session *session, const nghttp2_frame *frame, void *user)
{
	struct http2_side *side = user;

	if (side->role != HTTP2_GUEST || frame->headers.cat != NGHTTP2_HCAT_REQUEST)
		return 0;

	struct stream *stream = calloc(1, sizeof(*stream));
	if (!stream)
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	stream->http2 = side->http2;
	stream->halves[HTTP2_GUEST] = (struct half){ frame->hd.stream_id, .is_open = true };
	list_append(&side->http2->streams, &stream->link);
	return nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, stream);
}

/* nghttp2 has checked that no name or value could pass for more than one field. */
static int field_arrived(UNUSED nghttp2_session *session, const nghttp2_frame *frame,
			 const uint8_t *name_bytes, size_t name_size, const uint8_t *value,
			 size_t value_size, UNUSED uint8_t flags, void *user)
{
	const struct http_text name = { (const char *)name_bytes, name_size };
	const struct http2_side *side = user;
	struct stream *stream = stream_find(side, frame->hd.stream_id);
	size_t cost = name_size + value_size + FIELD_OVERHEAD;

	if (!stream)
		return 0;

	struct half *half = &stream->halves[side->role];
	half->fields_cost += cost;
	if (half->fields_cost > HTTP_HEAD_MAX || !content_charge(cost))
		return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
	stream->charged += cost;
	if (http_text_is(name, ":method"))
		buffer_add(&stream->method, value, value_size);
	else if (http_text_is(name, ":path"))
		buffer_add(&stream->path, value, value_size);
	else if (http_text_is(name, ":status"))
		stream->status = (unsigned)strtoul((const char *)value, NULL, DECIMAL);
	else if (!http_text_is(name, ":scheme"))
		buffer_printf(&half->fields, "%s: %s\r\n",
			      http_text_is(name, ":authority") ? "host" : name.start, value);
	return half->fields.failed || stream->method.failed || stream->path.failed
		       ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE
		       : 0;
}

static void twin_resume(struct stream *stream, enum http2_role from)
{
	const struct half *twin = &stream->halves[other(from)];

	if (twin->is_open)
		nghttp2_session_resume_data(session_of(stream, other(from)), twin->id);
}

static int data_arrived(nghttp2_session *session, UNUSED uint8_t flags, int32_t id,
			const uint8_t *bytes, size_t size, void *user)
{
	const struct http2_side *side = user;
	struct stream *stream = stream_find(side, id);
	const struct vault *secrets =
		side->role == HTTP2_SERVER ? exchange_vault(side->http2->exchange) : NULL;

	if (stream && content_add(&stream->halves[side->role].content, secrets, bytes, size)) {
		if (side->role == HTTP2_SERVER && stream->promised.left) {
			stream->promised.left -= MIN(size, stream->promised.left);
			stream->has_all_promised = !stream->promised.left;
		}
		twin_resume(stream, side->role);
		return 0;
	}
	if (stream)
		stream_abort(stream, NGHTTP2_INTERNAL_ERROR);
	nghttp2_session_consume(session, id, size);
	return 0;
}

static int frame_arrived(UNUSED nghttp2_session *session, const nghttp2_frame *frame, void *user)
{
	struct http2_side *side = user;
	bool is_message = frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA;
	struct stream *stream = is_message ? stream_find(side, frame->hd.stream_id) : NULL;
	bool ends = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;

	if (!is_message)
		http2_note_frame(side, frame);
	if (!stream)
		return 0;

	struct half *half = &stream->halves[side->role];
	if (!half->has_head) {
		if (!(side->role == HTTP2_GUEST ? request_arrived : response_arrived)(stream,
										      !ends))
			stream_abort(stream, NGHTTP2_INTERNAL_ERROR);
		buffer_fini(&half->fields);
		half->fields_cost = 0;
	}
	if (ends) {
		half->has_ended = true;
		content_end(&half->content);
		twin_resume(stream, side->role);
	}
	return 0;
}

/* A side that has had its whole say may close while the other is still being told. */
static void half_closed(struct stream *stream, enum http2_role role, uint32_t code)
{
	struct half *half = &stream->halves[role], *response = &stream->halves[HTTP2_SERVER];

	half->is_open = false;
	if (!stream->halves[other(role)].is_open) {
		stream_free(stream);
	} else if (response->has_ended &&
		   (half == response || (half->has_ended && code == NGHTTP2_NO_ERROR))) {
		half_discard(stream, other(role));
	} else if (half == response && response->has_head) {
		half_discard(stream, HTTP2_GUEST);
		/* Node's server may say so in place of ending a response that is whole. */
		response->has_ended = code == NGHTTP2_NO_ERROR && stream->has_all_promised;
		response->is_cut = !response->has_ended;
		response->reset_code = code;
		if (code == NGHTTP2_NO_ERROR)
			content_end(&response->content);
		twin_resume(stream, role);
	} else {
		stream_abort(stream, code ?: NGHTTP2_CANCEL);
	}
}

static int stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *user)
{
	struct stream *stream = nghttp2_session_get_stream_user_data(session, id);

	if (stream)
		half_closed(stream, ((struct http2_side *)user)->role, code);
	return 0;
}

void http2_streams_close(struct http2_side *side)
{
	list_for_each_safe(struct stream, stream, &side->http2->streams, link)
		if (stream->halves[side->role].is_open)
			half_closed(stream, side->role,
				    side->role == HTTP2_GUEST ? NGHTTP2_CANCEL
							      : NGHTTP2_INTERNAL_ERROR);
}

void http2_streams_attach(nghttp2_session_callbacks *callbacks)
{
	nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, head_begun);
	nghttp2_session_callbacks_set_on_header_callback(callbacks, field_arrived);
	nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, data_arrived);
	nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, frame_arrived);
	nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, stream_closed);
}
