/* The guest's requests, on their way to the server. */
#include "base/auto.h"
#include "broker/exchange.h"

enum {
	SWAPPED_HEAD_MAX = 4 * HTTP_HEAD_MAX
};

/* Waits until no more than `most` requests are unanswered. */
static int responses_await(struct exchange *exchange, uint64_t most)
{
	while (!exchange->over && exchange->requested - exchange->answered > most)
		waitq_wait(&exchange->progress, WAIT_ANY, NO_DEADLINE);
	return exchange->over ? -ECANCELED : 0;
}

static int request_refuse(struct exchange *exchange, const char *cause)
{
	if (responses_await(exchange, 0) == 0)
		exchange_complain(exchange, cause);
	return -EACCES;
}

/* Another host at the same address must not get the secret. */
static bool host_is_ours(void *context, struct http_text host)
{
	const struct exchange *exchange = context;
	char name[HOSTNAME_SIZE];

	return hostname_parse(host.start, host.size, name, NULL) &&
	       strcmp(name, exchange->target.host) == 0;
}

/* A secret cannot be masked in a compressed response, so none is asked for. */
static bool asks_for_compression(struct http_text name)
{
	return http_text_is(name, "Accept-Encoding") ||
	       http_text_is(name, "Sec-WebSocket-Extensions");
}

static bool is_among(struct http_text name, const struct buffer *lines)
{
	struct http_text fields = { lines->data, lines->size };
	struct http_field field;

	while (http_field_next(&fields, &field))
		if (field.name.size == name.size &&
		    strncasecmp(field.name.start, name.start, name.size) == 0)
			return true;
	return false;
}

static int head_forward(struct exchange *exchange, const struct http_head *head)
{
	AUTO(buffer_fini) struct buffer out = { .limit = SWAPPED_HEAD_MAX };
	struct http_text fields = head->fields;
	struct http_field field;
	const struct buffer *imposed = vault_fields(&exchange->broker->vault, exchange->target.host,
						    exchange->target.port);

	buffer_add(&out, head->line.start, head->line.size);
	while (http_field_next(&fields, &field)) {
		if (asks_for_compression(field.name) || (imposed && is_among(field.name, imposed)))
			continue;
		buffer_printf(&out, "\r\n%.*s: ", (int)field.name.size, field.name.start);
		vault_swap(&exchange->broker->vault, exchange->target.host, exchange->target.port,
			   field.value.start, field.value.size, &out);
	}
	buffer_printf(&out, "\r\n%sAccept-Encoding: identity\r\n\r\n",
		      imposed ? imposed->data : "");
	return out.failed ? -E2BIG : tls_write(&exchange->server, out.data, out.size);
}

/* Passes a body on as it is, framing and all. */
static int body_forward(struct exchange *exchange, struct http_body *body)
{
	struct buffer *input = &exchange->guest.input;
	int result = 0;

	while (!result && body->state != HTTP_BODY_DONE) {
		size_t used = 0;
		bool is_content;

		if (!input->size)
			result = tls_read(&exchange->guest);
		while (used < input->size && body->state != HTTP_BODY_DONE) {
			ssize_t step = http_body_step(body, input->data + used, input->size - used,
						      &is_content);

			if (step < 0)
				return (int)step;
			used += (size_t)step;
		}
		if (!result)
			result = tls_write(&exchange->server, input->data, used);
		buffer_consume(input, used);
	}
	return result;
}

static enum request_kind request_kind_of(const struct http_head *head)
{
	if (http_text_is(head->method, "HEAD"))
		return REQUEST_HEAD;
	return http_request_may_switch(head) ? REQUEST_SWITCH : REQUEST_PLAIN;
}

static int request_forward(struct exchange *exchange)
{
	ssize_t size = exchange_read_head(&exchange->guest);
	struct http_head head;
	struct http_body body;

	if (size < 0 && size != -EBADMSG)
		return (int)size;
	if (size < 0 || !http_request_parse(exchange->guest.input.data, (size_t)size, &head) ||
	    !http_body_start(&body, &head) || http_text_is(head.method, "CONNECT"))
		return request_refuse(exchange,
				      "the host of a secret takes only plain HTTP/1 requests");
	if (!http_request_visit_hosts(&head, host_is_ours, exchange))
		return request_refuse(exchange, "the request names another host");

	enum request_kind kind = request_kind_of(&head);
	exchange->requests[exchange->requested++ % PIPELINE_MAX] = (uint8_t)kind;

	int result = head_forward(exchange, &head);
	buffer_consume(&exchange->guest.input, (size_t)size);
	if (!result)
		result = body_forward(exchange, &body);
	return result ?: responses_await(exchange, kind == REQUEST_SWITCH ? 0 : PIPELINE_MAX - 1);
}

int requests_forward(struct exchange *exchange)
{
	int result = 0;

	while (!result && !exchange->switched)
		result = request_forward(exchange);
	return result
		       ?: body_forward(exchange,
				       &(struct http_body){ .state = HTTP_BODY_UNTIL_CLOSE });
}
