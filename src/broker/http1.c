#include "broker/http1.h"

/* Blank lines before a head are skipped. What is plainly no HTTP is not waited for. */
ssize_t http1_read_head(struct tls *from)
{
	struct buffer *input = &from->input;

	for (size_t seen = 0;;) {
		if (input->size && !seen)
			buffer_consume(input, strspn(input->data, "\r\n"));

		size_t size = http_head_size(input->data, input->size, seen);
		const char *line_end = input->size ? memchr(input->data, '\n', input->size) : NULL;

		if ((size ?: input->size) > HTTP_HEAD_MAX ||
		    (line_end && !memmem(input->data, (size_t)(line_end - input->data), "HTTP/",
					 strlen("HTTP/"))))
			return -EBADMSG;
		if (size)
			return (ssize_t)size;
		seen = input->size;

		int result = tls_read(from);
		if (result < 0)
			return result;
	}
}

int http1_refuse(struct http1 *http1, unsigned status, const char *reason,
		 const struct http1_turn *turn)
{
	struct tls *guest = &http1->exchange->guest;
	AUTO(buffer_fini) struct buffer body = { 0 };
	AUTO(buffer_fini) struct buffer response = { 0 };

	exchange_explain(reason, &body);
	buffer_printf(&response,
		      "HTTP/1.1 %u %s\r\n%sContent-Type: text/plain\r\nContent-Length: %zu\r\n\r\n",
		      status, status == HTTP_CODE_FORBIDDEN ? "Forbidden" : "Bad Gateway",
		      turn ? "" : "Connection: close\r\n", body.size);
	if (!turn || !turn->is_head)
		buffer_add(&response, body.data, body.size);
	if (body.failed || response.failed)
		return -ENOMEM;
	tls_queue(guest, response.data, response.size);
	if (!turn)
		tls_end(guest);
	return tls_flush(guest) < 0 ? -ECONNRESET : 0;
}

static void http1_stop(struct http1 *http1)
{
	http1->over = true;
	waitq_wake(&http1->progress, WAIT_ANY);
	tls_cancel(&http1->exchange->guest);
	tls_cancel(&http1->exchange->server);
}

static void requests_run(void *argument)
{
	struct http1 *http1 = argument;
	int result = http1_pass_requests(http1);

	/* A guest that has only finished writing still wants its responses. */
	if (result == -ENODATA && !http1->over) {
		tls_end(&http1->exchange->server);
		tls_await_hang_up(&http1->exchange->guest);
	}
	/* A server that has stopped reading may still have a response on its way. */
	if (result != -EPIPE)
		http1_stop(http1);
	http1->requests_ended = true;
	waitq_wake(&http1->progress, WAIT_ANY);
}

void http1_serve(struct exchange *exchange)
{
	struct http1 http1 = { .exchange = exchange };

	waitq_init(&http1.progress);
	if (!fiber_start(requests_run, &http1))
		return;

	int result = http1_pass_responses(&http1);
	mutex_lock(&http1.speaking);
	if (result == -ENODATA)
		tls_end(&exchange->guest);
	http1_stop(&http1);
	mutex_unlock(&http1.speaking);
	while (!http1.requests_ended)
		waitq_wait(&http1.progress, WAIT_ANY, NO_DEADLINE);
	while (http1.answered < http1.requested)
		docket_report(&exchange->docket,
			      &http1.turns[http1.answered++ % PIPELINE_MAX].outcome);
}
