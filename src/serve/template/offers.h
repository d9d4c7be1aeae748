/* What the operator offers: the templates of --template, and the images of --allow-image. The
 * templates are made when the server starts, and do not change while it runs. */
#pragma once

#include "serve/template/shelf.h"

int offers_prepare(const struct server *server, struct error *error);

/* For a name that has been parsed. NULL if it is not the operator's. */
const struct blueprint *offer_find(const char *name);

/* Fills a zeroed blueprint for a build that begins with an image which a client has named, or
 * refuses it with ERROR_INVALID. The caller frees it even after a failure. */
int offer_image(const struct server *server, const char *text, struct blueprint *blueprint,
		struct error *error);

/* Fills a zeroed blueprint with a copy of one that starts from a snapshot. */
int offer_copy(struct blueprint *copy, const struct blueprint *blueprint);
