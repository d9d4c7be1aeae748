/* Templates: what a client may start a sandbox from, by name. */
#pragma once

#include "serve/http/route.h"
#include "serve/template/shelf.h"

extern const struct route template_routes[];

/* At the server's start, before it takes requests: makes the operator's templates. */
int templates_open(const struct server *server, struct error *error);

/* Fills a zeroed blueprint, for the caller to free even after a failure. ERROR_NOT_FOUND if there
 * is no such template. */
int template_find(const struct server *server, const char *name, struct blueprint *blueprint,
		  struct error *error);

/* The same, with all that a build goes on from. */
int template_load(const struct server *server, const char *text, struct built_template *built,
		  struct error *error);

/* Removes one that a client has built. ERROR_NOT_FOUND if there is none. */
int template_remove(const struct server *server, const char *text, struct error *error);
