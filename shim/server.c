#include "shim/server.h"

#include <string.h>
#include <sys/socket.h>

#include "base/fiber.h"
#include "shim/events.h"
#include "shim/service.h"
#include "shim/ttrpc.h"

#define FAREWELL_PATIENCE (5 * NS_PER_SECOND)

/* gRPC's status codes. */
enum {
	CODE_OK = 0,
	CODE_UNKNOWN = 2,
	CODE_INVALID_ARGUMENT = 3,
	CODE_NOT_FOUND = 5,
	CODE_ALREADY_EXISTS = 6,
	CODE_FAILED_PRECONDITION = 9,
	CODE_UNIMPLEMENTED = 12,
};

struct pending {
	struct ttrpc_link *link;
	uint32_t stream;
	Wire__Request *request;
};

static struct {
	const char *path, *namespace;
	struct watch listener;
} server;

static int code_of(int result, const struct error *error)
{
	static const int codes[ERROR_KIND_COUNT] = {
		[ERROR_INVALID] = CODE_INVALID_ARGUMENT,
		[ERROR_NOT_FOUND] = CODE_NOT_FOUND,
		[ERROR_EXISTS] = CODE_ALREADY_EXISTS,
		[ERROR_NOT_RUNNING] = CODE_FAILED_PRECONDITION,
		[ERROR_WRONG_STATUS] = CODE_FAILED_PRECONDITION,
	};

	if (result == 0)
		return CODE_OK;
	return codes[error->kind] ?: result == -ENOSYS ? CODE_UNIMPLEMENTED : CODE_UNKNOWN;
}

static void respond(const struct pending *pending, struct service_call *call, int result)
{
	Wire__Status status = WIRE__STATUS__INIT;
	Wire__Response response = WIRE__RESPONSE__INIT;

	status.code = code_of(result, &call->error);
	response.status = &status;
	if (result < 0)
		status.message = call->error.text[0] ? call->error.text : strerror(-result);
	else
		response.payload =
			(ProtobufCBinaryData){ call->reply.size, (uint8_t *)call->reply.data };
	ttrpc_link_send(pending->link, pending->stream, TTRPC_RESPONSE, &response.base);
}

static void stop_accepting(void)
{
	if (server.listener.active)
		unlink(server.path);
	watch_remove(&server.listener);
}

static void serve_request(void *argument)
{
	AUTO(free) struct pending *pending = argument;
	AUTO(message_free) Wire__Request *request = pending->request;
	struct service_call call = { .namespace = server.namespace };

	int result = request ? service_dispatch(&call, request)
			     : error_raise(&call.error, ERROR_INVALID, "malformed request");
	if (call.is_last)
		stop_accepting();
	respond(pending, &call, result);
	buffer_fini(&call.reply);
	ttrpc_link_put(pending->link);
	if (call.is_last) {
		events_drain(clock_now() + FAREWELL_PATIENCE);
		loop_stop();
	}
}

static void receive(struct ttrpc_link *link, const struct ttrpc_frame *frame)
{
	if (!frame || frame->type != TTRPC_REQUEST)
		return;

	struct pending *pending = malloc(sizeof(*pending));
	if (!pending || !fiber_start(serve_request, pending)) {
		free(pending);
		ttrpc_link_close(link);
		return;
	}
	*pending = (struct pending){
		.link = ttrpc_link_get(link),
		.stream = frame->stream,
		.request = message_unpack(&wire__request__descriptor, frame->payload),
	};
}

static void accept_client(struct watch *watch, UNUSED uint32_t events)
{
	AUTO(close) int client = accept4(watch->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
	struct ucred peer;
	socklen_t size = sizeof(peer);

	if (client >= 0 && getsockopt(client, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
	    peer.uid == geteuid())
		ttrpc_link_open(fd_take(&client), receive);
}

int server_run(int listener, const char *path, const char *namespace, struct error *error)
{
	server.path = path;
	server.namespace = namespace;

	int result = watch_add(&server.listener, listener, EPOLLIN, accept_client);
	if (result < 0)
		return error_wrap(error, result, "%s", path);
	loop_run();
	return 0;
}
