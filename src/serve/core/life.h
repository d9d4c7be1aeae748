/* The changes of a sandbox's state. */
#pragma once

#include "serve/core/instance.h"
#include "serve/http/request.h"

/* For a request to a port of the sandbox: resumes it if it is paused and may be, and sets
 * request->instance to a new reference, which the router drops. Refuses with 502 if it is NULL or
 * does not run. The router has done this if the request names a sandbox. */
int instance_enter(struct request *request, struct instance *instance, struct error *error);

/* Gives a new instance its id, its token and its container, and puts it in the table. */
int instance_start(const struct server *server, struct instance *instance,
		   const struct blueprint *blueprint, struct error *error);

int instance_kill(const struct server *server, struct instance *instance, struct error *error);
