#include "serve/daemon/command.h"
#include "serve/daemon/daemon.h"
#include "serve/daemon/filesystem.h"
#include "serve/daemon/transfer.h"

/* A table ends with { 0 }. */
struct method {
	const char *name;
	rpc_method *serve;
	const char *ping; /* of a stream; NULL for a unary call */
};

static const struct method process_methods[] = {
	{ "Start", command_start, COMMAND_PING },
	{ "Connect", command_connect, COMMAND_PING },
	{ "List", command_list, NULL },
	{ "SendInput", command_send_input, NULL },
	{ "CloseStdin", command_close_input, NULL },
	{ "Update", command_resize, NULL },
	{ "SendSignal", command_signal, NULL },
	{ 0 },
};

static const struct method filesystem_methods[] = {
	{ "Stat", filesystem_stat, NULL },	     { "ListDir", filesystem_list, NULL },
	{ "MakeDir", filesystem_make_folder, NULL }, { "Move", filesystem_move, NULL },
	{ "Remove", filesystem_remove, NULL },	     { "WatchDir", watcher_stream, WATCHER_PING },
	{ "CreateWatcher", watcher_create, NULL },   { "GetWatcherEvents", watcher_poll, NULL },
	{ "RemoveWatcher", watcher_remove, NULL },   { 0 },
};

static int call(struct request *request, const struct method *method, struct error *error)
{
	while (method->name && strcmp(method->name, request->parameters[0]) != 0)
		method++;
	if (method->ping)
		return rpc_stream(request, method->serve, method->ping, error);
	if (method->serve)
		return rpc_unary(request, method->serve, error);
	return rpc_refuse(request,
			  error_set(error, -ENOSYS, "Picket does not serve the method %.64s",
				    request->parameters[0]),
			  error);
}

static int call_process(struct request *request, struct error *error)
{
	return call(request, process_methods, error);
}

static int call_filesystem(struct request *request, struct error *error)
{
	return call(request, filesystem_methods, error);
}

/* The router has found the sandbox running, unless the request names none. */
static int health(struct request *request, struct error *error)
{
	if (!request->instance)
		return request_refuse(request, MHD_HTTP_BAD_GATEWAY, error,
				      "the request names no sandbox");
	return answer_empty(request, MHD_HTTP_NO_CONTENT);
}

const struct route daemon_routes[] = {
	{ "POST", "/process.Process/*", call_process, 0 },
	{ "POST", "/filesystem.Filesystem/*", call_filesystem, 0 },
	{ "GET", "/files", transfer_download, ROUTE_OPEN },
	{ "POST", "/files", transfer_upload, ROUTE_OPEN },
	{ "GET", "/health", health, ROUTE_OPEN },
	{ 0 },
};
