/* The changes of a sandbox's state.
 *
 * A running sandbox is a container. A paused one is a snapshot in the sandbox's folder, or, if it
 * has kept only its files, a stopped container. Each change leaves the disk such that the state can
 * be told again, wherever the server is killed.
 *
 * Each function takes the instance's turn, and first does what is due if the sandbox's time is up
 * or its container has stopped. One that has gone then gives ERROR_NOT_FOUND. */
#pragma once

#include "serve/core/instance.h"
#include "serve/http/request.h"

/* At the server's start: fills the table, and clears up after an earlier server. */
int instances_recover(const struct server *server, struct error *error);

/* What a request has shown besides the sandbox's id, which is in each link to a guest port. */
enum standing {
	STANDING_STRANGER, /* nothing, and the sandbox is private: it cannot resume that */
	STANDING_VISITOR, /* the traffic token or a signature; or nothing, if the sandbox is public
			   */
	STANDING_OWNER, /* the sandbox's token: no crowd of the others can keep it out */
};

/* For a request to a port of the sandbox: resumes it if it is paused and may be, and sets
 * request->instance to a new reference, which the router drops. Refuses with 502 if it is NULL or
 * does not run. The router has done this if the request names a sandbox. */
int instance_enter(struct request *request, struct instance *instance, enum standing standing,
		   struct error *error);

/* Drops such a reference. */
void instance_leave(struct instance *instance);

/* Gives a new instance its id, its tokens and its container, and puts it in the table. It gets a
 * traffic token if `is_private`. */
int instance_start(const struct server *server, struct instance *instance,
		   const struct blueprint *blueprint, bool is_private, struct error *error);

/* How many times that has worked. */
uint64_t instances_created(void);

/* Whether instance_settle() has anything to do. It takes no turn, and so never waits for long. */
bool instance_is_due(struct instance *instance);
int instance_settle(const struct server *server, struct instance *instance, struct error *error);

/* Gives it at least `timeout` from now. Returns 1 if it had to be resumed for that. */
int instance_connect(const struct server *server, struct instance *instance, uint64_t timeout,
		     bool with_memory, struct error *error);

/* These three give ERROR_WRONG_STATUS if it is paused. */
int instance_set_timeout(const struct server *server, struct instance *instance, uint64_t timeout,
			 struct error *error);
int instance_pause(const struct server *server, struct instance *instance, bool with_memory,
		   struct error *error);
int instance_checkpoint(const struct server *server, struct instance *instance, const char *folder,
			struct error *error);

/* On success, `network` is left with what it has replaced. */
int instance_set_network(const struct server *server, struct instance *instance,
			 struct network *network, struct error *error);

int instance_kill(const struct server *server, struct instance *instance, struct error *error);

int instance_not_found(struct error *error);
