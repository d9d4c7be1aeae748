/* Commands and files: what E2B serves from a daemon in the guest. */
#pragma once

#include "serve/http/route.h"

#define DAEMON_PORT 49983
/* The version of that daemon whose features are served. The SDK decides by it what to ask for. */
#define DAEMON_VERSION "0.6.4"

/* A request for /files that names no sandbox comes to a ROUTE_OPEN route with no instance. */
extern const struct route daemon_routes[];

/* Whether its URL has a signature of that sandbox's which still holds. */
bool daemon_is_signed(const struct request *request, const struct instance *instance);

/* Waits until each running command has had a moment to get past its shell's start. Programs pause
 * right after they start one, and were written for a server that is a slow round trip away. */
void daemon_settle(const struct server *server, const char *id);
