/* Each request has a connection to the guest of its own, so a guest can answer no other. */
#include "serve/proxy/proxy.h"

#include "base/clock.h"
#include "serve/core/instance.h"
#include "serve/proxy/reply.h"
#include "serve/proxy/tunnel.h"

#define PIECE_SIZE (64 * KIB)
#define EARLY_REPLY_MAX MIB /* that is held while the request's body is still coming */
#define PORT_MARK "${PORT}"

/* These speak of one connection, or to this server. */
static const char *const unpassed_headers[] = {
	"Connection",
	"Keep-Alive",
	"Proxy-Connection",
	"TE",
	"Trailer",
	"Transfer-Encoding",
	"Upgrade",
	"Expect",
	TRAFFIC_TOKEN_HEADER,
	"E2b-Sandbox-Id",
	"E2b-Sandbox-Port",
};

struct passage {
	struct request *request;
	uint16_t port;
	int guest;
	bool guest_has_ended, guest_is_deaf;
	struct buffer head;
	struct reply reply;
};

static void passage_fini_auto(struct passage *passage)
{
	fd_close(&passage->guest);
	buffer_fini(&passage->head);
	reply_fini_auto(&passage->reply);
}

static bool is_passed(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(unpassed_headers); i++)
		if (strcasecmp(name, unpassed_headers[i]) == 0)
			return false;
	return true;
}

static void host_mask(struct passage *passage, const char *mask, const char *host)
{
	buffer_printf(&passage->head, "X-Forwarded-Host: %s\r\nHost: ", host);
	for (const char *mark; (mark = strstr(mask, PORT_MARK)); mask = mark + strlen(PORT_MARK))
		buffer_printf(&passage->head, "%.*s%u", (int)(mark - mask), mask, passage->port);
	buffer_printf(&passage->head, "%s\r\n", mask);
}

/* A client may send the same headers to every address of the server. The key is a header's last
 * word, as in "Bearer KEY". */
static bool holds_key(const struct server *server, const char *value)
{
	const char *space = strrchr(value, ' ');

	return token_matches(server->key, space ? space + 1 : value);
}

static int header_pass(void *context, const char *name, const char *value)
{
	struct passage *passage = context;
	const char *mask = passage->request->instance->masked_host;

	if (mask && strcasecmp(name, MHD_HTTP_HEADER_HOST) == 0)
		host_mask(passage, mask, value);
	else if (is_passed(name) && !holds_key(passage->request->server, value))
		buffer_printf(&passage->head, "%s: %s\r\n", name, value);
	return 0;
}

/* The head is parsed again, strictly, so that the guest cannot read it otherwise than we have. */
static int head_make(struct passage *passage, struct http_body *body, struct error *error)
{
	struct request *request = passage->request;
	struct buffer *head = &passage->head;
	const char *upgrade = request_header(request, MHD_HTTP_HEADER_UPGRADE);
	const char *coding = request_header(request, MHD_HTTP_HEADER_TRANSFER_ENCODING);
	struct http_head parsed;

	buffer_printf(head, "%s %s HTTP/1.1\r\n", request->method, request->target);
	request_headers(request, header_pass, passage);
	if (coding)
		buffer_printf(head, "Transfer-Encoding: %s\r\n", coding);
	if (upgrade)
		buffer_printf(head, "Upgrade: %s\r\n", upgrade);
	buffer_printf(head, "Connection: %s\r\n\r\n", upgrade ? "Upgrade" : "close");
	if (head->failed)
		return -ENOMEM;
	if (http_head_size(head->data, head->size, 0) != head->size ||
	    !http_request_parse(head->data, head->size, &parsed) ||
	    !http_body_start(body, &parsed) || (coding && strcasecmp(coding, "chunked") != 0))
		return error_raise(error, ERROR_INVALID, "the request is malformed");
	return 0;
}

static int guest_receive(struct passage *passage)
{
	void *room = buffer_reserve(&passage->reply.input, PIECE_SIZE);
	ssize_t size = room ? recv(passage->guest, room, PIECE_SIZE, MSG_DONTWAIT) : 0;

	if (!room)
		return -ENOMEM;
	buffer_commit(&passage->reply.input, MAX(size, 0));
	passage->guest_has_ended = size == 0 || (size < 0 && errno != EAGAIN);
	return 0;
}

/* A guest may answer before it has read all. If it then stops reading, its answer still counts. */
static int guest_send(struct passage *passage, const char *bytes, size_t size)
{
	int result = 0;

	while (result >= 0 && size && !passage->guest_is_deaf) {
		ssize_t sent = send(passage->guest, bytes, size, MSG_DONTWAIT);
		struct pollfd guest = { passage->guest, POLLIN | POLLOUT, 0 };

		if (sent > 0) {
			bytes += sent;
			size -= sent;
		} else if (errno != EAGAIN || passage->guest_has_ended ||
			   passage->reply.input.size > EARLY_REPLY_MAX) {
			passage->guest_is_deaf = true;
			shutdown(passage->guest, SHUT_WR);
		} else if ((result = request_await(passage->request, &guest, 1, NO_DEADLINE)) > 0 &&
			   (guest.revents & POLLIN)) {
			result = guest_receive(passage);
		}
	}
	return MIN(result, 0);
}

static int chunk_send(struct passage *passage, const char *bytes, size_t size)
{
	char line[sizeof("ffffffffffffffff\r\n")];

	return guest_send(passage, line, snprintf(line, sizeof(line), "%zx\r\n", size))
		       ?: guest_send(passage, bytes, size) ?: guest_send(passage, "\r\n", strlen("\r\n"));
}

static int request_send(struct passage *passage, bool is_chunked)
{
	int result = guest_send(passage, passage->head.data, passage->head.size);

	for (ssize_t size = 1; result == 0 && size && !passage->guest_is_deaf;) {
		const char *piece;

		size = request_read(passage->request, &piece);
		result = size < 0 ? (int)size
				  : (is_chunked ? chunk_send : guest_send)(passage, piece, size);
	}
	return result;
}

/* Returns 0 at the end of the guest's stream. */
static int guest_await(struct passage *passage)
{
	struct pollfd guest = { passage->guest, POLLIN, 0 };

	if (passage->guest_has_ended)
		return 0;

	int result = request_await(passage->request, &guest, 1, NO_DEADLINE);

	return result < 0 ? result : guest_receive(passage) ?: 1;
}

static int refuse_reply(const struct passage *passage, struct error *error)
{
	return error_set(
		error, REFUSAL(MHD_HTTP_BAD_GATEWAY),
		passage->reply.input.size
			? "The sandbox is running, but port %u does not speak HTTP"
			: "The sandbox is running, but port %u is not open, or gave no answer",
		passage->port);
}

static int head_await(struct passage *passage, struct error *error)
{
	bool is_for_head = strcmp(passage->request->method, MHD_HTTP_METHOD_HEAD) == 0;
	int result;

	while ((result = reply_read_head(&passage->reply, is_for_head)) == 0 &&
	       (result = guest_await(passage)) > 0)
		continue;
	return result > 0			   ? 0
	       : result == 0 || result == -EBADMSG ? refuse_reply(passage, error)
						   : result;
}

/* The library frames the answer itself, and takes no header that is empty. */
static int fields_pass(struct request *request, struct http_text fields, bool switches)
{
	struct http_field field;

	while (http_field_next(&fields, &field)) {
		AUTO(free) char *name = strndup(field.name.start, field.name.size);
		AUTO(free) char *value = strndup(field.value.start, field.value.size);

		if (!name || !value)
			return -ENOMEM;
		if (*value && strcasecmp(name, MHD_HTTP_HEADER_CONTENT_LENGTH) != 0 &&
		    (is_passed(name) ||
		     (switches && strcasecmp(name, MHD_HTTP_HEADER_UPGRADE) == 0)))
			answer_header(request, name, value);
	}
	return 0;
}

static int body_pass(struct passage *passage)
{
	struct reply *reply = &passage->reply;
	struct http_text piece;
	int result;

	for (;;) {
		result = reply_read_body(reply, &piece);
		if (result > 0)
			result = answer_write(passage->request, piece.start, piece.size) ?: 1;
		else if (result == 0 && reply->body.state != HTTP_BODY_DONE)
			result = guest_await(passage);
		if (result <= 0)
			break;
	}
	return result
		       ?: reply->body.state == HTTP_BODY_DONE ||
				  reply->body.state == HTTP_BODY_UNTIL_CLOSE
			  ? 0
			  : -ECONNRESET;
}

static int reply_pass(struct passage *passage, struct error *error)
{
	struct request *request = passage->request;
	struct reply *reply = &passage->reply;
	bool switches = reply->head.status == MHD_HTTP_SWITCHING_PROTOCOLS;
	bool is_counted = http_field_find(&reply->head, MHD_HTTP_HEADER_CONTENT_LENGTH, NULL) ||
			  reply->body.state == HTTP_BODY_DONE;

	if (switches && !request_header(request, MHD_HTTP_HEADER_UPGRADE))
		return refuse_reply(passage, error);

	int result = fields_pass(request, reply->head.fields, switches);

	reply_tidy(reply);
	if (switches)
		return result ?: tunnel_open(request, &passage->guest, &reply->input);
	result = result
			 ?: answer_begin(request, reply->head.status, NULL,
					 is_counted ? reply->body.left : ANSWER_SIZE_UNKNOWN);
	return result ?: body_pass(passage);
}

int proxy_handle(struct request *request, uint16_t port, struct error *error)
{
	AUTO(passage_fini) struct passage passage = { request, port, .guest = -1 };
	struct http_body body = { 0 };
	int result = head_make(&passage, &body, error);

	if (result < 0)
		return result;
	passage.guest = sandbox_dial(&request->server->host, request->instance->id, port, error);
	if (passage.guest < 0)
		return passage.guest;
	return request_send(&passage, body.chunked) ?: head_await(&passage, error)
		?: reply_pass(&passage, error);
}
