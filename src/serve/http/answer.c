/* The half of request.h that answers. */
#include "base/utf8.h"
#include "picket/report.h"
#include "serve/http/exchange.h"

#define STREAM_BLOCK_SIZE (64 * KIB)

void answer_header(struct request *request, const char *name, const char *value)
{
	struct exchange *exchange = exchange_of(request);

	if (strv_add(&exchange->headers, name) < 0 || strv_add(&exchange->headers, value) < 0)
		exchange->lacks_a_header = true;
}

/* Takes the response, which may be NULL. */
static int answer_with(struct request *request, unsigned status, const char *type,
		       struct MHD_Response *response)
{
	struct exchange *exchange = exchange_of(request);
	const struct strv *headers = &exchange->headers;

	if (!response)
		return -ENOMEM;
	if (type)
		answer_header(request, MHD_HTTP_HEADER_CONTENT_TYPE, type);

	bool is_whole = !exchange->lacks_a_header && !exchange->response;

	for (size_t i = 0; is_whole && i < headers->count; i += 2)
		is_whole = MHD_add_response_header(response, headers->items[i],
						   headers->items[i + 1]) == MHD_YES;
	strv_fini(&exchange->headers);
	exchange->headers = (struct strv){ 0 };
	exchange->lacks_a_header = false;
	if (!is_whole) {
		MHD_destroy_response(response);
		return -EBADMSG;
	}
	exchange->status = status;
	exchange->response = response;
	return 0;
}

int answer_bytes(struct request *request, unsigned status, const char *type, const void *bytes,
		 size_t size)
{
	return answer_with(
		request, status, type,
		MHD_create_response_from_buffer(size, (void *)bytes, MHD_RESPMEM_MUST_COPY));
}

int answer_empty(struct request *request, unsigned status)
{
	return answer_bytes(request, status, NULL, "", 0);
}

int answer_json(struct request *request, unsigned status, struct json_writer *writer)
{
	AUTO(free) char *text = json_writer_finish(writer);

	return text ? answer_bytes(request, status, TYPE_JSON, text, strlen(text)) : -ENOMEM;
}

static ssize_t stream_read(void *context, UNUSED uint64_t position, char *room, size_t size)
{
	struct exchange *exchange = context;

	while (!exchange->output_size && exchange->wait != WAITS_FOR_NOTHING)
		exchange_resume(exchange);
	if (!exchange->output_size)
		return exchange->has_failed ? MHD_CONTENT_READER_END_WITH_ERROR
					    : MHD_CONTENT_READER_END_OF_STREAM;
	size = MIN(size, exchange->output_size);
	memcpy(room, exchange->output, size);
	exchange->output += size;
	exchange->output_size -= size;
	return (ssize_t)size;
}

int answer_begin(struct request *request, unsigned status, const char *type, uint64_t size)
{
	struct exchange *exchange = exchange_of(request);
	int result = answer_with(request, status, type,
				 MHD_create_response_from_callback(size, STREAM_BLOCK_SIZE,
								   stream_read, exchange, NULL));

	exchange->is_streamed = result == 0;
	return result ?: exchange_wait(exchange, WAITS_TO_WRITE);
}

/* The last write of an answer of known size returns only as the exchange ends, and has worked. */
int answer_write(struct request *request, const void *bytes, size_t size)
{
	struct exchange *exchange = exchange_of(request);

	exchange->output = bytes;
	exchange->output_size = size;
	if (size)
		exchange_wait(exchange, WAITS_TO_WRITE);

	int result = exchange->output_size ? -EPIPE : 0;

	exchange->output_size = 0;
	return result;
}

static void upgrade_hand_over(void *context, UNUSED struct MHD_Connection *connection,
			      UNUSED void *state, const char *early, size_t early_size,
			      MHD_socket socket, struct MHD_UpgradeResponseHandle *handle)
{
	struct exchange *exchange = context;

	TAKE(exchange->take_over)
	(exchange->taker_context, &(struct upgrade){ socket, early, early_size, handle });
}

int answer_upgrade(struct request *request, upgrade_taker *take_over, void *context)
{
	struct exchange *exchange = exchange_of(request);

	exchange->take_over = take_over;
	exchange->taker_context = context;
	return answer_with(request, MHD_HTTP_SWITCHING_PROTOCOLS, NULL,
			   MHD_create_response_for_upgrade(upgrade_hand_over, exchange));
}

unsigned failure_status(int result, const struct error *error)
{
	if (result < REFUSAL(0))
		return REFUSAL(0) - result;
	switch (error->kind) {
	case ERROR_INVALID:
	case ERROR_COMMAND_MISSING:
	case ERROR_COMMAND_UNRUNNABLE:
		return MHD_HTTP_BAD_REQUEST;
	case ERROR_NOT_FOUND:
	case ERROR_NOT_RUNNING:
		return MHD_HTTP_NOT_FOUND;
	case ERROR_EXISTS:
	case ERROR_WRONG_STATUS:
		return MHD_HTTP_CONFLICT;
	case ERROR_NO_ANSWER:
		return MHD_HTTP_GATEWAY_TIMEOUT;
	default:
		return MHD_HTTP_INTERNAL_SERVER_ERROR;
	}
}

/* A message may quote a client or a guest, or have been cut short within a character. */
static void text_mend(char *text)
{
	uint32_t character;

	for (size_t left = strlen(text), step; left; left -= step, text += step) {
		step = utf8_decode((const uint8_t *)text, left, &character);
		if (step == 0)
			text[step++] = '?';
	}
}

void answer_conclude(struct exchange *exchange, int result, const struct error *error)
{
	struct request *request = &exchange->request;
	unsigned status = exchange->status ?: failure_status(result, error);
	struct error shown = *error;
	struct json_writer writer;

	exchange->has_failed = result < 0;
	if (exchange->response || exchange->client_is_gone)
		return;
	if (!shown.text[0])
		error_set(&shown, result, "%s", result < 0 ? strerror(-result) : "no answer");
	text_mend(shown.text);
	if (status == MHD_HTTP_INTERNAL_SERVER_ERROR && result != -EPIPE)
		report(REPORT_WARNING, "%s %.*s: %s", request->method,
		       (int)strcspn(request->target, "?"), request->target, shown.text);
	json_writer_init(&writer, false);
	json_begin_object(&writer, NULL);
	json_put_unsigned(&writer, "code", status);
	json_put_string(&writer, "message", shown.text);
	json_end_object(&writer);
	answer_json(request, status, &writer);
}
