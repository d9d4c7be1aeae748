/* New sandboxes: from a template, from a snapshot, or as forks of another. */
#include "base/hostfile.h"
#include "serve/control/handlers.h"
#include "serve/core/record.h"
#include "serve/core/snapshots.h"
#include "serve/template/template.h"

#include <ctype.h>

#define METADATA_SIZE_MAX (32 * KIB)
#define ENVIRONMENT_SIZE_MAX (256 * KIB)
#define VARIABLES_MAX 1024
#define FORKS_MAX 100

static size_t strv_size(const struct strv *list)
{
	size_t size = 0;

	for (size_t i = 0; i < list->count; i++)
		size += strlen(list->items[i]) + 1;
	return size;
}

static void metadata_read(struct strv *metadata, const struct json *object)
{
	pairs_read(metadata, object);
	if (strv_size(metadata) > METADATA_SIZE_MAX)
		json_fail(object, "more than %zu bytes", METADATA_SIZE_MAX);
}

static void variables_read(struct strv *environment, const struct json *object)
{
	json_for_each(variable, object, JSON_OBJECT)
	{
		const char *value = json_string(variable) ?: "";

		if (!*variable->key || strchr(variable->key, '='))
			json_fail(variable, "this is no variable's name");
		else if (environment->count >= VARIABLES_MAX)
			json_fail(object, "more than %d variables", VARIABLES_MAX);
		else
			json_allocated(object, strv_assign(environment, variable->key, value) == 0);
	}
	if (object && strv_size(environment) > ENVIRONMENT_SIZE_MAX)
		json_fail(object, "more than %zu bytes", ENVIRONMENT_SIZE_MAX);
}

static void lifecycle_read(struct instance *instance, const struct json *body)
{
	const struct json *memory = json_get(body, "autoPauseMemory");
	const struct json *resumes = json_get(json_get(body, "autoResume"), "enabled");

	instance->pauses_at_end = json_boolean(json_get(body, "autoPause"));
	instance->pause_keeps_memory = !memory || json_boolean(memory);
	instance->resumes_on_request = json_boolean(resumes);
	if (instance->resumes_on_request && !instance->pause_keeps_memory)
		json_fail(resumes,
			  "a sandbox that keeps only its files must be resumed by connect");
}

static char *masked_host_read(const struct json *node)
{
	const char *text = json_string(node) ?: "";
	size_t size = 0;

	while (isgraph((unsigned char)text[size]))
		size++;
	if (text[size] || size > NAME_MAX)
		json_fail(node, "expected a host, and perhaps a port");
	return json_string_copy(node);
}

static int refuse_extras(const struct json *body, struct error *error)
{
	int result = refuse_network_extras(json_get(body, "network"), error);

	result = result
			 ?: refuse_member(body, "volumeMounts", "Picket does not serve volumes",
					  error);
	result = result ?: refuse_member(body, "iam", "Picket does not serve iam", error);
	return result
		       ?: refuse_member(
				  body, "mcp",
				  "Failed to start MCP gateway: Picket does not serve one; see picket mcp",
				  error);
}

static int wishes_read(struct request *request, const struct json *body, struct instance *instance,
		       bool *is_private, struct error *error)
{
	const struct json *network = json_get(body, "network");
	const struct json *is_public = json_get(network, "allowPublicTraffic");

	instance->template_name = json_string_copy(json_require(body, "templateID"));
	if (!instance->template_name)
		json_fail(body, "templateID is empty");
	instance->timeout = timeout_read(request->server, json_get(body, "timeout"));
	metadata_read(&instance->metadata, json_get(body, "metadata"));
	lifecycle_read(instance, body);
	network_read(&instance->network, network, json_get(body, "allow_internet_access"));
	instance->masked_host = masked_host_read(json_get(network, "maskRequestHost"));
	*is_private = is_public && !json_boolean(is_public);
	return request_check_json(request, body) ?: refuse_extras(body, error);
}

static int start(struct request *request, const struct json *body, struct instance *instance,
		 const struct blueprint *blueprint, bool is_private, struct error *error)
{
	int result = profile_copy(&instance->profile, &blueprint->profile);

	variables_read(&instance->profile.environment, json_get(body, "envVars"));
	result = result ?: request_check_json(request, body);
	return result ?: instance_start(request->server, instance, blueprint, is_private, error);
}

int handle_create(struct request *request, struct error *error)
{
	const struct server *server = request->server;
	AUTO(json_free) struct json *body = NULL;
	AUTO(instance_put) struct instance *instance = instance_new();
	AUTO(blueprint_fini) struct blueprint blueprint = { 0 };
	struct json_writer writer;
	bool is_private = false;
	int result =
		instance ? request_read_json(request, CONTROL_BODY_MAX, &body, error) : -ENOMEM;

	result = result ?: wishes_read(request, body, instance, &is_private, error);
	if (result < 0)
		return result;
	result = snapshot_pin(server, instance->template_name, &blueprint, error);

	bool is_pinned = result == 0;

	if (result < 0 && error->kind == ERROR_NOT_FOUND) {
		*error = (struct error){ 0 };
		result = template_find(server, instance->template_name, &blueprint, error);
	}
	result = result ?: start(request, body, instance, &blueprint, is_private, error);
	if (is_pinned)
		snapshot_unpin();
	if (result < 0)
		return result;
	json_writer_init(&writer, false);
	instance_write(server, instance, &writer, NULL);
	return answer_json(request, MHD_HTTP_CREATED, &writer);
}

static int traits_copy(struct instance *copy, const struct instance *source)
{
	copy->pauses_at_end = source->pauses_at_end;
	copy->pause_keeps_memory = source->pause_keeps_memory;
	copy->resumes_on_request = source->resumes_on_request;
	if (!(copy->template_name = strdup(source->template_name)) ||
	    (source->masked_host && !(copy->masked_host = strdup(source->masked_host))))
		return -ENOMEM;
	instances_lock();

	int result = network_copy(&copy->network, &source->network);

	instances_unlock();
	return result ?: profile_copy(&copy->profile, &source->profile)
		?: strv_extend(&copy->metadata, &source->metadata);
}

/* One fork's failure is no failure of the request. */
static void fork_once(const struct server *server, const struct instance *source,
		      const struct blueprint *blueprint, uint64_t timeout,
		      struct json_writer *writer)
{
	AUTO(instance_put) struct instance *copy = instance_new();
	struct error error = { 0 };
	int result = copy ? traits_copy(copy, source) : -ENOMEM;

	if (result == 0) {
		copy->timeout = timeout;
		result = instance_start(server, copy, blueprint, *source->traffic_token, &error);
	}
	json_begin_object(writer, NULL);
	if (result == 0) {
		instance_write(server, copy, writer, "sandbox");
	} else {
		json_begin_object(writer, "error");
		json_put_unsigned(writer, "code", failure_status(result, &error));
		json_put_string(writer, "message", *error.text ? error.text : strerror(-result));
		json_end_object(writer);
	}
	json_end_object(writer);
}

static int forks_start(struct request *request, const struct instance *source, char *snapshot,
		       uint64_t count, uint64_t timeout)
{
	struct blueprint blueprint = { .profile = source->profile };
	struct json_writer writer;

	blueprint.snapshot = snapshot;
	json_writer_init(&writer, false);
	json_begin_array(&writer, NULL);
	for (uint64_t i = 0; i < count && request_await(request, NULL, 0, 0) == 0; i++)
		fork_once(request->server, source, &blueprint, timeout, &writer);
	json_end_array(&writer);
	return answer_json(request, MHD_HTTP_CREATED, &writer);
}

int handle_fork(struct request *request, struct error *error)
{
	AUTO(instance_put) struct instance *source = NULL;
	AUTO(json_free) struct json *body = NULL;
	AUTO(free) char *snapshot = NULL;
	int result = request_open(request, &source, &body, error);

	if (result < 0)
		return result;

	const struct json *wanted = json_get(body, "count");
	uint64_t count = wanted ? json_signed(wanted, 1, FORKS_MAX) : 1;
	uint64_t timeout = timeout_read(request->server, json_get(body, "timeout"));

	result = request_check_json(request, body)
			 ?: snapshot_scratch_path(request->server, &snapshot, error);
	if (result < 0)
		return result;
	result = instance_checkpoint(request->server, source, snapshot, error)
			 ?: forks_start(request, source, snapshot, count, timeout);
	hostfile_remove_tree(snapshot);
	return result;
}
