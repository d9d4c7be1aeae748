/* The server's responses, on their way to the guest. */
#include "broker/http1.h"

/* Works out how the response goes on. Returns NULL, or why it cannot be passed to the guest. */
static const char *response_examine(const struct http1 *http1, const struct http1_turn *turn,
				    const struct http_head *head, struct http_body *body)
{
	*body = (struct http_body){ .state = HTTP_BODY_DONE };
	if (head->status == HTTP_CODE_SWITCHING) {
		body->state = HTTP_BODY_UNTIL_CLOSE;
		return turn->may_switch ? NULL : "the server switched protocols unasked";
	}
	if (head->status < HTTP_CODE_OK || head->status == HTTP_CODE_NO_CONTENT ||
	    head->status == HTTP_CODE_NOT_MODIFIED || turn->is_head)
		return NULL;
	if (!http_body_start(body, head))
		return "the response's length is in doubt";
	return body->state == HTTP_BODY_DONE ? NULL
					     : fields_obstacle(http1->exchange, head->fields);
}

static int head_queue(struct exchange *exchange, const struct http_head *head)
{
	AUTO(buffer_fini) struct buffer out = { 0 };

	buffer_printf(&out, "%.*s\r\n", (int)head->line.size, head->line.start);
	fields_of_response(exchange, head->fields, &out);
	buffer_add_text(&out, "\r\n");
	if (out.failed)
		return -ENOMEM;
	tls_queue(&exchange->guest, out.data, out.size);
	return 0;
}

static int response_refuse(struct http1 *http1, const char *complaint)
{
	AUTO(buffer_fini) struct buffer reason = { 0 };

	buffer_printf(&reason, "%s: %s", http1->exchange->target.host, complaint);
	http1_refuse(http1, HTTP_CODE_BAD_GATEWAY, reason.data ?: complaint, NULL);
	return -EBADMSG;
}

static int response_pass(struct http1 *http1)
{
	struct exchange *exchange = http1->exchange;
	struct buffer *input = &exchange->server.input;
	ssize_t size = http1_read_head(&exchange->server);
	const char *complaint = "the response is malformed";
	struct http_head head = { 0 };
	struct http_body body;

	if (size < 0 && size != -EBADMSG)
		return (int)size;
	/* Such as a 408 before the server hangs up. The guest would take it for its next answer. */
	if (http1->answered == http1->requested)
		return -ENODATA;

	MUTEX_GUARD(&http1->speaking);
	struct http1_turn *turn = &http1->turns[http1->answered % PIPELINE_MAX];

	if (size > 0 && http_response_parse(input->data, (size_t)size, &head))
		complaint = response_examine(http1, turn, &head, &body);
	turn->outcome.status = (uint64_t)head.status;
	if (complaint)
		return response_refuse(http1, complaint);

	int result = head_queue(exchange, &head);
	buffer_consume(input, (size_t)size);
	if (head.status == HTTP_CODE_SWITCHING) {
		http1->switched = true;
		waitq_wake(&http1->progress, WAIT_ANY);
	}
	result = result
			 ?: http1_pass_body(exchange, &exchange->server, &exchange->guest, body,
					    &turn->outcome.received);
	if (result == 0 && head.status >= HTTP_CODE_OK) {
		docket_report(&exchange->docket, &turn->outcome);
		http1->answered++;
		waitq_wake(&http1->progress, WAIT_ANY);
	}
	return result;
}

int http1_pass_responses(struct http1 *http1)
{
	int result = 0;

	while (!result)
		result = response_pass(http1);
	return result;
}
