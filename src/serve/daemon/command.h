/* A command of the API is a held call whose note says what was asked for. So all that is known of
 * it is the sentry's to keep, and outlasts a stream, a pause and the server. */
#pragma once

#include "sandbox/calls.h"
#include "serve/daemon/rpc.h"

#include <sys/ioctl.h>

/* Of the names of its calls. The code interpreter's have notes too. */
#define COMMAND_PREFIX "api-"

/* What List gives back. All zeroes is an empty one. */
struct command_note {
	struct strv words; /* the program and its arguments */
	struct strv environment; /* the request's own */
	const char *cwd, *tag; /* "" for none */
};

void command_note_pack(struct buffer *packed, const struct command_note *note);

/* Finds the command that the message's `process` selects, by pid or by tag; or gives -ENOENT. One
 * that has finished is found only by its pid, and only if `even_finished`. */
int command_select(const struct rpc *rpc, bool even_finished, struct call_facts *facts,
		   struct error *error);

/* Returns a socket, as sandbox_call_attach() does. */
int command_attach(const struct rpc *rpc, const struct call_facts *facts, unsigned flags,
		   struct error *error);

/* Reads the `pty` of a message, or records a failure in it. */
struct winsize command_read_size(const struct json *pty);

/* The methods of process.Process. The first two are streams. */
rpc_method command_start, command_connect;
rpc_method command_list, command_send_input, command_close_input, command_resize, command_signal;

#define COMMAND_PING "{\"event\":{\"keepalive\":{}}}"
