#include "serve/daemon/daemon.h"

static int health(struct request *request, UNUSED struct error *error)
{
	return answer_empty(request, MHD_HTTP_NO_CONTENT);
}

const struct route daemon_routes[] = {
	{ "GET", "/health", health, ROUTE_OPEN },
	{ 0 },
};
