/* Requests that change one sandbox. */
#include "base/clock.h"
#include "serve/control/handlers.h"
#include "serve/daemon/daemon.h"

#include <inttypes.h>

#define TIMEOUT_DEFAULT (300 * NS_PER_SECOND)

int request_find_instance(struct request *request, struct instance **instance, struct error *error)
{
	*instance = instance_get(request->parameters[0]);
	if (*instance)
		return 0;
	instance_not_found(error);
	return -ENOENT;
}

int request_open(struct request *request, struct instance **instance, struct json **body,
		 struct error *error)
{
	return request_find_instance(request, instance, error)
		       ?: request_read_json(request, CONTROL_BODY_MAX, body, error);
}

uint64_t timeout_read(const struct server *server, const struct json *node)
{
	uint64_t longest = server->settings.timeout;
	uint64_t seconds = json_unsigned(node, INT32_MAX);

	if (!node)
		return MIN((uint64_t)TIMEOUT_DEFAULT, longest);
	if (seconds * NS_PER_SECOND > longest)
		json_fail(node, "this server's --timeout allows at most %" PRIu64 " seconds",
			  longest / (uint64_t)NS_PER_SECOND);
	return seconds * NS_PER_SECOND;
}

int refuse_member(const struct json *object, const char *key, const char *words,
		  struct error *error)
{
	const struct json *member = json_get(object, key);

	if (!member || (member->type == JSON_ARRAY && !member->first))
		return 0;
	return error_set(error, REFUSAL(MHD_HTTP_NOT_IMPLEMENTED), "%s", words);
}

int refuse_network_extras(const struct json *network, struct error *error)
{
	return refuse_member(network, "egressProxy", "Picket does not serve egressProxy", error)
		       ?: refuse_member(
				  network, "httpsPorts",
				  "Picket does not serve httpsPorts: it speaks plain HTTP to a guest's ports",
				  error);
}

static bool wants_memory(const struct json *body)
{
	const struct json *memory = json_get(body, "memory");

	return !memory || json_boolean(memory);
}

int handle_connect(struct request *request, struct error *error)
{
	AUTO(instance_put) struct instance *instance = NULL;
	AUTO(json_free) struct json *body = NULL;
	struct json_writer writer;
	int result = request_open(request, &instance, &body, error);

	if (result < 0)
		return result;

	uint64_t timeout = timeout_read(request->server, json_get(body, "timeout"));
	bool with_memory = wants_memory(body);

	result =
		request_check_json(request, body)
			?: instance_connect(request->server, instance, timeout, with_memory, error);
	if (result < 0)
		return result;
	json_writer_init(&writer, false);
	instance_write(request->server, instance, &writer, NULL);
	return answer_json(request, result ? MHD_HTTP_CREATED : MHD_HTTP_OK, &writer);
}

int handle_kill(struct request *request, struct error *error)
{
	AUTO(instance_put) struct instance *instance = NULL;

	return request_find_instance(request, &instance, error) ?: instance_kill(request->server, instance, error)
		?: answer_empty(request, MHD_HTTP_NO_CONTENT);
}

int handle_timeout(struct request *request, struct error *error)
{
	AUTO(instance_put) struct instance *instance = NULL;
	AUTO(json_free) struct json *body = NULL;
	int result = request_open(request, &instance, &body, error);

	if (result < 0)
		return result;

	uint64_t timeout = timeout_read(request->server, json_require(body, "timeout"));

	result = request_check_json(request, body)
			 ?: instance_set_timeout(request->server, instance, timeout, error);
	return result ?: answer_empty(request, MHD_HTTP_NO_CONTENT);
}

int handle_pause(struct request *request, struct error *error)
{
	AUTO(instance_put) struct instance *instance = NULL;
	AUTO(json_free) struct json *body = NULL;
	int result = request_open(request, &instance, &body, error);

	if (result < 0)
		return result;

	bool with_memory = wants_memory(body);

	if (with_memory)
		daemon_settle(request->server, instance->id);
	result = request_check_json(request, body)
			 ?: instance_pause(request->server, instance, with_memory, error);
	return result ?: answer_empty(request, MHD_HTTP_NO_CONTENT);
}

static int refuse_port_terms(const struct json *network, struct error *error)
{
	static const char words[] =
		"Picket takes allowPublicTraffic and maskRequestHost only at create";

	return refuse_member(network, "allowPublicTraffic", words, error)
		       ?: refuse_member(network, "maskRequestHost", words, error);
}

int handle_network(struct request *request, struct error *error)
{
	AUTO(instance_put) struct instance *instance = NULL;
	AUTO(json_free) struct json *body = NULL;
	AUTO(network_fini) struct network network = { 0 };
	int result = request_open(request, &instance, &body, error);

	if (result < 0)
		return result;
	network_read(&network, body, json_get(body, "allow_internet_access"));
	result = request_check_json(request, body) ?: refuse_network_extras(body, error);
	result = result ?: refuse_port_terms(body, error);
	result = result ?: instance_set_network(request->server, instance, &network, error);
	return result ?: answer_empty(request, MHD_HTTP_NO_CONTENT);
}
