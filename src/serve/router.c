#include "serve/router.h"

#include "serve/code/code.h"
#include "serve/control/control.h"
#include "serve/core/life.h"
#include "serve/daemon/daemon.h"
#include "serve/template/template.h"

static int refuse_unserved(struct request *request, struct error *error)
{
	return request_refuse(request, MHD_HTTP_NOT_IMPLEMENTED, error,
			      "Picket does not serve %s %.*s", request->method,
			      (int)strcspn(request->target, "?"), request->target);
}

static int route_to_sandbox(struct request *request, const char *id, const struct route *table,
			    struct error *error)
{
	AUTO(instance_put) struct instance *instance = instance_get(id);
	const struct route *route = route_find(table, request);

	if (instance && !(route && (route->flags & ROUTE_OPEN)) &&
	    !token_matches(instance->token, request_header(request, "X-Access-Token")))
		return request_refuse(request, MHD_HTTP_UNAUTHORIZED, error,
				      "X-Access-Token is missing, or is not this sandbox's");
	return instance_enter(request, instance, error)
		       ?: (route ? route->handle : refuse_unserved)(request, error);
}

static int route_to_control(struct request *request, struct error *error)
{
	const struct route *route =
		route_find(control_routes, request) ?: route_find(template_routes, request);

	if (!(route && (route->flags & ROUTE_OPEN)) &&
	    !token_matches(request->server->key, request_header(request, "X-API-Key")))
		return request_refuse(request, MHD_HTTP_UNAUTHORIZED, error,
				      "X-API-Key is missing, or is not this server's key");
	return (route ? route->handle : refuse_unserved)(request, error);
}

static int dispatch(struct request *request, struct error *error)
{
	const char *id = request_header(request, "E2b-Sandbox-Id");
	const char *port = request_header(request, "E2b-Sandbox-Port");

	if (id)
		return route_to_sandbox(request, id,
					port && strtol(port, NULL, DECIMAL) == CODE_PORT
						? code_routes
						: daemon_routes,
					error);

	const struct route *route =
		request_query(request, "signature") ? route_find(daemon_routes, request) : NULL;

	if (route && (route->flags & ROUTE_OPEN))
		return route->handle(request, error);
	route_release(request);
	return route_to_control(request, error);
}

int router_handle(struct request *request, struct error *error)
{
	int result = dispatch(request, error);

	/* A sandbox that has ended under a request is as one that was not found. */
	if (result < 0 && request->instance && error->kind == ERROR_NOT_RUNNING)
		request_refuse(request, MHD_HTTP_BAD_GATEWAY, error, "the sandbox is not running");
	route_release(request);
	if (request->instance)
		instance_put(TAKE(request->instance));
	return result;
}
