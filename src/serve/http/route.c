#include "serve/http/route.h"

void route_release(struct request *request)
{
	for (size_t i = 0; i < REQUEST_PARAMETERS_MAX; i++)
		free(TAKE(request->parameters[i]));
}

/* Refuses one that would hold a NUL. */
static bool parameter_take(char **parameter, const char *text, size_t size)
{
	*parameter = strndup(text, size);
	if (!*parameter)
		return false;
	size = MHD_http_unescape(*parameter);
	return size == strlen(*parameter);
}

/* Escapes are undone only in parameters, so that %2F does not divide one. */
static bool path_match(const char *pattern, struct request *request)
{
	const char *path = request->target;
	size_t taken = 0;

	for (; *pattern; pattern++) {
		if (strcmp(pattern, "/**") == 0)
			return strchr("/?", *path);
		if (*pattern != '*') {
			if (*pattern != *path++)
				return false;
			continue;
		}

		size_t size = strcspn(path, "/?");

		if (!size || !parameter_take(&request->parameters[taken++], path, size))
			return false;
		path += size;
	}
	return *path == '\0' || *path == '?';
}

const struct route *route_find(const struct route *table, struct request *request)
{
	for (const struct route *route = table; route->pattern; route++) {
		if (route->method && strcmp(route->method, request->method) != 0)
			continue;
		if (path_match(route->pattern, request))
			return route;
		route_release(request);
	}
	return NULL;
}
