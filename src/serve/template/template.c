#include "serve/template/template.h"

#include "serve/template/offers.h"
#include "serve/template/workshop.h"

int templates_open(const struct server *server, struct error *error)
{
	workshops_recover(server);
	return offers_prepare(server, error);
}

int template_load(const struct server *server, const char *text, struct built_template *built,
		  struct error *error)
{
	char name[TEMPLATE_NAME_SIZE];

	if (!template_name_parse(text, name))
		return template_not_found(text, error);
	return offer_find(name) ? offer_copy(&built->blueprint, offer_find(name))
				: shelf_load(server, name, built, error);
}

int template_find(const struct server *server, const char *name, struct blueprint *blueprint,
		  struct error *error)
{
	AUTO(built_template_fini) struct built_template built = { 0 };

	return template_load(server, name, &built, error)
		       ?: offer_copy(blueprint, &built.blueprint);
}

int template_remove(const struct server *server, const char *text, struct error *error)
{
	char name[TEMPLATE_NAME_SIZE];

	if (!template_name_parse(text, name))
		return template_not_found(text, error);
	if (offer_find(name))
		return error_raise(error, ERROR_INVALID, "template '%s' is the server's own", name);
	return shelf_remove(server, name, error);
}
