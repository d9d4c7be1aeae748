/* Serves MCP on standard input and output. */
#pragma once

#include "mcp/session.h"

/* Returns once the client has left, or a signal has come on the signalfd, and no tool is at work.
 * It starts the prepared session when that is first needed. */
int server_run(struct session *session, int signals, struct error *error);
