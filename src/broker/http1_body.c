/*
 * Bodies, in both directions.
 *
 * Chunks are taken apart and made anew, without their extensions: a secret may straddle two, and a
 * server must find the end of a request just where the broker did. A mask is as long as its secret,
 * so lengths stay true.
 */
#include <stdio.h>

#include "broker/http1.h"

/* In front of a trailer, it makes a head that can be parsed. */
#define ANY_FIRST_LINE "HTTP/1.1 200\r\n"

struct passage {
	struct exchange *exchange;
	struct tls *from, *to;
	struct http_body body;
	struct buffer content; /* taken from the input, and not yet sent */
	struct buffer trailer;
};

static void passage_fini_auto(struct passage *passage)
{
	buffer_fini(&passage->content);
	buffer_fini(&passage->trailer);
}

/* Moves what has been read of the body out of the input. Returns the size of its content. */
static ssize_t input_take(struct passage *passage)
{
	struct buffer *input = &passage->from->input;
	struct http_body *body = &passage->body;
	size_t used = 0, before = passage->content.size;

	while (used < input->size && body->state != HTTP_BODY_DONE) {
		bool in_trailer =
			body->state == HTTP_BODY_TRAILER_START || body->state == HTTP_BODY_TRAILER;
		/* Framing goes a byte at a time, to find where the trailer starts. */
		size_t most = body->chunked && body->state != HTTP_BODY_CHUNK_DATA
				      ? 1
				      : input->size - used;
		bool is_content;
		ssize_t step = http_body_step(body, input->data + used, most, &is_content);

		if (step < 0)
			return step;
		if (in_trailer && !passage->trailer.size)
			buffer_add_text(&passage->trailer, ANY_FIRST_LINE);
		if (is_content || in_trailer)
			buffer_add(is_content ? &passage->content : &passage->trailer,
				   input->data + used, (size_t)step);
		used += (size_t)step;
	}
	buffer_consume(input, used);
	if (passage->content.failed || passage->trailer.failed)
		return -ENOBUFS;
	return (ssize_t)(passage->content.size - before);
}

static int trailer_queue(struct passage *passage)
{
	AUTO(buffer_fini) struct buffer out = { .limit = FIELDS_MAX };
	struct exchange *exchange = passage->exchange;
	struct http_head head;

	if (!http_response_parse(passage->trailer.data, passage->trailer.size, &head))
		return -EBADMSG;
	buffer_add_text(&out, "0\r\n");
	if (passage->from == &exchange->guest)
		fields_of_request_trailer(exchange, head.fields, &out);
	else
		fields_of_response(exchange, head.fields, &out);
	buffer_add_text(&out, "\r\n");
	if (out.failed)
		return -E2BIG;
	tls_queue(passage->to, out.data, out.size);
	return 0;
}

/* Masks the content and sends it, but for a tail that more content could make a secret. */
static int content_send(struct passage *passage)
{
	struct buffer *content = &passage->content;
	const struct vault *secrets = passage->from == &passage->exchange->server
					      ? exchange_vault(passage->exchange)
					      : NULL;
	size_t tail = secrets ? vault_mask(secrets, content->data, content->size) : 0;
	bool is_last = passage->body.state == HTTP_BODY_DONE, is_chunked = passage->body.chunked;
	size_t size = content->size - (is_last ? 0 : tail);
	char line[sizeof("ffffffffffffffff\r\n")];

	if (size && is_chunked)
		tls_queue(passage->to, line, (size_t)snprintf(line, sizeof(line), "%zx\r\n", size));
	tls_queue(passage->to, content->data, size);
	if (size && is_chunked)
		tls_queue(passage->to, "\r\n", 2);
	buffer_consume(content, size);
	return (is_last && is_chunked ? trailer_queue(passage) : 0) ?: tls_flush(passage->to);
}

int http1_pass_body(struct exchange *exchange, struct tls *from, struct tls *to,
		    struct http_body body, uint64_t *count)
{
	AUTO(passage_fini)
	struct passage passage = { exchange, from, to, body, .trailer.limit = HTTP_HEAD_MAX };
	/* The head may wait for a body that has come with it, and for no other. */
	int result = to && (!from->input.size || body.state == HTTP_BODY_DONE) ? tls_flush(to) : 0;

	while (!result && passage.body.state != HTTP_BODY_DONE) {
		ssize_t size = (from->input.size ? 0 : tls_read(from)) ?: input_take(&passage);

		if (size == -ENODATA && body.state == HTTP_BODY_UNTIL_CLOSE) {
			passage.body.state = HTTP_BODY_DONE;
			return (to ? content_send(&passage) : 0) ?: -ENODATA;
		}
		if (size < 0)
			return size == -ENODATA ? -EPROTO : (int)size;
		*count += (uint64_t)size;
		if (to)
			result = content_send(&passage);
		else
			buffer_clear(&passage.content);
	}
	return result;
}
