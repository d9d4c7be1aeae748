#include "serve/core/life.h"

#include "serve/core/boot.h"

int instance_enter(struct request *request, struct instance *instance, struct error *error)
{
	if (!instance || !oci_pid_lives(&instance->stand_in))
		return request_refuse(request, MHD_HTTP_BAD_GATEWAY, error,
				      "the sandbox was not found");
	request->instance = instance_get(instance->id);
	return 0;
}

int instance_start(const struct server *server, struct instance *instance,
		   const struct blueprint *blueprint, struct error *error)
{
	struct boot_request request = { instance->id, blueprint, .timeout = instance->timeout };
	int result = token_make(instance->id, ID_SIZE, error)
			     ?: token_make(instance->token, TOKEN_SIZE, error);

	result = result ?: boot(server, &request, &instance->stand_in, error);
	if (result < 0)
		return result;
	instances_lock();
	instance->state = INSTANCE_RUNNING;
	instances_add(instance);
	instances_unlock();
	return 0;
}

int instance_kill(const struct server *server, struct instance *instance, struct error *error)
{
	int result = sandbox_delete(&server->host, instance->id, DELETE_FORCE, error);

	instances_lock();
	if (result == 0 && instance->state != INSTANCE_GONE) {
		instance->state = INSTANCE_GONE;
		instances_remove(instance);
	}
	instances_unlock();
	return result;
}
