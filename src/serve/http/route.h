/* Tables that lead from a method and a path to a handler. */
#pragma once

#include "serve/http/request.h"

enum route_flag {
	ROUTE_OPEN = 1 << 0, /* the router asks for no key or token: the handler has other proof */
};

/* A table ends with { 0 }, and its first match wins. */
struct route {
	const char *method; /* NULL for any */
	const char
		*pattern; /* a segment may be *, for any; a last one of ** takes all that is left */
	request_handler *handle;
	unsigned flags;
};

/* Sets the request's parameters, and returns the route; or NULL. */
const struct route *route_find(const struct route *table, struct request *request);

/* Frees the parameters. */
void route_release(struct request *request);
