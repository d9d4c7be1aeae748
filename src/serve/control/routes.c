#include "base/clock.h"
#include "serve/control/control.h"
#include "serve/core/life.h"
#include "serve/daemon/daemon.h"
#include "serve/template/template.h"

static int create(struct request *request, struct error *error)
{
	AUTO(json_free) struct json *body = NULL;
	AUTO(instance_put) struct instance *instance = instance_new();
	AUTO(blueprint_fini) struct blueprint blueprint = { 0 };
	struct json_writer writer;
	int result =
		instance ? request_read_json(request, CONTROL_BODY_MAX, &body, error) : -ENOMEM;

	if (result < 0)
		return result;
	instance->timeout = request->server->settings.timeout;
	instance->template_name = json_string_copy(json_require(body, "templateID"));
	result = request_check_json(request, body);
	result = result
			 ?: template_find(request->server, instance->template_name ?: "",
					  &blueprint, error);
	result = result ?: profile_copy(&instance->profile, &blueprint.profile);
	json_for_each(variable, json_get(body, "envVars"), JSON_OBJECT) result =
		result
			?: strv_assign(&instance->profile.environment, variable->key,
				       json_string(variable) ?: "");
	result = result ?: instance_start(request->server, instance, &blueprint, error);
	if (result < 0)
		return result;
	json_writer_init(&writer, false);
	json_begin_object(&writer, NULL);
	json_put_string(&writer, "templateID", instance->template_name);
	json_put_string(&writer, "sandboxID", instance->id);
	json_put_string(&writer, "clientID", "picket");
	json_put_string(&writer, "envdVersion", DAEMON_VERSION);
	json_put_string(&writer, "envdAccessToken", instance->token);
	json_put_string(&writer, "domain", request->server->domain);
	json_end_object(&writer);
	return answer_json(request, MHD_HTTP_CREATED, &writer);
}

static int end(struct request *request, struct error *error)
{
	AUTO(instance_put) struct instance *instance = instance_get(request->parameters[0]);

	if (!instance)
		return error_raise(error, ERROR_NOT_FOUND, "the sandbox was not found");
	return instance_kill(request->server, instance, error)
		       ?: answer_empty(request, MHD_HTTP_NO_CONTENT);
}

const struct route control_routes[] = {
	{ "POST", "/sandboxes", create, 0 },
	{ "POST", "/v2/sandboxes", create, 0 },
	{ "DELETE", "/sandboxes/*", end, 0 },
	{ 0 },
};
