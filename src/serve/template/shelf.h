/* The templates that clients have built. Each is a folder templates/NAME, with its snapshot and the
 * file that describes it: see docs/templates.md. Any thread may call these. */
#pragma once

#include "serve/core/blueprint.h"
#include "serve/core/server.h"
#include "serve/core/token.h"

#define TEMPLATE_NAME_SIZE 129

/* It owns its strings. */
struct built_template {
	char build[ID_SIZE];
	struct blueprint blueprint;
	char *start_command, *ready_command; /* or NULL */
};

void built_template_fini(struct built_template *built);

static inline void built_template_fini_auto(struct built_template *built)
{
	built_template_fini(built);
}

/* Returns false if no template can have that name. The tag "default" is as none, and is left out.
 */
bool template_name_parse(const char *text, char name[static TEMPLATE_NAME_SIZE]);

int template_not_found(const char *text, struct error *error);

/* The rest take a name that has been parsed. This fills a zeroed `built`, for the caller to free
 * even after a failure. */
int shelf_load(const struct server *server, const char *name, struct built_template *built,
	       struct error *error);

/* Moves the snapshot in, in place of any template of that name. */
int shelf_put(const struct server *server, const char *name, const struct built_template *built,
	      struct error *error);

int shelf_remove(const struct server *server, const char *name, struct error *error);

/* Whether --max-snapshots leaves room for it. */
bool shelf_has_room(const struct server *server, const char *name);
