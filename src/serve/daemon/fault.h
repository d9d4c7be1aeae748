/* How a failure on the daemon's port is told to the client. The errno chooses, unless the error has
 * a kind that says more. */
#pragma once

#include "serve/http/request.h"

/* For a client that has not shown a right, or names a user who does not exist. */
#define EUNAUTHENTICATED EKEYREJECTED

struct fault {
	const char *code; /* Connect's */
	unsigned rpc_status, status; /* of a unary call, and of plain HTTP */
};

/* Gives the error words, if it has none. Returns NULL if it is for the router to tell: it is a
 * REFUSAL(), the client has gone, or the sandbox has, and then the kind is ERROR_NOT_RUNNING. */
const struct fault *fault_of(struct request *request, int result, struct error *error);

/* What a handler of plain HTTP returns for its `result`. */
int fault_refuse(struct request *request, int result, struct error *error);

/* Puts a failed file call into words, and passes on any other result. */
int fault_on_file(long result, const char *path, struct error *error);
