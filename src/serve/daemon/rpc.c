#include "serve/daemon/rpc.h"

#include "base/clock.h"
#include "base/option.h"
#include "base/utf8.h"
#include "serve/daemon/base64.h"
#include "serve/daemon/fault.h"
#include "serve/daemon/frame.h"
#include "serve/daemon/multipart.h"
#include "serve/http/listener.h"

#define TYPE_STREAM "application/connect+json"
#define OUTPUT_ENOUGH (48 * KIB)
/* A stream that is silent for longer would be cut. */
#define PING_SECONDS_MAX (SILENCE_SECONDS / 2)

/* Whatever is not UTF-8 in a writer's text lies within a string, so it can be mended last. */
static void add_json(struct buffer *output, struct json_writer *writer)
{
	AUTO(free) char *text = json_writer_finish(writer);

	if (text)
		utf8_repair(output, text, strlen(text));
	output->failed |= !text;
}

int answer_guest_json(struct request *request, unsigned status, struct json_writer *writer)
{
	AUTO(buffer_fini) struct buffer text = { 0 };

	add_json(&text, writer);
	return text.failed ? -ENOMEM
			   : answer_bytes(request, status, TYPE_JSON, text.data, text.size);
}

static void put_fault(struct json_writer *writer, const char *key, const struct fault *fault,
		      const struct error *error)
{
	json_begin_object(writer, key);
	json_put_string(writer, "code", fault->code);
	json_put_string(writer, "message", error->text);
	json_end_object(writer);
}

static int check_type(struct request *request, const char *type, struct error *error)
{
	if (header_is_kind(request_header(request, MHD_HTTP_HEADER_CONTENT_TYPE), type))
		return 0;
	return request_refuse(request, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE, error,
			      "this call takes only a Content-Type of %s", type);
}

static int read_message(struct request *request, bool is_stream, struct json **root,
			struct error *error)
{
	AUTO(buffer_fini) struct buffer body = { 0 };
	const char *coding = request_header(request, is_stream ? "Connect-Content-Encoding"
							       : MHD_HTTP_HEADER_CONTENT_ENCODING);

	return request_read_all(request, JSON_SIZE_MAX, &body, error)
		       ?: frame_read_request(reader_of(body.data, body.size), is_stream, coding,
					     root, error);
}

int rpc_refuse(struct request *request, int result, struct error *error)
{
	const struct fault *fault = fault_of(request, result, error);
	struct json_writer writer;

	if (!fault)
		return result;
	json_writer_init(&writer, false);
	put_fault(&writer, NULL, fault, error);
	return answer_guest_json(request, fault->rpc_status, &writer);
}

int rpc_unary(struct request *request, rpc_method *method, struct error *error)
{
	AUTO(json_free) struct json *message = NULL;
	struct json_writer reply;

	if (check_type(request, TYPE_JSON, error) < 0)
		return -EINVAL;
	json_writer_init(&reply, false);
	json_begin_object(&reply, NULL);

	int result = read_message(request, false, &message, error);

	result = result ?: method(&(struct rpc){ request, message, .reply = &reply }, error);
	json_end_object(&reply);
	if (result == 0)
		return answer_guest_json(request, MHD_HTTP_OK, &reply);
	free(json_writer_finish(&reply));
	return rpc_refuse(request, result, error);
}

static int flush(struct rpc *rpc)
{
	int result = rpc->output.failed ? -ENOMEM : 0;

	if (result == 0 && !rpc->has_begun)
		result = answer_begin(rpc->request, MHD_HTTP_OK, TYPE_STREAM, ANSWER_SIZE_UNKNOWN);
	rpc->has_begun = true;
	result = result ?: answer_write(rpc->request, rpc->output.data, rpc->output.size);
	buffer_clear(&rpc->output);
	rpc->next_ping = clock_now() + rpc->ping_interval;
	return result;
}

static int seal(struct rpc *rpc, size_t frame)
{
	frame_end(&rpc->output, frame);
	return rpc->output.failed || rpc->output.size >= OUTPUT_ENOUGH ? flush(rpc) : 0;
}

int rpc_send(struct rpc *rpc, struct json_writer *writer)
{
	size_t frame = frame_begin(&rpc->output, 0);

	add_json(&rpc->output, writer);
	return seal(rpc, frame);
}

int rpc_send_text(struct rpc *rpc, const char *text)
{
	size_t frame = frame_begin(&rpc->output, 0);

	buffer_add_text(&rpc->output, text);
	return seal(rpc, frame);
}

int rpc_send_bytes(struct rpc *rpc, const char *before, const struct buffer *bytes,
		   const char *after)
{
	size_t frame = frame_begin(&rpc->output, 0);

	buffer_add_text(&rpc->output, before);
	base64_add(&rpc->output, bytes->data, bytes->size);
	buffer_add_text(&rpc->output, after);
	return seal(rpc, frame);
}

int rpc_expired(const struct rpc *rpc, struct error *error)
{
	return error_set(error, -ETIMEDOUT, "the timeout of %gs has passed",
			 (double)rpc->timeout / NS_PER_SECOND);
}

/* Frames gather for as long as more is to be had at once. */
int rpc_await(struct rpc *rpc, int fd, struct error *error)
{
	struct pollfd awaited = { fd, POLLIN, 0 };
	int result = 0;

	while (result == 0) {
		int64_t now = clock_now();

		if (now >= rpc->deadline)
			return rpc_expired(rpc, error);
		if (now >= rpc->next_ping)
			result = rpc_send_text(rpc, rpc->ping) ?: flush(rpc);
		result = result
				 ?: request_await(rpc->request, &awaited, 1,
						  rpc->output.size
							  ? now
							  : MIN(rpc->deadline, rpc->next_ping));
		if (result == 0 && rpc->output.size)
			result = flush(rpc);
	}
	return MIN(result, 0);
}

static int read_count(struct request *request, const char *header, uint64_t *count,
		      struct error *error)
{
	const char *text = request_header(request, header);

	return text && count_parse(text, count, error) < 0
		       ? error_wrap(error, -EINVAL, "%s", header)
		       : 0;
}

static int read_times(struct rpc *rpc, struct error *error)
{
	uint64_t timeout = 0, interval = 0;
	int result =
		read_count(rpc->request, "Connect-Timeout-Ms", &timeout, error)
			?: read_count(rpc->request, "Keepalive-Ping-Interval", &interval, error);

	rpc->timeout = MIN(timeout, (uint64_t)(NO_DEADLINE / NS_PER_MS)) * NS_PER_MS;
	rpc->deadline = timeout ? ns_add(clock_now(), (int64_t)rpc->timeout) : NO_DEADLINE;
	rpc->ping_interval = (int64_t)MIN(interval ?: UINT64_MAX, PING_SECONDS_MAX) * NS_PER_SECOND;
	rpc->next_ping = clock_now() + rpc->ping_interval;
	return result;
}

/* With no last frame, the client sees its connection drop, which is how it learns that the sandbox
 * has gone. */
static int conclude(struct rpc *rpc, int result, struct error *error)
{
	const struct fault *fault = result < 0 ? fault_of(rpc->request, result, error) : NULL;
	struct json_writer writer;

	if (result < 0 && !fault) {
		if (rpc->output.size)
			flush(rpc);
		return result;
	}

	size_t frame = frame_begin(&rpc->output, FRAME_LAST);

	json_writer_init(&writer, false);
	json_begin_object(&writer, NULL);
	if (fault)
		put_fault(&writer, "error", fault, error);
	json_end_object(&writer);
	add_json(&rpc->output, &writer);
	frame_end(&rpc->output, frame);
	return flush(rpc);
}

int rpc_stream(struct request *request, rpc_method *method, const char *ping, struct error *error)
{
	AUTO(json_free) struct json *message = NULL;
	struct rpc rpc = { .request = request, .ping = ping };

	if (check_type(request, TYPE_STREAM, error) < 0)
		return -EINVAL;

	int result = read_message(request, true, &message, error) ?: read_times(&rpc, error);

	rpc.message = message;
	result = conclude(&rpc, result ?: method(&rpc, error), error);
	buffer_fini(&rpc.output);
	return result;
}
