/* The half of request.h that reads. */
#include "base/clock.h"
#include "serve/http/exchange.h"

#include <stdarg.h>
#include <stdio.h>

const char *request_header(const struct request *request, const char *name)
{
	return MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *request_query(const struct request *request, const char *name)
{
	return MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

struct header_walk {
	header_visitor *visit;
	void *context;
	int result;
};

static enum MHD_Result header_visit(void *context, UNUSED enum MHD_ValueKind kind, const char *name,
				    const char *value)
{
	struct header_walk *walk = context;

	walk->result = walk->visit(walk->context, name, value ?: "");
	return walk->result < 0 ? MHD_NO : MHD_YES;
}

int request_headers(const struct request *request, header_visitor *visit, void *context)
{
	struct header_walk walk = { visit, context, 0 };

	MHD_get_connection_values(request->connection, MHD_HEADER_KIND, header_visit, &walk);
	return walk.result;
}

ssize_t request_read(struct request *request, const char **piece)
{
	struct exchange *exchange = exchange_of(request);

	while (!exchange->input_size && !exchange->input_has_ended)
		if (exchange_wait(exchange, WAITS_FOR_BODY) < 0)
			return -EPIPE;

	ssize_t size = (ssize_t)exchange->input_size;

	*piece = exchange->input;
	exchange->input_size = 0;
	return size;
}

int request_read_all(struct request *request, size_t limit, struct buffer *body,
		     struct error *error)
{
	const char *declared = request_header(request, MHD_HTTP_HEADER_CONTENT_LENGTH);
	bool fits = !declared || strtoull(declared, NULL, DECIMAL) <= limit;
	size_t room = limit;
	ssize_t size = 0;
	const char *piece;

	while (fits && (size = request_read(request, &piece)) > 0) {
		fits = (size_t)size <= room;
		if (fits)
			buffer_add(body, piece, size);
		room -= size;
	}
	if (!fits)
		return request_refuse(request, MHD_HTTP_CONTENT_TOO_LARGE, error,
				      "the body is larger than %zu bytes", limit);
	return size < 0 ? (int)size : body->failed ? -ENOMEM : 0;
}

int request_check_json(struct request *request, const struct json *root)
{
	int result = json_status(root);

	if (result < 0 && result != -ENOMEM)
		exchange_of(request)->status = MHD_HTTP_BAD_REQUEST;
	return result;
}

int request_read_json(struct request *request, size_t limit, struct json **root,
		      struct error *error)
{
	AUTO(buffer_fini) struct buffer body = { 0 };
	int result = request_read_all(request, limit, &body, error);

	if (result < 0)
		return result;
	*root = json_parse("the body", body.size ? body.data : "{}", body.size ?: strlen("{}"),
			   error);
	if (!*root) {
		exchange_of(request)->status = MHD_HTTP_BAD_REQUEST;
		return -EINVAL;
	}
	if ((*root)->type != JSON_OBJECT)
		json_fail(*root, "expected an object");
	return request_check_json(request, *root);
}

int request_await(struct request *request, struct pollfd *fds, size_t count, int64_t deadline)
{
	struct exchange *exchange = exchange_of(request);
	struct pollfd all[REQUEST_AWAITED_MAX + 1] = { { exchange->socket, POLLRDHUP, 0 } };
	int ready;

	if (count > REQUEST_AWAITED_MAX)
		return -EINVAL;
	for (size_t i = 0; i < count; i++)
		all[i + 1] = fds[i];
	do {
		struct timespec left = ns_to_timespec(MAX(deadline - clock_now(), 0));

		if (exchange->client_is_gone)
			return -EPIPE;
		ready = ppoll(all, count + 1, deadline == NO_DEADLINE ? NULL : &left, NULL);
	} while (ready < 0 && errno == EINTR);
	if (ready < 0)
		return -errno;
	for (size_t i = 0; i < count; i++)
		fds[i].revents = all[i + 1].revents;
	return all[0].revents ? -EPIPE : ready;
}

int request_refuse(struct request *request, unsigned status, struct error *error,
		   const char *format, ...)
{
	char text[sizeof(error->text)];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	exchange_of(request)->status = status;
	return error_set(error, -EINVAL, "%s", text);
}
