#include "serve/template/template.h"

const struct route template_routes[] = {
	{ 0 },
};

int templates_open(const struct server *server, struct error *error)
{
	return server->options.templates.count
		       ? error_raise(error, ERROR_INVALID, "--template is not served")
		       : 0;
}

int template_find(UNUSED const struct server *server, const char *name,
		  UNUSED struct blueprint *blueprint, struct error *error)
{
	return strcmp(name, "base") == 0
		       ? 0
		       : error_raise(error, ERROR_NOT_FOUND, "template '%s' not found", name);
}

int template_remove(UNUSED const struct server *server, const char *name, struct error *error)
{
	return error_raise(error, ERROR_NOT_FOUND, "template '%s' not found", name);
}
