/* A sandbox, as the API shows it. */
#include "serve/control/handlers.h"
#include "serve/core/record.h"
#include "serve/core/usage.h"
#include "serve/daemon/daemon.h"
#include "serve/http/forms.h"

static void identity_write(const struct server *server, const struct instance *instance,
			   struct json_writer *writer)
{
	json_put_string(writer, "sandboxID", instance->id);
	json_put_string(writer, "templateID", instance->template_name);
	json_put_string(writer, "alias", instance->template_name);
	json_put_string(writer, "clientID", "picket");
	json_put_string(writer, "envdVersion", DAEMON_VERSION);
	json_put_string(writer, "domain", server->domain);
}

void instance_write(const struct server *server, const struct instance *instance,
		    struct json_writer *writer, const char *key)
{
	json_begin_object(writer, key);
	identity_write(server, instance, writer);
	json_put_string(writer, "envdAccessToken", instance->token);
	json_put_string(writer, "trafficAccessToken",
			*instance->traffic_token ? instance->traffic_token : NULL);
	json_end_object(writer);
}

void instance_write_detail(const struct server *server, const struct instance *instance,
			   struct json_writer *writer)
{
	struct usage_limits limits = usage_limits_of(server, instance);

	identity_write(server, instance, writer);
	json_put_unsigned(writer, "cpuCount", limits.cpus);
	json_put_unsigned(writer, "memoryMB", limits.memory / MIB);
	json_put_unsigned(writer, "diskSizeMB", limits.disk / MIB);
	pairs_write(&instance->metadata, writer, "metadata");
	timestamp_put(writer, "startedAt", instance->started);
	instances_lock();
	timestamp_put(writer, "endAt", instance->end);
	json_put_string(writer, "state",
			instance->state == INSTANCE_RUNNING ? "running" : "paused");
	instances_unlock();
}

int handle_info(struct request *request, struct error *error)
{
	AUTO(instance_put) struct instance *instance = NULL;
	struct json_writer writer;
	int result = request_find_instance(request, &instance, error)
			     ?: instance_settle(request->server, instance, error);

	if (result < 0)
		return result;
	json_writer_init(&writer, false);
	json_begin_object(&writer, NULL);
	instance_write_detail(request->server, instance, &writer);
	json_put_string(&writer, "envdAccessToken", instance->token);
	json_begin_object(&writer, "lifecycle");
	json_put_string(&writer, "onTimeout", instance->pauses_at_end ? "pause" : "kill");
	json_put_boolean(&writer, "autoResume", instance->resumes_on_request);
	json_end_object(&writer);
	instances_lock();
	network_write_internet(&instance->network, &writer, "allowInternetAccess");
	json_begin_object(&writer, "network");
	network_write(&instance->network, &writer);
	instances_unlock();
	json_put_boolean(&writer, "allowPublicTraffic", !*instance->traffic_token);
	json_put_string(&writer, "maskRequestHost", instance->masked_host);
	json_end_object(&writer);
	json_end_object(&writer);
	return answer_json(request, MHD_HTTP_OK, &writer);
}
