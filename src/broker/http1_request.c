/* The guest's requests, on their way to the server. */
#include "broker/http1.h"

static const struct http_body endless = { .state = HTTP_BODY_UNTIL_CLOSE };

/* Waits until no more than `most` requests are unanswered, or the protocol has changed. */
static int responses_await(struct http1 *http1, uint64_t most)
{
	while (!http1->over && !http1->switched && http1->requested - http1->answered > most)
		waitq_wait(&http1->progress, WAIT_ANY, NO_DEADLINE);
	return http1->over ? -ECANCELED : 0;
}

static bool is_version_1_0(const struct http_head *head)
{
	return head->line.start[head->line.size - 1] == '0';
}

static bool asks_to_close(const struct http_head *head)
{
	return is_version_1_0(head) || fields_list(head->fields, "Connection", "close");
}

/* The connection goes on if it can. The body is read either way, since many a client reads no
 * answer until it has sent all. `turn` is NULL if the next request could not be found. */
static int request_refuse(struct http1 *http1, const struct broker_ruling *ruling,
			  const struct http1_turn *turn, struct http_body body)
{
	struct exchange *exchange = http1->exchange;
	int result = responses_await(http1, 0);

	if (result < 0)
		return result;

	MUTEX_GUARD(&http1->speaking);
	result = http1_refuse(http1, ruling->status, ruling->reason, turn)
			 ?: http1_pass_body(exchange, &exchange->guest, NULL, turn ? body : endless,
					    &(uint64_t){ 0 });
	return result == -ENODATA ? -EACCES : result;
}

/* A server that expects no body may read one as the next request, which nobody has judged. */
static bool has_odd_body(const struct http_head *head, const struct http_body *body)
{
	return body->state != HTTP_BODY_DONE && !http_text_is(head->method, "POST") &&
	       !http_text_is(head->method, "PUT") && !http_text_is(head->method, "PATCH");
}

static int head_queue(struct exchange *exchange, const struct http_head *head,
		      const struct http_body *body, const struct hearing *hearing,
		      struct http1_turn *turn)
{
	AUTO(buffer_fini) struct buffer out = { .limit = FIELDS_MAX };
	bool is_strict = hearing->ruling.is_strict;

	buffer_printf(&out, "%.*s %s HTTP/1.%d\r\n", (int)head->method.size, head->method.start,
		      hearing->target.data ?: "", !is_version_1_0(head));

	size_t line_size = out.size;
	fields_of_request(exchange, head->fields, is_strict, &out);
	if (out.failed || hearing->target.failed)
		return -E2BIG;
	turn->may_switch = http_field_find(
		&(struct http_head){ .fields = { out.data + line_size, out.size - line_size } },
		"Upgrade", NULL);
	if (is_strict &&
	    (has_odd_body(head, body) || fields_list(head->fields, "Connection", "close")))
		buffer_add_text(&out, "Connection: close\r\n");
	else if (is_strict && turn->may_switch)
		buffer_add_text(&out, "Connection: Upgrade\r\n");
	else if (is_strict && fields_list(head->fields, "Connection", "keep-alive"))
		buffer_add_text(&out, "Connection: keep-alive\r\n");
	buffer_add_text(&out, "\r\n");
	if (out.failed)
		return -E2BIG;
	tls_queue(&exchange->server, out.data, out.size);
	return 0;
}

static int request_pass(struct http1 *http1)
{
	struct exchange *exchange = http1->exchange;
	struct buffer *input = &exchange->guest.input;
	ssize_t size = http1_read_head(&exchange->guest);
	struct http_head head = { 0 };
	struct http_body body = endless;
	struct hearing hearing;

	if (size < 0 && size != -EBADMSG)
		return (int)size;

	bool is_sound = size > 0 && http_request_parse(input->data, (size_t)size, &head) &&
			http_body_start(&body, &head) && !(body.chunked && is_version_1_0(&head));
	exchange_judge(exchange, is_sound ? &head : NULL, &hearing);

	struct http1_turn *turn = &http1->turns[http1->requested % PIPELINE_MAX];
	*turn = (struct http1_turn){ hearing.note.outcome,
				     .is_head = head.method.size == strlen("HEAD") &&
						memcmp(head.method.start, "HEAD", strlen("HEAD")) ==
							0 };

	bool is_refused = !is_sound || hearing.ruling.status;
	bool goes_on = is_sound && !asks_to_close(&head) && !http_field_find(&head, "Expect", NULL);
	int result = is_refused ? 0 : head_queue(exchange, &head, &body, &hearing, turn);

	buffer_fini(&hearing.target);
	buffer_consume(input, (size_t)MAX(size, 0));
	if (is_refused)
		return request_refuse(http1, &hearing.ruling, goes_on ? turn : NULL, body);
	http1->has_sent_head |= turn->is_head;
	turn->may_switch &= !(hearing.ruling.is_strict && http1->has_sent_head);
	http1->requested++;
	result = result
			 ?: http1_pass_body(exchange, &exchange->guest, &exchange->server, body,
					    &turn->outcome.sent);
	return result ?: responses_await(http1, turn->may_switch ? 0 : PIPELINE_MAX - 1);
}

int http1_pass_requests(struct http1 *http1)
{
	struct exchange *exchange = http1->exchange;
	int result = 0;

	while (!result && !http1->switched)
		result = request_pass(http1);
	return result
		       ?: http1_pass_body(
				  exchange, &exchange->guest, &exchange->server, endless,
				  &http1->turns[http1->answered % PIPELINE_MAX].outcome.sent);
}
