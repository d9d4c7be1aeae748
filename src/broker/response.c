/*
 * The server's responses, on their way to the guest.
 *
 * A mask is as long as its secret, so lengths stay true. Chunks are taken apart and made anew,
 * since a secret may straddle two; their extensions and trailers are dropped.
 */
#include "base/auto.h"
#include "broker/exchange.h"

enum {
	STATUS_SWITCHING = 101,
	STATUS_OK = 200,
	STATUS_NO_CONTENT = 204,
	STATUS_NOT_MODIFIED = 304,
};

/* Masks `content` and sends it, but for a tail that more content could make a secret. */
static int content_forward(struct exchange *exchange, struct buffer *content,
			   const struct http_body *body)
{
	size_t tail = vault_mask(&exchange->broker->vault, content->data, content->size);
	bool last = body->state == HTTP_BODY_DONE;
	size_t size = content->size - (last ? 0 : tail);
	AUTO(buffer_fini) struct buffer out = { 0 };

	if (size && body->chunked)
		buffer_printf(&out, "%zx\r\n", size);
	buffer_add(&out, content->data, size);
	if (size && body->chunked)
		buffer_add_text(&out, "\r\n");
	if (last && body->chunked)
		buffer_add_text(&out, "0\r\n\r\n");
	buffer_consume(content, size);
	return out.failed || content->failed ? -ENOMEM
					     : tls_write(&exchange->guest, out.data, out.size);
}

/* Moves the content of what has been read of the body to `content`. */
static int content_extract(struct buffer *input, struct http_body *body, struct buffer *content)
{
	size_t used = 0;

	while (used < input->size && body->state != HTTP_BODY_DONE) {
		bool is_content;
		ssize_t step =
			http_body_step(body, input->data + used, input->size - used, &is_content);

		if (step < 0)
			return (int)step;
		if (is_content)
			buffer_add(content, input->data + used, (size_t)step);
		used += (size_t)step;
	}
	buffer_consume(input, used);
	return 0;
}

static int body_forward(struct exchange *exchange, struct http_body *body)
{
	AUTO(buffer_fini) struct buffer content = { 0 };
	int result = 0;

	while (!result && body->state != HTTP_BODY_DONE) {
		if (!exchange->server.input.size)
			result = tls_read(&exchange->server);
		if (result == -ENODATA && body->state == HTTP_BODY_UNTIL_CLOSE) {
			body->state = HTTP_BODY_DONE;
			return content_forward(exchange, &content, body) ?: -ENODATA;
		}
		if (!result)
			result = content_extract(&exchange->server.input, body, &content);
		if (!result)
			result = content_forward(exchange, &content, body);
	}
	return result == -ENODATA ? -EPROTO : result;
}

static bool is_compressed(const struct http_head *head)
{
	struct http_text fields = head->fields;
	struct http_field field;

	while (http_field_next(&fields, &field))
		if (http_text_is(field.name, "Content-Encoding") && field.value.size &&
		    !http_text_is(field.value, "identity"))
			return true;
	return false;
}

/* Works out how the response goes on. Returns NULL, or why it cannot be passed to the guest. */
static const char *response_examine(struct exchange *exchange, const struct http_head *head,
				    struct http_body *body)
{
	enum request_kind request = exchange->answered < exchange->requested
					    ? exchange->requests[exchange->answered % PIPELINE_MAX]
					    : REQUEST_PLAIN;

	*body = (struct http_body){ .state = HTTP_BODY_DONE };
	if (head->status == STATUS_SWITCHING) {
		body->state = HTTP_BODY_UNTIL_CLOSE;
		exchange->switched = request == REQUEST_SWITCH;
		return exchange->switched ? NULL : "the server switched protocols unasked";
	}
	if (head->status < STATUS_OK || head->status == STATUS_NO_CONTENT ||
	    head->status == STATUS_NOT_MODIFIED || request == REQUEST_HEAD)
		return NULL;
	if (!http_body_start(body, head))
		return "the response's length is in doubt";
	return is_compressed(head)
		       ? "the response is compressed, so a secret in it could not be masked"
		       : NULL;
}

static void response_count(struct exchange *exchange)
{
	if (exchange->answered < exchange->requested)
		exchange->answered++;
	waitq_wake(&exchange->progress, WAIT_ANY);
}

static int response_forward(struct exchange *exchange)
{
	struct buffer *input = &exchange->server.input;
	ssize_t size = exchange_read_head(&exchange->server);
	const char *complaint = "the response is malformed";
	struct http_head head;
	struct http_body body;

	if (size < 0 && size != -EBADMSG)
		return (int)size;
	if (size > 0 && http_response_parse(input->data, (size_t)size, &head))
		complaint = response_examine(exchange, &head, &body);
	if (complaint) {
		exchange_complain(exchange, complaint);
		return -EBADMSG;
	}

	vault_mask(&exchange->broker->vault, input->data, (size_t)size);
	int result = tls_write(&exchange->guest, input->data, (size_t)size);
	buffer_consume(input, (size_t)size);
	if (exchange->switched)
		response_count(exchange);
	if (!result)
		result = body_forward(exchange, &body);
	if (head.status >= STATUS_OK)
		response_count(exchange);
	return result;
}

int responses_forward(struct exchange *exchange)
{
	int result = 0;

	while (!result)
		result = response_forward(exchange);
	return result;
}
