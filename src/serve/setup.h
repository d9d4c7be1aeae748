/* From the command line to a server that is ready to take requests. */
#pragma once

#include "serve/core/server.h"

/* Fills a zeroed server, which lasts as long as the process. Returns 1, 0 after printing help, or a
 * negative errno. */
int server_configure(struct server *server, int argc, char **argv, struct error *error);

/* With the endpoint bound: takes the server's folder for this process alone, and the key. */
int server_open(struct server *server, struct error *error);
