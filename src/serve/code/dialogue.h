/* One request's exchange with an interpreter, through an attachment to its call.
 *
 * The interpreter reads lines of JSON. To {"mark":M} it answers that it is ready, once it is; and
 * with "code" and "env" beside the mark, it runs a cell. serve/code/cell.h has the form of its
 * answers. These give -EPIPE when the client has gone, and ERROR_WRONG_STATUS when the interpreter
 * has. */
#pragma once

#include "protocol/call.h"
#include "serve/code/cell.h"
#include "serve/http/request.h"

struct dialogue {
	struct request *request;
	char call[CALL_NAME_SIZE];
	int socket;
	bool is_detached; /* it goes on whether or not the client is there */
	struct cell cell;
	struct buffer input;
	size_t sent;
	bool was_killed; /* from outside */
};

#define DIALOGUE_INIT(for_request)                     \
	{                                              \
		.request = (for_request), .socket = -1 \
	}

/* Waits for one that has just been started. */
int dialogue_greet(struct dialogue *dialogue, struct error *error);

/* Runs a cell, and passes its lines on to the client. A cell that an earlier client has left behind
 * is interrupted first, and so is this one if its client leaves. */
int dialogue_run(struct dialogue *dialogue, const struct json *code, const struct json *environment,
		 struct error *error);

void dialogue_fini_auto(struct dialogue *dialogue);
