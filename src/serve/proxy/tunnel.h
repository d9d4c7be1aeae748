/* Moves bytes both ways between a client and a guest, after an upgrade. */
#pragma once

#include "serve/http/request.h"

/* Answers 101. It takes over the socket, the bytes that the guest has sent on it already, and the
 * request's place in its instance. */
int tunnel_open(struct request *request, int *guest, struct buffer *early);
