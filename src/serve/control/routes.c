#include "serve/control/handlers.h"

static int handle_health(struct request *request, UNUSED struct error *error)
{
	return answer_empty(request, MHD_HTTP_NO_CONTENT);
}

const struct route control_routes[] = {
	{ "POST", "/sandboxes", handle_create, 0 },
	{ "POST", "/v2/sandboxes", handle_create, 0 },
	{ "GET", "/sandboxes", handle_list_running, 0 },
	{ "GET", "/v2/sandboxes", handle_list, 0 },
	{ "GET", "/sandboxes/*", handle_info, 0 },
	{ "DELETE", "/sandboxes/*", handle_kill, 0 },
	{ "POST", "/sandboxes/*/connect", handle_connect, 0 },
	{ "POST", "/v2/sandboxes/*/connect", handle_connect, 0 },
	{ "POST", "/sandboxes/*/resume", handle_connect, 0 },
	{ "POST", "/sandboxes/*/timeout", handle_timeout, 0 },
	{ "POST", "/sandboxes/*/pause", handle_pause, 0 },
	{ "POST", "/sandboxes/*/fork", handle_fork, 0 },
	{ "PUT", "/sandboxes/*/network", handle_network, 0 },
	{ "GET", "/sandboxes/*/metrics", handle_metrics, 0 },
	{ "POST", "/sandboxes/*/snapshots", handle_snapshot, 0 },
	{ "GET", "/snapshots", handle_snapshot_list, 0 },
	{ "DELETE", "/templates/*", handle_template_remove, 0 },
	{ "GET", "/metrics", handle_prometheus, 0 },
	{ "GET", "/health", handle_health, ROUTE_OPEN },
	{ 0 },
};
