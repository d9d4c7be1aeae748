/* /files: a file's bytes, down and up, as a stream of any length. */
#pragma once

#include "serve/daemon/visit.h"

request_handler transfer_download, transfer_upload;

/* Lets a request in, if it has the sandbox's token or a signature for this `operation`, "read" or
 * "write". A signed one need not name its sandbox. Then finds the visit's actor, and stores the
 * query's path as actor_resolve() does, or NULL if there is none. */
int transfer_admit(struct request *request, const char *operation, struct visit *visit, char **path,
		   struct error *error);
