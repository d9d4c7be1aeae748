/* The limits, the log and the masks that each sandbox gets unless the operator says otherwise. */
#pragma once

#include "serve/core/server.h"

/* Adds them to the server's resolved settings, and refuses any that a server cannot honour. */
int defaults_impose(struct server *server, struct error *error);
