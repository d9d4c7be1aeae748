#include "serve/router.h"

#include "base/clock.h"
#include "policy/address.h"
#include "serve/code/code.h"
#include "serve/control/control.h"
#include "serve/core/life.h"
#include "serve/daemon/daemon.h"
#include "serve/http/forms.h"
#include "serve/proxy/proxy.h"
#include "serve/template/template.h"

#define BEARER "Bearer "

static int refuse_unserved(struct request *request, struct error *error)
{
	return request_refuse(request, MHD_HTTP_NOT_IMPLEMENTED, error,
			      "Picket does not serve %s %.*s", request->method,
			      (int)strcspn(request->target, "?"), request->target);
}

/* A query's values are C strings to the handlers. */
static int handle(struct request *request, const struct route *route, struct error *error)
{
	if (strstr(request->target, "%00"))
		return error_raise(error, ERROR_INVALID, "the URL holds a NUL");
	return (route ? route->handle : refuse_unserved)(request, error);
}

static bool is_open(const struct route *route)
{
	return route && (route->flags & ROUTE_OPEN);
}

static bool may_visit(const struct request *request, const struct instance *instance)
{
	return !*instance->traffic_token ||
	       token_matches(instance->traffic_token,
			     request_header(request, TRAFFIC_TOKEN_HEADER));
}

static enum standing standing_of(const struct request *request, const struct instance *instance)
{
	if (!instance)
		return STANDING_STRANGER;
	if (token_matches(instance->token, request_header(request, "X-Access-Token")))
		return STANDING_OWNER;
	return may_visit(request, instance) || daemon_is_signed(request, instance)
		       ? STANDING_VISITOR
		       : STANDING_STRANGER;
}

static int route_to_service(struct request *request, struct instance *instance,
			    const struct route *table, struct error *error)
{
	const struct route *route = route_find(table, request);
	enum standing standing = standing_of(request, instance);

	if (instance && !is_open(route) && standing != STANDING_OWNER)
		return request_refuse(request, MHD_HTTP_UNAUTHORIZED, error,
				      "X-Access-Token is missing, or is not this sandbox's");
	return instance_enter(request, instance, standing, error) ?: handle(request, route, error);
}

/* What E2B's clients expect of a guest port whose sandbox has gone. */
static int answer_absence(struct request *request, const char *id, const struct error *error)
{
	struct json_writer writer;

	json_writer_init(&writer, false);
	json_begin_object(&writer, NULL);
	json_put_unsigned(&writer, "code", MHD_HTTP_BAD_GATEWAY);
	json_put_string(&writer, "message", error->text);
	json_put_string(&writer, "sandboxId", token_is_well_formed(id, ID_SIZE) ? id : NULL);
	json_end_object(&writer);
	return answer_json(request, MHD_HTTP_BAD_GATEWAY, &writer);
}

static int route_to_sandbox(struct request *request, const char *id, uint16_t port,
			    struct error *error)
{
	AUTO(instance_put) struct instance *instance = instance_get(id);

	if (port == DAEMON_PORT || port == CODE_PORT)
		return route_to_service(request, instance,
					port == CODE_PORT ? code_routes : daemon_routes, error);
	if (instance && !may_visit(request, instance))
		return request_refuse(request, MHD_HTTP_FORBIDDEN, error,
				      TRAFFIC_TOKEN_HEADER " is missing, or is not this sandbox's");

	int result = instance_enter(request, instance, STANDING_VISITOR, error);

	if (result == REFUSAL(MHD_HTTP_BAD_GATEWAY))
		return answer_absence(request, id, error);
	return result ?: proxy_handle(request, port, error);
}

/* Prometheus can send a key only as a bearer token. */
static bool has_key(const struct request *request)
{
	const char *offered = request_header(request, "X-API-Key");
	const char *authorization = request_header(request, MHD_HTTP_HEADER_AUTHORIZATION);

	if (!offered && authorization && strncasecmp(authorization, BEARER, strlen(BEARER)) == 0)
		offered = authorization + strlen(BEARER);
	return token_matches(request->server->key, offered);
}

/* Each request moves a clock on by its share of a second. That may run a second ahead. */
static bool is_within_rate(const struct server *server)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static int64_t paid_until;
	int64_t now = clock_now();

	pthread_mutex_lock(&lock);

	int64_t next =
		MAX(paid_until, now) + NS_PER_SECOND / (int64_t)server->options.requests_a_second;
	bool is_within = next <= now + NS_PER_SECOND;

	paid_until = is_within ? next : paid_until;
	pthread_mutex_unlock(&lock);
	return is_within;
}

/* Only requests that have the key count, so nobody else can use the rate up. */
static int route_to_control(struct request *request, struct error *error)
{
	const struct route *route =
		route_find(control_routes, request) ?: route_find(template_routes, request);

	if (is_open(route))
		return handle(request, route, error);
	if (!has_key(request))
		return request_refuse(request, MHD_HTTP_UNAUTHORIZED, error,
				      "X-API-Key is missing, or is not this server's key");
	if (is_within_rate(request->server))
		return handle(request, route, error);
	answer_header(request, MHD_HTTP_HEADER_RETRY_AFTER, "1");
	return request_refuse(request, MHD_HTTP_TOO_MANY_REQUESTS, error,
			      "more requests a second than this server's --max-rate");
}

/* Host comes first: a guest's own server may have any use for the other headers. */
static int dispatch(struct request *request, struct error *error)
{
	const char *host = request_header(request, MHD_HTTP_HEADER_HOST);
	const char *id = request_header(request, "E2b-Sandbox-Id");
	const char *port_text = request_header(request, "E2b-Sandbox-Port");
	char hosts_id[ID_SIZE];
	uint16_t port;

	if (host && port_host_parse(host, &port, hosts_id, sizeof(hosts_id)))
		return route_to_sandbox(request, hosts_id, port, error);
	port = DAEMON_PORT;
	if (id && port_text && !ip_port_parse(port_text, strlen(port_text), &port))
		return error_raise(error, ERROR_INVALID, "E2b-Sandbox-Port: expected 1 to 65535");
	if (id)
		return route_to_sandbox(request, id, port, error);

	const struct route *route =
		request_query(request, "signature") ? route_find(daemon_routes, request) : NULL;

	if (is_open(route))
		return handle(request, route, error);
	route_release(request);
	return route_to_control(request, error);
}

int router_handle(struct request *request, struct error *error)
{
	int result = dispatch(request, error);

	/* A sandbox that has ended under a request is as one that was not found. */
	if (result < 0 && request->instance && error->kind == ERROR_NOT_RUNNING)
		request_refuse(request, MHD_HTTP_BAD_GATEWAY, error, "The sandbox is not running");
	route_release(request);
	if (request->instance)
		instance_leave(TAKE(request->instance));
	return result;
}
