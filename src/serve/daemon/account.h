/* The user on whose behalf a request runs a command or works on files. */
#pragma once

#include "sandbox/calls.h"
#include "serve/core/instance.h"
#include "serve/http/request.h"

struct actor {
	struct oci_state state; /* the container's, but its process has the user's ids */
	struct sandbox_account account;
};

#define ACTOR_INIT                      \
	{                               \
		.state = OCI_STATE_INIT \
	}

/* Finds a user of the request's sandbox. With NULL or "", it is the sandbox's default one. */
int actor_find(struct actor *actor, const struct request *request, const char *user,
	       struct error *error);

/* The same for the user whom an Authorization header names, if there is one. */
int actor_authorize(struct actor *actor, const struct request *request, struct error *error);

void actor_fini(struct actor *actor);

static inline void actor_fini_auto(struct actor *actor)
{
	actor_fini(actor);
}

/* Stores `path` as an absolute one with no "." or "..", for the caller to free. A relative one, or
 * one that starts with ~, starts at the user's home. */
int actor_resolve(const struct actor *actor, const char *path, char **resolved,
		  struct error *error);

/* Makes actor->state.process what a command gets, but for its arguments. `cwd` may be NULL, and
 * `environment` is the request's own, as KEY=VALUE. */
int actor_prepare(struct actor *actor, const struct request *request, const char *cwd,
		  const struct strv *environment, struct error *error);

/* Appends a JSON object of strings as KEY=VALUE, or records a failure in its document. */
void environment_read(const struct json *object, struct strv *environment);
